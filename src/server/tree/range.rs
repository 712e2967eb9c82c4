//! The `Range` header.

use std::ops::Range;

/// The bytes that `header` asks for in a file of `size`, which are none if they lie past its end.
/// `None` is for what HTTP lets a server ignore: several ranges, another unit, or nonsense.
pub fn parse(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        return Some(size.saturating_sub(last.parse().ok()?)..size);
    }
    let first: u64 = first.parse().ok()?;
    let last = if last.is_empty() { u64::MAX } else { last.parse().ok()? };
    (first <= last).then(|| first.min(size)..last.saturating_add(1).min(size))
}
