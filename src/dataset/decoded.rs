//! Chunks that a format must decode. They are kept in the cache as JSON Lines, and a shard's
//! decoder is parked between chunks so that reading on does not start again.

use std::sync::Arc;

use bytes::Bytes;

use super::chunk::{Chunk, Data};
use super::plain::tabulate;
use super::shard::Shard;
use crate::base::task::blocking;
use crate::base::{Result, stats};
use crate::cache::Part;
use crate::format::{Decoded, Decoder};
use crate::index::Count;

/// A decoder, and the chunk that it gives next.
type Parked = (Box<dyn Decoder>, u32);

#[derive(Default)]
pub struct Decoders(tokio::sync::Mutex<Option<Parked>>);

fn keep(shard: &Arc<Shard>, number: u32, decoded: Decoded) -> Result<Arc<Chunk>> {
    stats::MISSES.add(1);
    let (reading, lines) = (shard.reading_id, Bytes::from(decoded.lines));
    let table = tabulate(shard, &lines, 0..lines.len(), decoded.is_last);
    let seek = decoded.seek.map_or(0, |seek| {
        shard.object.save(Part::Seek { reading, chunk: number }, &seek);
        seek.len() as u32
    });
    shard.learn(number, Count { seek, ..table.count() }, decoded.is_last)?;
    let part = Part::Lines { reading, chunk: number };
    let data = Data::Entry(part, shard.object.put(part, &lines));
    let table = shard.object.put(Part::Table { reading, chunk: number }, table.bytes());
    Ok(shard.share(Chunk::new(shard, number, table, data)))
}

/// The seek point of a chunk, from the cache or the published index.
pub async fn seek_point(shard: &Shard, chunk: u32) -> Option<Bytes> {
    let key = shard.object.key(Part::Seek { reading: shard.reading_id, chunk });
    match shard.object.cache.read(&key) {
        Some(seek) => Some(seek),
        None => shard.shelved.0.seek_point(shard, chunk).await,
    }
}

/// Opens a decoder as near to `number` as it can start.
async fn open(shard: &Arc<Shard>, number: u32) -> Result<Parked> {
    let (mut start, mut seek) = (if shard.format.has_outline() { number } else { 0 }, None);
    for chunk in (start + 1..=number).rev() {
        if shard.known().count(chunk).is_some_and(|count| count.seek > 0)
            && let Some(found) = seek_point(shard, chunk).await
        {
            (start, seek) = (chunk, Some(found));
            break;
        }
    }
    let (shard, input) = (shard.clone(), shard.input());
    blocking(move || Ok((shard.format.open(input, &shard.reading, start, seek.as_deref())?, start)))
        .await
}

pub async fn load(shard: &Arc<Shard>, number: u32) -> Result<Arc<Chunk>> {
    if let Some(chunk) = shard.cached_chunk(number)? {
        return Ok(chunk);
    }
    let mut parked = shard.decoders.0.lock().await;
    if let Some(chunk) = shard.cached_chunk(number)? {
        return Ok(chunk);
    }
    let (mut decoder, mut next) = match parked.take().filter(|(_, next)| *next <= number) {
        Some(parked) => parked,
        None => open(shard, number).await.map_err(|error| shard.blame(error))?,
    };
    loop {
        let (this, chunk, is_last);
        this = shard.clone();
        (decoder, chunk, is_last) = blocking(move || {
            let decoded = decoder.next().map_err(|error| this.blame(error))?;
            let is_last = decoded.is_last;
            Ok((decoder, keep(&this, next, decoded)?, is_last))
        })
        .await?;
        next += 1;
        if chunk.number == number {
            *parked = (!is_last).then_some((decoder, next));
            return Ok(chunk);
        }
        if is_last {
            return Err(crate::base::Error::changed(&shard.object.url()));
        }
    }
}

/// Counts the chunks of a prepared shard from its first, until `enough` says to stop.
pub async fn index(shard: &Arc<Shard>, enough: impl Fn() -> bool) -> Result<()> {
    for number in 0.. {
        let (chunks, count) = {
            let known = shard.known();
            (known.chunks(), known.count(number))
        };
        if chunks == Some(number) || (count.is_none() && enough()) {
            break;
        }
        if count.is_none() {
            shard.chunk(number, None).await?;
        }
    }
    Ok(())
}
