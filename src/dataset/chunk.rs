//! A chunk that is ready to be read, and the copying of records out of such chunks. Every record
//! is verified after it is copied, and a chunk that fails is replaced without the reader knowing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::shard::Shard;
use super::tables;
use crate::base::task::blocking;
use crate::base::{Error, Result, stats};
use crate::cache::{Entry, Part, block_span};
use crate::index::{Layout, Line, Table};
use crate::source::LocalFile;

pub const LARGEST_BATCH: u64 = 1 << 30;
/// A chunk that is damaged again this often is being damaged by the cache's disk.
const MOST_REPAIRS: usize = 3;
/// Shuffled records miss every cache of the processor, so this many are on their way at a time.
const RECORDS_AHEAD: usize = 16;

pub fn batch_too_large() -> Error {
    Error::failed("a batch is over the limit of 1 GiB; lower batch_size")
}

/// Where a chunk's records are.
pub enum Data {
    /// A block, or decoded lines.
    Entry(Part, Entry),
    Local(Arc<LocalFile>),
}

pub struct Chunk {
    pub shard: Arc<Shard>,
    pub number: u32,
    table: Entry,
    data: Data,
    is_damaged: AtomicBool,
    replacement: OnceLock<Arc<Chunk>>,
}

/// The `nth` record of a chunk.
pub type Pick = (Arc<Chunk>, u32);

impl Chunk {
    pub fn new(shard: &Arc<Shard>, number: u32, table: Entry, data: Data) -> Self {
        let (is_damaged, replacement) = Default::default();
        Self { shard: shard.clone(), number, table, data, is_damaged, replacement }
    }

    /// The chunk, if the cache has all that it needs.
    pub fn from_cache(shard: &Arc<Shard>, number: u32) -> Result<Option<Self>> {
        let (object, reading) = (&shard.object, shard.reading_id);
        let (layout, count) = {
            let known = shard.known();
            (known.layout(), known.own.get(number).filter(|count| count.served.is_some()))
        };
        let part = match layout {
            Some(Layout::Plain) => Part::Block(number),
            Some(Layout::Decoded) => Part::Lines { reading, chunk: number },
            None => return Ok(None),
        };
        let file = if layout == Some(Layout::Plain) { shard.local_file()? } else { None };
        let data = (file.map(Data::Local))
            .or_else(|| Some(Data::Entry(part, object.cache.get(&object.key(part))?)));
        let table = || tables::get(shard, number);
        let Some(chunk) = data.and_then(|data| Some(Self::new(shard, number, table()?, data)))
        else {
            return Ok(None);
        };
        // A block that was fetched as part of a file may end before its last record does.
        if chunk
            .records()
            .checked_sub(1)
            .is_some_and(|last| chunk.line(last, &mut Vec::new()).is_none())
        {
            return Ok(None);
        }
        if count.is_none_or(|count| count.records != chunk.records()) {
            let Some(table) = chunk.verified_table() else { return Ok(None) };
            shard.learn(number, table.count(), table.is_last())?;
        }
        stats::HITS.add(u64::from(!object.is_local()));
        Ok(Some(chunk))
    }

    pub fn records(&self) -> u32 {
        Table::records_in(self.table.len())
    }

    fn verified_table(&self) -> Option<Table> {
        Table::new(self.table.read_all()?)
    }

    pub async fn table(self: &Arc<Self>) -> Result<Table> {
        let mut chunk = self.clone();
        for repairs in 0.. {
            match chunk.verified_table() {
                Some(table) => return Ok(table),
                None => chunk = chunk.repair(repairs).await?,
            }
        }
        unreachable!("repairs are limited")
    }

    /// All its records, as JSON Lines.
    pub async fn lines(self: Arc<Self>) -> Result<Bytes> {
        Ok(gather((0..self.records()).map(|nth| (self.clone(), nth)).collect()).await?.into())
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(&self.data, Data::Entry(_, entry) if entry.is_in_memory())
    }

    /// Gets it ready for all its records to be read. This blocks on the disk.
    pub fn populate(&self) {
        self.table.populate();
        if let Data::Entry(_, entry) = &self.data {
            entry.populate();
        }
    }

    /// A record's row, if it points within the data.
    fn line(&self, nth: u32, scratch: &mut Vec<u8>) -> Option<Line> {
        scratch.clear();
        self.table.copy_unchecked(u64::from(nth) * Line::SIZE as u64, Line::SIZE, scratch)?;
        let room = match &self.data {
            Data::Entry(_, entry) => entry.len(),
            Data::Local(_) => self.shard.object.size() - self.origin(),
        };
        Line::parse(scratch).filter(|line| line.end() <= room)
    }

    /// Where the block of a plain chunk begins in its shard.
    fn origin(&self) -> u64 {
        block_span(self.number, self.shard.object.size()).start
    }

