//! Rules about names below a source.

/// Whether any part of `key` begins with `.` or `_`, as tools name what is not data.
pub fn is_hidden(key: &str) -> bool {
    key.split('/').any(|part| part.starts_with(['.', '_']))
}
