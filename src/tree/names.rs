//! The names in `records/` and `batches/`.

use std::ops::Range;

use super::node::NUMBERS;

#[derive(Debug, PartialEq)]
pub enum RecordsEntry {
    One(u64),
    Range(Range<u64>),
    Offsets,
}

/// A number as it is listed: digits, with no leading zero.
fn number(text: &str) -> Option<u64> {
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    text.parse().ok().filter(|_| is_plain)
}

pub fn batch(name: &str) -> Option<u64> {
    number(name.strip_suffix(".jsonl")?).filter(|&number| number < NUMBERS)
}

pub fn records_entry(name: &str) -> Option<RecordsEntry> {
    if let Some(stem) = name.strip_suffix(".json") {
        return number(stem).filter(|&number| number < NUMBERS).map(RecordsEntry::One);
    }
    match name {
        "all.jsonl" => Some(RecordsEntry::Range(0..u64::MAX)),
        "all.offsets" => Some(RecordsEntry::Offsets),
        _ => {
            let (start, end) = name.strip_suffix(".jsonl")?.split_once("..")?;
            let (start, end) = (number(start)?, number(end)?);
            (start <= end).then_some(RecordsEntry::Range(start..end))
        }
    }
}
