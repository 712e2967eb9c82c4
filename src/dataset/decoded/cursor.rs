//! A decoder at its place in a shard, and what becomes of each chunk that it gives.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

use super::{last_seek, seek_point};
use crate::base::task::{self, blocking};
use crate::base::{Result, stats};
use crate::cache::Part;
use crate::dataset::chunk::{Chunk, Data};
use crate::dataset::plain::tabulate;
use crate::dataset::shard::Shard;
use crate::dataset::tables;
use crate::format::{Decoded, Decoder};
use crate::index::{Count, Line, Table};

/// A decoder that has given this many chunks will very likely be asked for another.
const STREAK: u32 = 4;

/// How many cursors are advancing now.
static BUSY: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Lines,
    /// Only the count, or lines that are read once, so nothing but seek points is written.
    Count,
}

#[derive(Clone)]
pub enum Made {
    Kept(Arc<Chunk>),
    Loose(Loose),
}

/// A chunk that is counted and not in the cache.
#[derive(Clone)]
pub struct Loose {
    number: u32,
    lines: Bytes,
    table: Table,
}

impl Loose {
    /// This blocks.
    fn count(shard: &Shard, number: u32, mut decoded: Decoded) -> Result<Self> {
        stats::MISSES.add(1);
        decoded.settle_faults(&shard.reading)?;
        let (reading, lines) = (shard.reading_id, Bytes::from(decoded.lines));
        let table = tabulate(shard, &lines, 0..lines.len(), decoded.is_last);
        let seek = decoded.seek.map_or(0, |seek| {
            shard.object.save(Part::Seek { reading, chunk: number }, &seek);
            seek.len() as u32
        });
        shard.learn(number, Count { seek, ..table.count() }, decoded.is_last)?;
        Ok(Self { number, lines, table })
    }

    /// Its records, each with one line end.
    pub fn records(self) -> Bytes {
        let is_exact = self.table.count().served == Some(self.lines.len() as u32);
        if is_exact && self.lines.ends_with(b"\n") {
            return self.lines;
        }
        let record = |line: Line| [&self.lines[line.start as usize..line.end() as usize], b"\n"];
        self.table.lines().flat_map(record).collect::<Vec<_>>().concat().into()
    }

    /// This blocks.
    pub fn keep(self, shard: &Arc<Shard>) -> Arc<Chunk> {
        let (reading, chunk) = (shard.reading_id, self.number);
        let part = Part::Lines { reading, chunk };
        let data = Data::Entry(part, shard.object.put(part, &self.lines));
        let table = tables::put(shard, chunk, &self.table);
        shard.share(Chunk::new(shard, chunk, table, data))
    }
}

/// This blocks.
fn make(shard: &Arc<Shard>, number: u32, decoded: Decoded, want: Want) -> Result<Made> {
    let loose = Loose::count(shard, number, decoded)?;
    Ok(match want {
        Want::Count => Made::Loose(loose),
        Want::Lines => Made::Kept(shard.cached_chunk(number)?.unwrap_or_else(|| loose.keep(shard))),
    })
}

pub struct Cursor {
    decoder: Box<dyn Decoder>,
    next: u32,
    /// Chunk `next`, if it has been decoded already.
    ahead: Option<Decoded>,
    given: u32,
}

struct Busy;

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Relaxed);
    }
}

impl Cursor {
    /// Opens a decoder at chunk `start`, or as little before it as can be.
    pub async fn open(shard: &Arc<Shard>, mut start: u32) -> Result<Self> {
        let mut seek = None;
        while start > 0 && !shard.format.has_outline() {
            seek = seek_point(shard, start).await;
            if seek.is_some() {
                break;
            }
            start = last_seek(shard, 0, start - 1).unwrap_or(0);
        }
        let shard = shard.clone();
        blocking(move || {
            let decoder =
                shard.format.open(shard.input(), &shard.reading, start, seek.as_deref())?;
            Ok(Self { decoder, next: start, ahead: None, given: 0 })
        })
        .await
    }

    pub fn next(&self) -> u32 {
        self.next
    }

    pub fn spare_memory(&self) -> u64 {
        self.decoder.spare_memory()
    }

    fn decode(&mut self) -> Result<Decoded> {
        self.ahead.take().map_or_else(|| self.decoder.next(), Ok)
    }

    /// Makes the next chunk and delivers it. Gives the cursor back unless that was the last.
    pub async fn advance(
        mut self,
        shard: &Arc<Shard>,
        want: Want,
        deliver: impl FnOnce(u32, Made),
    ) -> Result<Option<Self>> {
        let (others, _busy) = (BUSY.fetch_add(1, Relaxed), Busy);
        let (shard, number) = (shard.clone(), self.next);
        (self.next, self.given) = (number + 1, self.given + 1);
        let has_spare_core = 2 * (others + 1) <= task::cores();
        if !has_spare_core
            || self.given <= STREAK
            || shard.known().run_start(self.next) == self.next
        {
            let (this, made) = blocking(move || {
                let decoded = self.decode()?;
                Ok(((!decoded.is_last).then_some(self), make(&shard, number, decoded, want)?))
            })
            .await?;
            deliver(number, made);
            return Ok(this);
        }
        // One core decodes the chunk after while another stores this one.
        let (mut this, decoded) = match self.ahead.take() {
            Some(decoded) => (self, decoded),
            None => blocking(move || self.decode().map(|decoded| (self, decoded))).await?,
        };
        let is_last = decoded.is_last;
        let storing = async {
            let made = blocking(move || make(&shard, number, decoded, want)).await;
            made.map(|made| deliver(number, made))
        };
        let decoding = blocking(move || {
            this.ahead = (!is_last).then(|| this.decoder.next()).transpose()?;
            Ok((!is_last).then_some(this))
        });
        let (stored, this) = tokio::join!(storing, decoding);
        stored.and(this)
    }
}
