//! Building the index, or one share of it, and publishing it.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::scan::count_strands;
use super::shard::Shard;
use super::shelved::{Shelved, row, sealed};
use super::{Dataset, Sharded, decoded, tables};
use crate::base::task::{self, BULK_REQUESTS, Budget};
use crate::base::{Error, Result};
use crate::cache::BLOCK;
use crate::index::published::{SEGMENT, Sheet, SheetName, segment_file};
use crate::index::{Layout, Table};
use crate::source::manifest::{FOLDER, Manifest, Pushed};

/// A shard this small costs no more to fetch than its offsets would.
const TOO_SMALL_FOR_OFFSETS: u64 = 128 << 10;
/// Each holds a segment in memory.
const PIECES_AT_ONCE: usize = 16;

/// One of the shares that the pass over a dataset is split into.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u32,
    pub of: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, of: 1 };
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
        let share = numbers.filter(|(index, of)| index < of).map(|(index, of)| Self { index, of });
        share.ok_or("expected I/N with I from 0 to N-1, such as 0/8")
    }
}

/// The rows of a plain chunk's table.
async fn rows(shard: Arc<Shard>, chunk: u32, budget: Budget) -> Result<Vec<u8>> {
    count_strands(&shard, chunk..chunk + 1, &budget, || false).await?;
    let table = match tables::get(&shard, chunk).and_then(|table| Table::new(table.read_all()?)) {
        Some(table) => table,
        None => {
            let _slot = budget.slot().await;
            shard.chunk(chunk, None).await?.table().await?
        }
    };
    Ok(table.rows().to_vec())
}

async fn put_segment(shard: &Shard, first: u32, bytes: Vec<u8>) -> Result<()> {
    let (shelved, name) = &shard.shelved;
    let digest = shard.known().count(first).map_or(0, |count| count.digest);
    if bytes.is_empty() || shard.object.size() <= TOO_SMALL_FOR_OFFSETS {
        return Ok(());
    }
    let key = shelved.shelf.key(&segment_file(shelved.reading, *name, first / SEGMENT, digest));
    shelved.shelf.source.put(&key, bytes.into()).await
}

/// Publishes the seek points of a decoded shard that is counted.
async fn put_seek_points(shard: &Arc<Shard>) -> Result<()> {
    let chunks = shard.known().chunks().unwrap_or(0);
    for first in (0..chunks).step_by(SEGMENT as usize) {
        let mut bytes = Vec::new();
        for chunk in first..chunks.min(first + SEGMENT) {
            let len = shard.known().count(chunk).map_or(0, |count| count.seek as usize);
            if len > 0 {
                // One that was evicted leaves a hole, which fails its checksum and is passed over.
                let seek = decoded::seek_point(shard, chunk).await.filter(|seek| seek.len() == len);
                bytes.extend(
                    seek.map_or_else(|| vec![0; sealed(&[]).len() + len], |seek| sealed(&seek)),
                );
            }
        }
        put_segment(shard, first, bytes).await?;
    }
    Ok(())
}

/// Counts the strands of one segment, or a whole decoded shard, and publishes their offsets.
async fn publish_piece(shard: Arc<Shard>, parts: Range<u32>, budget: Budget) -> Result<()> {
    count_strands(&shard, parts.start..parts.start + 1, &budget, || false).await?;
    if shard.known().layout() == Some(Layout::Decoded) {
        return if parts.start == 0 { put_seek_points(&shard).await } else { Ok(()) };
    }
    let tables = futures::stream::iter(parts.clone())
        .map(|chunk| task::spawn(rows(shard.clone(), chunk, budget.clone())));
    put_segment(&shard, parts.start, tables.buffered(BULK_REQUESTS).try_concat().await?).await
}

