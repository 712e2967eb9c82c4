//! Adding keys to a record without parsing it.

/// Appends `record` to `out` as a line, with `keys`, such as `"a":1,"b":2`, as its last ones. What
/// is not an object becomes the `"value"` of one.
pub fn append_with_keys(out: &mut Vec<u8>, record: &[u8], keys: &str) {
    let record = record.trim_ascii();
    match record.strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")) {
        Some(inside) if inside.trim_ascii().is_empty() => out.push(b'{'),
        Some(inside) => [b"{", inside, b","].iter().for_each(|part| out.extend_from_slice(part)),
        None => [br#"{"value":"#, record, b","].iter().for_each(|part| out.extend_from_slice(part)),
    }
    out.extend_from_slice(keys.as_bytes());
    out.extend_from_slice(b"}\n");
}

/// The lines of a batch, each with its line end.
pub fn lines(batch: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', batch)
        .map(move |end| &batch[std::mem::replace(&mut start, end + 1)..=end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_last_and_other_values_are_wrapped() {
        let mut out = Vec::new();
        for record in [r#"{"a": 1.50} "#, "{ }", "[{}]", r#""}""#] {
            append_with_keys(&mut out, record.as_bytes(), r#""n":7"#);
        }
        let expected = [
            r#"{"a": 1.50,"n":7}"#,
            r#"{"n":7}"#,
            r#"{"value":[{}],"n":7}"#,
            r#"{"value":"}","n":7}"#,
        ];
        assert_eq!(String::from_utf8(out).unwrap(), expected.join("\n") + "\n");
    }
}
