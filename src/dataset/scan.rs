//! Finding a record by its number, counting shards in order only as far as that needs.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::known::Place;
use super::shard::Shard;
use super::tables::PACK;
use super::{decoded, plain};
use crate::base::task::{self, BULK_REQUESTS, Budget, blocking};
use crate::base::{Error, Result};
use crate::cache::BLOCK;
use crate::index::Layout;

#[derive(Clone, Copy)]
pub struct Spot {
    pub shard: usize,
    pub chunk: u32,
    pub nth: u32,
}

pub enum Found {
    At(Spot),
    /// Past the end of the dataset, which has this many records.
    Beyond(u64),
    /// Not among the `records` that come before `chunk` of `shard`, whose count is unknown.
    Unknown {
        shard: usize,
        chunk: u32,
        records: u64,
    },
}

/// The shards, with the numbers that their records have.
pub struct Numbering {
    pub shards: Vec<Arc<Shard>>,
    /// The number of each shard's first record, as far as every shard before is counted.
    firsts: Mutex<Vec<u64>>,
}

impl Numbering {
    pub fn new(shards: Vec<Arc<Shard>>) -> Self {
        Self { shards, firsts: Mutex::new(vec![0]) }
    }

    pub fn find(&self, record: u64) -> Found {
        let mut firsts = self.firsts.lock();
        loop {
            let shard = firsts.partition_point(|&first| first <= record) - 1;
            let first = firsts[shard];
            match self.shards.get(shard).map(|shard| shard.known().find(record - first)) {
                None => return Found::Beyond(first),
                Some(Place::In { chunk, nth }) => return Found::At(Spot { shard, chunk, nth }),
                Some(Place::Beyond(records)) => firsts.push(first + records),
                Some(Place::Unknown { chunk, records }) => {
                    return Found::Unknown { shard, chunk, records: first + records };
                }
            }
        }
    }

    pub fn total(&self) -> Option<u64> {
        match self.find(u64::MAX) {
            Found::Beyond(records) => Some(records),
            _ => None,
        }
    }

    /// The number of a record that [`Self::find`] has reached.
    pub fn number(&self, spot: Spot) -> u64 {
        let first = self.firsts.lock()[spot.shard];
        first + self.shards[spot.shard].known().first_record(spot.chunk) + u64::from(spot.nth)
    }

    /// Counts until `record` is found or known not to exist. `width` limits the work in parallel.
    pub async fn scan(self: &Arc<Self>, record: u64, width: usize) -> Result<Result<Spot, u64>> {
        let budget = Budget::new();
        let mut running = VecDeque::new();
        // The next strand to start on, and the listed bytes that are running and that have run.
        let (mut next, mut ahead, mut passed) = ((0, 0), 0, 0);
        let mut began_at = None;
        loop {
            let (shard, chunk, records) = match self.find(record) {
                Found::At(spot) => return Ok(Ok(spot)),
                Found::Beyond(total) => return Ok(Err(total)),
                Found::Unknown { shard, chunk, records } => (shard, chunk, records),
            };
            let is_plain = self.shards[shard].known().layout() == Some(Layout::Plain);
            next = next.max((shard, if is_plain { chunk } else { 0 }));
            // What has been counted so far suggests how many more bytes the record is behind.
            let counted = records - *began_at.get_or_insert(records);
            let wanted = match (record, counted) {
                (u64::MAX, _) => u64::MAX,
                (_, 0) => passed,
                _ => ((record - records) as f64 / counted as f64 * passed as f64) as u64,
            };
            while let Some(shard) = self.shards.get(next.0) {
                let is_local = shard.object.is_local();
                let width = if is_local { width.min(task::cores() + 1) } else { width };
                if !running.is_empty() && (running.len() >= width || ahead >= wanted) {
                    break;
                }
                // Local strands take a fraction of a millisecond, so a thread takes several.
                let run = if is_local && wanted > u64::from(PACK) * BLOCK { PACK } else { 1 };
                let parts = next.1..shard.strands().min((next.1 + 1).next_multiple_of(run));
                next = if parts.end == shard.strands() {
                    (next.0 + 1, 0)
                } else {
                    (next.0, parts.end)
                };
                let size =
                    (shard.object.size() / u64::from(shard.strands())).max(1) * parts.len() as u64;
                let (this, shard, budget) = (self.clone(), shard.clone(), budget.clone());
                let enough = move || !matches!(this.find(record), Found::Unknown { .. });
                let count = async move { count_strands(&shard, parts, &budget, enough).await };
                running.push_back((task::spawn(count), size));
                ahead += size;
            }
            let Some((first, size)) = running.pop_front() else {
                return Err(
                    Error::failed("could not be counted").at(self.shards[shard].object.url())
                );
            };
            first.await?;
            (ahead, passed) = (ahead - size, passed + size);
        }
    }

    pub async fn locate(self: &Arc<Self>, record: u64) -> Result<Result<Spot, u64>> {
        self.scan(record, BULK_REQUESTS).await
    }
}

/// Counts the chunks of some strands. A decoded strand is long, and stops early on `enough`.
pub async fn count_strands(
    shard: &Arc<Shard>,
    parts: Range<u32>,
    budget: &Budget,
    enough: impl Fn() -> bool,
) -> Result<()> {
    let is_counted = |part| {
        let known = shard.known();
        known.layout() == Some(Layout::Plain) && known.count(part).is_some()
    };
    if parts.clone().all(is_counted) {
        return Ok(());
    }
    let _slot = budget.slot().await;
    let mut block = shard.prepare(parts.start).await?;
    if shard.known().layout() == Some(Layout::Decoded) {
        return if parts.start == 0 { decoded::index(shard, enough).await } else { Ok(()) };
    }
    if shard.object.is_local() {
        let shard = shard.clone();
        return blocking(move || plain::index_local(&shard, parts)).await;
    }
    for part in parts {
        shard.chunk(part, block.take()).await?;
    }
    Ok(())
}