/// Writes this share's counts, and the whole index's if no other share is still to come. Every
/// share writes its own before it looks for the others, so the last to finish finds them all.
async fn put_counts(shelved: &Shelved, shards: &[Arc<Shard>], share: Share) -> Result<bool> {
    let own =
        || shards.iter().map(|shard| (shard.shelved.1, row(shard, shard.known().own.clone())));
    let mut sheet = Sheet(own().collect());
    if share.of > 1 {
        shelved.write_sheet(SheetName::Part { index: share.index, of: share.of }, &sheet).await?;
        let others = futures::stream::iter(0..share.of)
            .map(|index| shelved.read_sheet(SheetName::Part { index, of: share.of }));
        let mut others = others.buffered(PIECES_AT_ONCE);
        while let Some(Some(other)) = others.try_next().await? {
            for (name, theirs) in other.0 {
                if let Some(ours) = sheet.0.get_mut(&name).filter(|ours| ours.fits(&theirs)) {
                    ours.counts.merge(&theirs.counts);
                }
            }
        }
    }
    if !sheet.0.values().all(|row| row.counts.is_complete()) {
        return shelved.add_to_learnt(shards).await.map(|()| false);
    }
    // Other files of the same directory may have been published by themselves.
    let mut whole = shelved.read_sheet(SheetName::Whole).await?.unwrap_or_default();
    whole.0.extend(sheet.0);
    shelved.write_sheet(SheetName::Whole, &whole).await.map(|()| true)
}

impl Sharded {
    /// The pieces of one share: runs of about equal listed size.
    fn pieces(&self, share: Share) -> Vec<(Arc<Shard>, Range<u32>)> {
        let weight = |shard: &Shard| u128::from(shard.object.size().max(1));
        let total: u128 = self.shards().iter().map(|shard| weight(shard)).sum();
        let (mut pieces, mut before) = (Vec::new(), 0);
        for shard in self.shards() {
            for first in (0..shard.strands()).step_by(SEGMENT as usize) {
                let parts = first..shard.strands().min(first + SEGMENT);
                let start = u128::from(u64::from(parts.start) * BLOCK);
                let is_last = parts.end == shard.strands();
                let end =
                    if is_last { weight(shard) } else { u128::from(u64::from(parts.end) * BLOCK) };
                if (before + start.midpoint(end)) * u128::from(share.of) / total
                    == share.index.into()
                {
                    pieces.push((shard.clone(), parts));
                }
            }
            before += weight(shard);
        }
        pieces
    }

    /// Counts one share into the cache.
    pub async fn index(&self, share: Share) -> Result<()> {
        if share.of == 1 {
            return self.count().await.map(drop);
        }
        let budget = Budget::new();
        let strands = self.pieces(share).into_iter();
        let counts =
            strands.flat_map(|(shard, parts)| parts.map(move |part| (shard.clone(), part)));
        let counts = futures::stream::iter(counts).map(|(shard, part)| {
            let budget = budget.clone();
            task::spawn(
                async move { count_strands(&shard, part..part + 1, &budget, || false).await },
            )
        });
        counts.buffer_unordered(BULK_REQUESTS).try_collect().await
    }

    /// Counts one share and publishes it. Says whether the published index is now whole.
    pub async fn publish_index(&self, share: Share) -> Result<bool> {
        let budget = Budget::new();
        let pieces = futures::stream::iter(self.pieces(share))
            .map(|(shard, parts)| task::spawn(publish_piece(shard, parts, budget.clone())));
        pieces.buffer_unordered(PIECES_AT_ONCE).try_collect::<()>().await?;
        let mut is_whole = true;
        for (shelved, shards) in self.shelves() {
            is_whole &= put_counts(shelved, shards, share).await?;
        }
        Ok(is_whole)
    }

    /// Publishes the list of files of each source that is a whole directory. Being first, this
    /// also finds out before a long pass whether the place can be written to.
    pub async fn publish_manifests(&self) -> Result<()> {
        for (shelf, files) in &self.listed.directories {
            // A pushed dataset has its own list, and this one would outlive its removal.
            if shelf.folder == FOLDER && Pushed::read(&shelf.source).await?.is_some() {
                continue;
            }
            let files = files.iter().map(|file| (file.object.key.clone(), file.size()));
            Manifest::new(files).publish(shelf).await?;
        }
        Ok(())
    }

    pub fn require_shards(&self) -> Result<()> {
        match self.shards() {
            [] => Err(Error::failed("has no shards to index").at(self.listed.urls.join(", "))),
            _ => Ok(()),
        }
    }
}
