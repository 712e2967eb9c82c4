//! Reading an object from a server that cannot give a range: one download fills all its blocks,
//! and each reader gets its own as it goes by.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{BLOCK, CachedObject, block_span};
use crate::base::task::{blocking, catch_panic};
use crate::base::{Error, Result};
use crate::cache::{Entry, Part};

type Waiting = HashMap<u32, Vec<oneshot::Sender<Result<(Entry, Bytes)>>>>;

/// The readers of the download under way, if there is one.
#[derive(Default)]
pub struct Sweep(Mutex<Option<Waiting>>);

/// A block, or `None` if it is now to be had in the ordinary way.
pub async fn block(object: &Arc<CachedObject>, number: u32) -> Result<Option<(Entry, Bytes)>> {
    let (sender, receiver) = oneshot::channel();
    {
        let mut waiting = object.sweep.0.lock();
        // A download stores a block before it takes this lock, so none can slip by.
        if object.cache.get(&object.key(Part::Block(number))).is_some() {
            return Ok(None);
        }
        if waiting.is_none() {
            tokio::spawn(serve(object.clone()));
        }
        waiting.get_or_insert_default().entry(number).or_default().push(sender);
    }
    receiver.await.ok().transpose()
}

/// Downloads again for as long as someone wants a block that has gone by.
async fn serve(object: Arc<CachedObject>) {
    loop {
        let passed = catch_panic(pass(&object)).await;
        let mut waiting = object.sweep.0.lock();
        let is_wanted =
            waiting.iter().flatten().flat_map(|(_, all)| all).any(|one| !one.is_closed());
        if passed.is_err() || !is_wanted || object.source.serves_ranges(&object.object.key) {
            for reader in waiting.take().into_iter().flatten().flat_map(|(_, all)| all) {
                if let Err(error) = &passed {
                    reader.send(Err(error.clone())).ok();
                }
            }
            return;
        }
    }
}

async fn pass(object: &Arc<CachedObject>) -> Result<()> {
    let size = object.size();
    let mut body = object.source.read(&object.object, 0..size).await?;
    let (mut held, mut origin) = (Vec::new(), 0);
    for number in 0..size.div_ceil(BLOCK) as u32 {
        let span = block_span(number, size);
        held.drain(..(span.start - origin) as usize);
        origin = span.start;
        while origin + (held.len() as u64) < span.end {
            let short = || Error::failed("the answer was cut short").at(object.url());
            held.extend_from_slice(&body.try_next().await?.ok_or_else(short)?);
            if object.source.serves_ranges(&object.object.key) {
                // It only failed to say so.
                return Ok(());
            }
        }
        let (this, bytes) =
            (object.clone(), Bytes::copy_from_slice(&held[..(span.end - origin) as usize]));
        let store = move || {
            let stored = this.cache.get(&this.key(Part::Block(number)));
            Ok((stored.unwrap_or_else(|| this.put(Part::Block(number), &bytes)), bytes))
        };
        let block = blocking(store).await?;
        let mut waiting = object.sweep.0.lock();
        let waiting = waiting.get_or_insert_default();
        for reader in waiting.remove(&number).unwrap_or_default() {
            reader.send(Ok(block.clone())).ok();
        }
        if block.0.is_in_memory() && waiting.keys().all(|&wanted| wanted < number) {
            break;
        }
    }
    Ok(())
}
