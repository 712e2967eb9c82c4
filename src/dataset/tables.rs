//! A shard's tables in the cache. Each is an entry, except that those which are made in bulk share
//! one: creating a file costs a quarter as much as indexing a chunk.

use std::ops::Range;

use super::shard::Shard;
use crate::cache::{Entry, Part};
use crate::index::Table;

/// How many chunks' tables share an entry. It is part of the format on disk.
pub const PACK: u32 = 32;
/// A pack begins with where each of its tables ends.
const HEAD: u64 = PACK as u64 * 4;
/// Larger tables, of records under 200 bytes, are worth a file each.
const LARGEST_PACKED: usize = 64 << 10;

fn own_part(shard: &Shard, chunk: u32) -> Part {
    Part::Table { reading: shard.reading_id, chunk }
}

fn pack_part(shard: &Shard, chunk: u32) -> Part {
    Part::Tables { reading: shard.reading_id, first: chunk / PACK * PACK }
}

/// Where in a pack the table of a chunk is, if it has that.
fn span(pack: &Entry, chunk: u32) -> Option<Range<u64>> {
    let (head, nth) = (pack.read(0..HEAD)?, (chunk % PACK) as usize);
    let end = |nth: usize| HEAD + u64::from(u32::from_le_bytes(head.as_chunks().0[nth]));
    Some(nth.checked_sub(1).map_or(HEAD, end)..end(nth)).filter(|span| !span.is_empty())
}

pub fn get(shard: &Shard, chunk: u32) -> Option<Entry> {
    let entry = |part| shard.object.cache.get(&shard.object.key(part));
    entry(own_part(shard, chunk)).or_else(|| {
        let pack = shard.object.is_local().then(|| entry(pack_part(shard, chunk)))??;
        span(&pack, chunk).and_then(|span| pack.slice(span))
    })
}

/// This blocks.
pub fn put(shard: &Shard, chunk: u32, table: &Table) -> Entry {
    shard.object.put(own_part(shard, chunk), table.bytes())
}

/// Removes a table that failed a checksum. This blocks.
pub fn discard(shard: &Shard, chunk: u32) {
    let keys = [own_part(shard, chunk), pack_part(shard, chunk)].map(|part| shard.object.key(part));
    let is_packed = !shard.object.cache.contains(&keys[0]) && shard.object.is_local();
    shard.object.cache.discard(&keys[usize::from(is_packed)]);
}

/// Gathers the tables of a local shard's chunks, which come in order and belong to one pack.
pub struct Packer<'a> {
    shard: &'a Shard,
    tables: Vec<(u32, Table)>,
}

impl<'a> Packer<'a> {
    pub fn new(shard: &'a Shard) -> Self {
        Self { shard, tables: Vec::new() }
    }

    fn save_alone(&self, chunk: u32, table: &Table) {
        self.shard.object.save(own_part(self.shard, chunk), table.bytes());
    }

    /// This blocks.
    pub fn add(&mut self, chunk: u32, table: Table) {
        match table.bytes().len() {
            ..=LARGEST_PACKED => self.tables.push((chunk, table)),
            _ => self.save_alone(chunk, &table),
        }
    }

    /// This blocks.
    pub fn save(self) {
        // A few stragglers must not replace a pack that has the rest.
        if self.tables.len() <= PACK as usize / 2 {
            return self.tables.iter().for_each(|(chunk, table)| self.save_alone(*chunk, table));
        }
        let (mut ends, mut parts) = ([0; PACK as usize], Vec::<&[u8]>::new());
        for (chunk, table) in &self.tables {
            let later = &mut ends[(chunk % PACK) as usize..];
            later.fill(later[0] + table.bytes().len() as u32);
            parts.push(table.bytes());
        }
        let head = ends.map(u32::to_le_bytes);
        parts.insert(0, head.as_flattened());
        self.shard.object.save(pack_part(self.shard, self.tables[0].0), &parts.concat());
    }
}