    fn append(&self, nth: u32, line: Line, may_wait: bool, out: &mut Vec<u8>) -> Option<()> {
        let (start, len) = (out.len(), line.len as usize);
        match &self.data {
            Data::Entry(_, entry) => entry.copy_unchecked(line.start.into(), len, out)?,
            Data::Local(file) => {
                out.resize(start + len, 0);
                let (offset, into) = (self.origin() + u64::from(line.start), &mut out[start..]);
                match may_wait {
                    true => file.read_unchecked(offset, into).ok()?,
                    false => file.read_if_in_memory(offset, into).then_some(())?,
                }
            }
        }
        line.matches(nth, &out[start..]).then(|| out.push(b'\n'))
    }

    /// Makes this chunk again from its source, after `repairs` earlier tries.
    async fn repair(self: &Arc<Self>, repairs: usize) -> Result<Arc<Self>> {
        if repairs > MOST_REPAIRS {
            let problem = "keeps failing its checksums; check this machine's memory and disks";
            return Err(Error::failed(problem).at(self.shard.object.url()));
        }
        let this = self.clone();
        blocking(move || {
            let object = &this.shard.object;
            if let Data::Local(file) = &this.data {
                file.check()?;
            }
            if repairs == MOST_REPAIRS {
                object.cache.distrust();
            }
            if !this.is_damaged.swap(true, Relaxed) {
                tables::discard(&this.shard, this.number);
                if let Data::Entry(part, entry) = &this.data
                    && entry.read_all().is_none()
                {
                    object.cache.discard(&object.key(*part));
                }
            }
            Ok(())
        })
        .await?;
        let chunk = self.shard.chunk(self.number, None).await?;
        if Arc::ptr_eq(self, &chunk) {
            return Ok(chunk);
        }
        Ok(self.replacement.get_or_init(|| chunk).clone())
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.shard.forget(self.number);
    }
}

/// Copies the picks, or finds the first whose chunk is damaged.
fn copy(picks: &mut [Pick], may_wait: bool) -> Result<Result<Vec<u8>, usize>> {
    let (mut lines, mut scratch) = (Vec::with_capacity(picks.len()), Vec::new());
    for (chunk, nth) in picks.iter_mut() {
        while let Some(replacement) = chunk.replacement.get() {
            *chunk = replacement.clone();
        }
        chunk.table.prefetch(u64::from(*nth) * Line::SIZE as u64, Line::SIZE);
    }
    for (at, (chunk, nth)) in picks.iter().enumerate() {
        let Some(line) = chunk.line(*nth, &mut scratch) else { return Ok(Err(at)) };
        lines.push(line);
    }
    let size: u64 = lines.iter().map(|line| u64::from(line.len) + 1).sum();
    if size > LARGEST_BATCH {
        let longest = (0..lines.len()).max_by_key(|&at| lines[at].len).unwrap_or(0);
        return picks[longest]
            .0
            .verified_table()
            .map_or(Ok(Err(longest)), |_| Err(batch_too_large()));
    }
    let mut out = Vec::with_capacity(size as usize);
    let mut ahead = picks.iter().zip(&lines).map(|((chunk, _), line)| {
        if let Data::Entry(_, entry) = &chunk.data {
            entry.prefetch(line.start.into(), line.len as usize);
        }
    });
    ahead.by_ref().take(RECORDS_AHEAD).for_each(drop);
    let damaged = picks.iter().zip(&lines).position(|((chunk, nth), line)| {
        ahead.next();
        chunk.append(*nth, *line, may_wait, &mut out).is_none()
    });
    Ok(damaged.map_or(Ok(out), Err))
}

/// The picked records, as JSON Lines.
pub async fn gather(mut picks: Vec<Pick>) -> Result<Vec<u8>> {
    // A local shard may be on a network filesystem, which can stall. So what of it is not in the
    // page cache is read on another thread.
    let may_stall = picks.iter().any(|(chunk, _)| matches!(chunk.data, Data::Local(_)));
    if may_stall && let Ok(batch) = copy(&mut picks, false)? {
        return Ok(batch);
    }
    let (mut last_damaged, mut repairs) = (0, 0);
    loop {
        let copied;
        (copied, picks) = match may_stall {
            true => blocking(move || Ok((copy(&mut picks, true)?, picks))).await?,
            false => (copy(&mut picks, false)?, picks),
        };
        let damaged = match copied {
            Ok(batch) => return Ok(batch),
            Err(damaged) => damaged,
        };
        if damaged > last_damaged {
            (last_damaged, repairs) = (damaged, 0);
        }
        picks[damaged].0.repair(repairs).await?;
        repairs += usize::from(damaged == last_damaged);
    }
}
