//! Consecutive records of a dataset of files, as one seekable file.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::chunk::gather;
use super::scan::{Found, Spot};
use super::{Dataset, Extent, Sharded};
use crate::base::task::{self, BULK_REQUESTS, Budget};
use crate::base::{Error, Result};

/// How many chunks ahead of a reader that goes straight through are fetched.
const READ_AHEAD: usize = 16;

/// The records that one chunk gives.
struct Piece {
    first: Spot,
    /// Where it ends in the extent, in records and in bytes.
    record_end: u64,
    byte_end: u64,
}

pub struct ShardedExtent {
    dataset: Arc<Sharded>,
    pieces: Vec<Piece>,
    /// The piece last read, and the first that has not been fetched ahead.
    reader: Mutex<(usize, usize)>,
}

/// The size of `records` records of a chunk from `first` on.
async fn size(dataset: Arc<Sharded>, first: Spot, records: u32, budget: Budget) -> Result<u64> {
    let _slot = budget.slot().await;
    let table = dataset.chunk(first).await?.table().await?;
    let lines = table.lines().skip(first.nth as usize).take(records as usize);
    Ok(lines.map(|line| u64::from(line.len) + 1).sum())
}

impl ShardedExtent {
    pub async fn new(dataset: Arc<Sharded>, records: Range<u64>) -> Result<Self> {
        dataset.count_below(records.end).await?;
        let (mut next, budget) = (records.start, Budget::new());
        let sizes = std::iter::from_fn(|| {
            let Found::At(first) = (next < records.end).then(|| dataset.numbering.find(next))?
            else {
                return None;
            };
            let (count, served) = {
                let known = dataset.shards()[first.shard].known();
                (known.count(first.chunk)?.records, known.served(first.chunk))
            };
            let taken = u64::from(count - first.nth).min(records.end - next) as u32;
            next += u64::from(taken);
            let record_end = next - records.start;
            let (dataset, budget) = (dataset.clone(), budget.clone());
            Some(async move {
                let byte_end = match served.filter(|_| taken == count) {
                    Some(served) => served.into(),
                    None => task::spawn(size(dataset, first, taken, budget)).await?,
                };
                Ok::<_, Error>(Piece { first, record_end, byte_end })
            })
        });
        let mut pieces: Vec<Piece> =
            futures::stream::iter(sizes).buffered(BULK_REQUESTS).try_collect().await?;
        for at in 1..pieces.len() {
            pieces[at].byte_end += pieces[at - 1].byte_end;
        }
        Ok(Self { dataset, pieces, reader: Mutex::default() })
    }

    /// Where piece `at` begins, in records and in bytes.
    fn start(&self, at: usize) -> (u64, u64) {
        at.checked_sub(1)
            .map_or((0, 0), |before| (self.pieces[before].record_end, self.pieces[before].byte_end))
    }

    /// The bytes that each record of a piece takes in the extent.
    async fn spans(&self, at: usize) -> Result<Vec<Range<u64>>> {
        let (piece, (first_record, mut offset)) = (&self.pieces[at], self.start(at));
        let table = self.dataset.chunk(piece.first).await?.table().await?;
        let lines = table.lines().skip(piece.first.nth as usize);
        let spans = lines.take((piece.record_end - first_record) as usize).map(|line| {
            let start = offset;
            offset += u64::from(line.len) + 1;
            start..offset
        });
        Ok(spans.collect())
    }

    fn read_ahead(&self, at: usize) {
        let mut reader = self.reader.lock();
        let (last, fetched) = *reader;
        let is_near = at.abs_diff(last) <= 1;
        *reader = (at, if is_near { fetched } else { 0 });
        if at == last + 1 {
            reader.1 = self.pieces.len().min(at + 1 + READ_AHEAD);
            for piece in self.pieces.get(fetched.max(at + 1)..reader.1).unwrap_or_default() {
                let (dataset, first) = (self.dataset.clone(), piece.first);
                // A failure here is met again, and reported, by the read that needs the chunk.
                tokio::spawn(async move { dataset.chunk(first).await.map(drop) });
            }
        }
    }
}

#[async_trait]
impl Extent for ShardedExtent {
    fn size(&self) -> u64 {
        self.start(self.pieces.len()).1
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut at = self.pieces.partition_point(|piece| piece.byte_end <= range.start);
        self.read_ahead(at);
        let (mut picks, mut origin) = (Vec::new(), None);
        while at < self.pieces.len() && self.start(at).1 < range.end {
            let first = self.pieces[at].first;
            let (chunk, spans) = (self.dataset.chunk(first).await?, self.spans(at).await?);
            let from = spans.partition_point(|span| span.end <= range.start);
            let to = spans.partition_point(|span| span.start < range.end);
            origin = origin.or(spans.get(from).map(|span| span.start));
            picks.extend((from..to).map(|nth| (chunk.clone(), first.nth + nth as u32)));
            at += 1;
        }
        let Some(origin) = origin.filter(|_| !range.is_empty()) else { return Ok(Bytes::new()) };
        let records = Bytes::from(gather(picks).await?);
        Ok(records.slice((range.start - origin) as usize..(range.end - origin) as usize))
    }

    async fn offsets(&self, records: Range<u64>) -> Result<Vec<u64>> {
        let wanted = (records.end - records.start) as usize;
        let mut at = self.pieces.partition_point(|piece| piece.record_end <= records.start);
        let mut offsets = Vec::with_capacity(wanted);
        while offsets.len() < wanted && at < self.pieces.len() {
            self.read_ahead(at);
            let skip = records.start.saturating_sub(self.start(at).0) as usize;
            offsets.extend(self.spans(at).await?.iter().skip(skip).map(|span| span.start));
            at += 1;
        }
        offsets.resize(wanted, self.size());
        Ok(offsets)
    }
}
