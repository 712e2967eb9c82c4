//! Where each record of a chunk is, with its checksum.

use bytes::Bytes;
use twox_hash::XxHash3_64;

use super::Count;

/// One record's row in a table.
#[derive(Clone, Copy)]
pub struct Line {
    /// From the start of the chunk's block or decoded lines.
    pub start: u32,
    /// Without its line end.
    pub len: u32,
    checksum: u32,
}

impl Line {
    pub const SIZE: usize = 12;

    pub fn parse(row: &[u8]) -> Option<Self> {
        let &[start, len, checksum] = row.as_chunks().0 else { return None };
        let [start, len, checksum] = [start, len, checksum].map(u32::from_le_bytes);
        Some(Self { start, len, checksum })
    }

    /// Whether `record` is the one that this row, the `nth` of its table, was made from. That
    /// vouches for the row as much as for the record.
    pub fn matches(&self, nth: u32, record: &[u8]) -> bool {
        self.checksum == checksum(nth, record)
    }

    pub fn end(&self) -> u64 {
        u64::from(self.start) + u64::from(self.len)
    }
}

fn checksum(nth: u32, record: &[u8]) -> u32 {
    (XxHash3_64::oneshot(record) as u32).wrapping_add(nth)
}

/// A row for each record, then the number of lines skipped, then whether the chunk is the last of
/// a decoded shard.
#[derive(Clone)]
pub struct Table(Bytes);

impl Table {
    const TRAILER: usize = 8;

    pub fn new(bytes: Bytes) -> Option<Self> {
        (bytes.len() % Line::SIZE == Self::TRAILER).then_some(Self(bytes))
    }

    /// How many records a table of `len` bytes has.
    pub fn records_in(len: u64) -> u32 {
        (len / Line::SIZE as u64) as u32
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn rows(&self) -> &[u8] {
        &self.0[..self.0.len() - Self::TRAILER]
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = Line> {
        self.rows().chunks_exact(Line::SIZE).filter_map(Line::parse)
    }

    fn trailer(&self, word: usize) -> u32 {
        u32::from_le_bytes(self.0[self.rows().len()..].as_chunks().0[word])
    }

    pub fn is_last(&self) -> bool {
        self.trailer(1) != 0
    }

    pub fn count(&self) -> Count {
        Count {
            records: Self::records_in(self.0.len() as u64),
            served: Some(self.lines().map(|line| line.len + 1).sum()),
            digest: XxHash3_64::oneshot(self.rows()) as u32,
            skipped: self.trailer(0),
            seek: 0,
        }
    }
}

#[derive(Default)]
pub struct TableBuilder {
    rows: Vec<u8>,
    records: u32,
    skipped: u32,
}

impl TableBuilder {
    pub fn push(&mut self, start: usize, record: &[u8]) {
        let row = [start as u32, record.len() as u32, checksum(self.records, record)];
        self.rows.extend_from_slice(row.map(u32::to_le_bytes).as_flattened());
        self.records += 1;
    }

    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    pub fn finish(mut self, is_last: bool) -> Table {
        self.rows.extend([self.skipped, is_last.into()].map(u32::to_le_bytes).as_flattened());
        Table(self.rows.into())
    }
}
