//! Chunks of plain JSON Lines: the lines that start in one mebibyte, read where they lie.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::{Chunk, Data};
use super::shard::{Block, Shard};
use super::tables;
use crate::base::Result;
use crate::base::task::blocking;
use crate::cache::{BLOCK, Part, block_span};
use crate::format::lines::{self, LONGEST_RECORD};
use crate::index::{Table, TableBuilder};
use crate::source::LocalFile;

/// A last line that runs past its block is followed in a small step and then a larger one, which
/// keeps the bytes fetched twice to a few percent. Beyond those it is followed by whole blocks,
/// which the cache shares with the strands that they belong to.
const SMALL_STEPS: [u64; 2] = [32 << 10, 128 << 10];

/// Splits a block into lines, asking for more bytes until the last line has ended.
struct Splitter<'a> {
    shard: &'a Shard,
    /// Where the block begins in the shard.
    origin: u64,
    /// Where the lines of this chunk may start in the block. `None` if one line covers it.
    starts: Option<Range<usize>>,
    /// How far the last line's end has been looked for.
    searched: usize,
    steps: usize,
}

impl<'a> Splitter<'a> {
    fn new(shard: &'a Shard, number: u32, block: &[u8]) -> Self {
        let size = shard.object.size();
        let origin = block_span(number, size).start;
        let own_end = (size.min((u64::from(number) + 1) * BLOCK) - origin) as usize;
        let starts = lines::first_start(block, number == 0, own_end).map(|start| start..own_end);
        Self { shard, origin, starts, searched: own_end.saturating_sub(1), steps: 0 }
    }

    /// The bytes of the shard that must follow `block` before it can be split.
    fn wants(&mut self, block: &[u8]) -> Result<Option<Range<u64>>> {
        let (end, size) = (self.origin + block.len() as u64, self.shard.object.size());
        let Some(starts) = &self.starts else { return Ok(None) };
        let line_end = memchr::memchr(b'\n', &block[self.searched..]).map(|at| self.searched + at);
        if block.len() as u64 > LONGEST_RECORD {
            let before = memchr::memrchr(b'\n', &block[..starts.end - 1]);
            let start = before.map_or(starts.start, |at| at + 1);
            let line = &block[start..line_end.unwrap_or(block.len())];
            if line.strip_suffix(b"\r").unwrap_or(line).len() as u64 > LONGEST_RECORD {
                let place = format!("at byte {}", self.origin + start as u64);
                return Err(self.shard.blame(lines::too_long(place)));
            }
        }
        if line_end.is_some() || end == size {
            return Ok(None);
        }
        // Past the small steps, a quarter more each time keeps a huge record to few round trips.
        let far = (end + 1 + block.len() as u64 / 4).next_multiple_of(BLOCK);
        let until = SMALL_STEPS.get(self.steps).map_or(far, |step| end + step);
        (self.searched, self.steps) = (block.len(), self.steps + 1);
        Ok(Some(end..until.min(size)))
    }
}

/// The table of the lines that start in `starts`.
pub fn tabulate(shard: &Shard, bytes: &[u8], starts: Range<usize>, is_last: bool) -> Table {
    let mut table = TableBuilder::default();
    for (start, record) in lines::records(bytes, starts) {
        if shard.reading.keeps(record) { table.push(start, record) } else { table.skip() }
    }
    table.finish(is_last)
}

fn scan_local(shard: &Shard, file: &LocalFile, number: u32) -> Result<Table> {
    let mut block = file.read(block_span(number, shard.object.size()))?;
    let mut splitter = Splitter::new(shard, number, &block);
    while let Some(more) = splitter.wants(&block)? {
        block.extend(file.read(more)?);
    }
    let table = tabulate(shard, &block, splitter.starts.unwrap_or(0..0), false);
    shard.learn(number, table.count(), false)?;
    Ok(table)
}

/// Indexes chunks of one pack of a local shard, without opening them for reading. This blocks.
pub fn index_local(shard: &Shard, numbers: Range<u32>) -> Result<()> {
    let Some(file) = shard.local_file()? else { return Ok(()) };
    let mut packer = tables::Packer::new(shard);
    for number in numbers.filter(|&number| shard.known().count(number).is_none()) {
        packer.add(number, scan_local(shard, &file, number)?);
    }
    packer.save();
    Ok(())
}

pub async fn load(shard: &Arc<Shard>, number: u32, block: Option<Block>) -> Result<Arc<Chunk>> {
    let (object, this) = (&shard.object, shard.clone());
    if object.is_local() {
        return blocking(move || match (this.cached_chunk(number)?, this.local_file()?) {
            (Some(chunk), _) => Ok(chunk),
            (None, Some(file)) => {
                let table = scan_local(&this, &file, number)?;
                let table = tables::put(&this, number, &table);
                Ok(this.share(Chunk::new(&this, number, table, Data::Local(file))))
            }
            (None, None) => unreachable!("a local object opens as a file"),
        })
        .await;
    }
    if let Some(chunk) = shard.cached_chunk(number)? {
        return Ok(chunk);
    }
    let (entry, mut bytes) = match block {
        Some(block) => block,
        None => object.block(number).await?,
    };
    let mut splitter = Splitter::new(shard, number, &bytes);
    while let Some(more) = splitter.wants(&bytes)? {
        let is_small = splitter.steps <= SMALL_STEPS.len();
        let more = if is_small { object.peek(more).await? } else { object.read(more).await? };
        let mut longer = Vec::from(bytes);
        longer.extend_from_slice(&more);
        bytes = Bytes::from(longer);
    }
    let (starts, has_grown) = (splitter.starts.unwrap_or(0..0), splitter.steps > 0);
    blocking(move || {
        let table = tabulate(&this, &bytes, starts, false);
        this.learn(number, table.count(), false)?;
        let part = Part::Block(number);
        let entry = if has_grown {
            drop(entry);
            let needed = table.lines().next_back().map_or(0, |line| line.end() as usize + 2);
            let span = block_span(number, this.object.size());
            let kept = needed.clamp((span.end - span.start) as usize, bytes.len());
            this.object.put(part, &bytes.slice(..kept))
        } else {
            entry
        };
        let table = tables::put(&this, number, &table);
        Ok(this.share(Chunk::new(&this, number, table, Data::Entry(part, entry))))
    })
    .await
}
