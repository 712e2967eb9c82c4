//! All of a dataset's records in turn, for a reader that needs neither their size nor to seek.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::chunk::Chunk;
use super::scan::count_strands;
use super::shard::Shard;
use super::{Sharded, decoded};
use crate::base::task::{self, BULK_REQUESTS, Budget};
use crate::base::units::MIB;
use crate::base::{Error, Result};
use crate::index::Layout;

/// Enough to hold several row groups, which are decoded side by side.
const CHUNKS_AHEAD: usize = 32;
/// Shards are measured this far ahead, or one for each core. More would be evicted before its turn.
const BYTES_AHEAD: u64 = 16 * MIB;

/// Starts on a chunk now. What is decoded from a local shard would only crowd the cache.
fn lines(shard: &Arc<Shard>, number: u32) -> Result<BoxFuture<'static, Result<Bytes>>> {
    let is_decoded = shard.known().layout() == Some(Layout::Decoded);
    if is_decoded && shard.object.is_local() && shard.cached_chunk(number)?.is_none() {
        return Ok(decoded::lines(shard, number).boxed());
    }
    let shard = shard.clone();
    Ok(task::spawn(async move { Chunk::lines(shard.chunk(number, None).await?).await }).boxed())
}

/// Finds how many chunks a shard has. Where that takes decoding all of it, its codec's checksum,
/// which comes last, is passed before any of its records is given out.
async fn measure(shard: Arc<Shard>, budget: Budget) -> Result<(Arc<Shard>, u32)> {
    count_strands(&shard, 0..1, &budget, || false).await?;
    let chunks = shard.known().chunks();
    let uncounted = || Error::failed("could not be counted").at(shard.object.url());
    Ok((shard.clone(), chunks.ok_or_else(uncounted)?))
}

pub fn pour(dataset: Arc<Sharded>) -> BoxStream<'static, Result<Bytes>> {
    let mean_size = dataset.bytes / dataset.shards().len().max(1) as u64;
    let at_once = ((BYTES_AHEAD / mean_size.max(1)) as usize).max(task::cores()).min(BULK_REQUESTS);
    let shards = stream::once(async move {
        dataset.consult_published().await;
        stream::iter(dataset.shards().to_vec())
    });
    let budget = Budget::new();
    let measuring = shards.flatten().map(move |shard| task::spawn(measure(shard, budget.clone())));
    let chunks = measuring
        .buffered(at_once)
        .map_ok(|(shard, chunks)| stream::iter(0..chunks).map(move |number| lines(&shard, number)));
    chunks.try_flatten().try_buffered(CHUNKS_AHEAD).boxed()
}
