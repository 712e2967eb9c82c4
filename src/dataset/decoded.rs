//! Chunks that a format must decode. They are kept in the cache as JSON Lines.
//!
//! A request joins the decoder that is nearest behind its chunk, or starts one at a nearer seek
//! point. A running decoder is a task of its own: it goes on while anyone waits for a chunk ahead
//! of it, hands each straight to those who wait, and is then parked. So requests may come in any
//! order and be cancelled, the cache need not hold anything, and a failure is met once.
//!
//! Lock order: a shard's workers, then what is known of it or the parked decoders.

mod cursor;
mod parking;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryFutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::chunk::Chunk;
use super::shard::Shard;
use crate::base::task::{BULK_REQUESTS, blocking, catch_panic};
use crate::base::{Error, Result};
use crate::cache::Part;
use cursor::{Cursor, Made, Want};
pub use parking::default_room;

/// A Parquet decoder further behind than this is not waited for: skipping pages is quicker.
const FARTHEST_BEHIND: u32 = 64;
/// Requests that were made together may arrive out of order, so the chunks that a decoder passes
/// are held for this long after it stops.
const GRACE: Duration = Duration::from_millis(500);
/// A decoder with far to go lets the others run after this long.
const TURN: Duration = Duration::from_millis(100);
/// But not before this many chunks. It keeps its memory while it waits, and on a busy machine every
/// row group of a window would be begun before the first was finished.
const CHUNKS_OF_A_TURN: u32 = 16;
/// Counting keeps the lines of a shard that is being read, if the cache could hold 64 tracks of
/// shards of its size.
const SHARE_OF_CACHE: u64 = 64;

pub struct Decoders {
    workers: Mutex<Vec<Worker>>,
    is_being_read: AtomicBool,
    /// The memory that all parked decoders may have, of those that can be done without.
    room: u64,
}

impl Decoders {
    pub fn new(room: u64) -> Self {
        Self { workers: Mutex::default(), is_being_read: false.into(), room }
    }
}

/// A decoder that is running.
struct Worker {
    id: u64,
    want: Want,
    /// The chunk that it delivers next.
    next: u32,
    waiters: Vec<(u32, oneshot::Sender<Result<Made>>)>,
}

/// The seek point of a chunk, from the cache or the published index.
pub async fn seek_point(shard: &Shard, chunk: u32) -> Option<Bytes> {
    let key = shard.object.key(Part::Seek { reading: shard.reading_id, chunk });
    match shard.object.cache.read(&key) {
        Some(seek) => Some(seek),
        None => shard.shelved.0.seek_point(shard, chunk).await,
    }
}

/// The last chunk after `behind` and up to `number` that has a seek point.
fn last_seek(shard: &Shard, behind: u32, number: u32) -> Option<u32> {
    (behind + 1..=number).rev().find(|&chunk| {
        let known = shard.known();
        let has_one =
            |count: Option<crate::index::Count>| count.is_some_and(|count| count.seek > 0);
        let is_published = has_one(known.published.as_ref().and_then(|counts| counts.get(chunk)));
        let was_saved = has_one(known.own.get(chunk));
        drop(known);
        let key = shard.object.key(Part::Seek { reading: shard.reading_id, chunk });
        is_published || (was_saved && shard.object.cache.contains(&key))
    })
}

/// Where a new decoder for chunk `number` would start, if that beats one that is at `behind`.
fn better_start(shard: &Shard, behind: Option<u32>, number: u32) -> Option<u32> {
    if shard.format.has_outline() {
        let nearest = shard.known().run_start(number).max(number.saturating_sub(FARTHEST_BEHIND));
        return behind.is_none_or(|behind| behind < nearest).then_some(number);
    }
    last_seek(shard, behind.unwrap_or(0), number).or(behind.is_none().then_some(0))
}

/// One byte about where a decoder at chunk `start` reads next, or none if that is not known.
fn first_need(shard: &Shard, start: u32) -> Range<u64> {
    let share = match shard.known().chunks() {
        Some(chunks) if shard.format.has_outline() => f64::from(start) / f64::from(chunks),
        _ if start == 0 => 0.0,
        _ => return 0..0,
    };
    let offset = (shard.object.size() as f64 * share) as u64;
    offset..offset + 1
}

/// Puts a request in the queue of the decoder that will get to it soonest.
fn enqueue(shard: &Arc<Shard>, number: u32, want: Want, reply: oneshot::Sender<Result<Made>>) {
    static IDS: AtomicU64 = AtomicU64::new(0);
    let mut workers = shard.decoders.workers.lock();
    // A decoder may have passed it since the caller looked.
    if let Some(chunk) = shard.open_chunk(number) {
        return drop(reply.send(Ok(Made::Kept(chunk))));
    }
    // Or have come to the end, which another would decode the whole shard to find.
    if shard.known().chunks().is_some_and(|chunks| number >= chunks) {
        return drop(reply.send(Err(Error::changed(&shard.object.url()))));
    }
    let suits = |worker: &&mut Worker| match worker.want == want {
        true => worker.next <= number,
        false => want == Want::Count && worker.next == number,
    };
    let running = workers.iter_mut().filter(suits).max_by_key(|worker| worker.next);
    let (running_at, parked_at) =
        (running.as_ref().map(|worker| worker.next), parking::nearest(shard, number, want));
    let start = better_start(shard, running_at.max(parked_at), number);
    if let Some(worker) = running.filter(|_| start.is_none() && running_at >= parked_at) {
        return worker.waiters.push((number, reply));
    }
    let cursor = parked_at.filter(|_| start.is_none()).and_then(|at| parking::take(shard, at));
    let next = cursor.as_ref().map(Cursor::next).or(start).unwrap_or(number);
    let id = IDS.fetch_add(1, Relaxed);
    workers.push(Worker { id, want, next, waiters: vec![(number, reply)] });
    tokio::spawn(Job { shard: shard.clone(), id, want }.run(cursor, next));
}

/// The task behind a [`Worker`].
struct Job {
    shard: Arc<Shard>,
    id: u64,
    want: Want,
}

impl Job {
    async fn run(self, cursor: Option<Cursor>, start: u32) {
        let mut passed = VecDeque::new();
        let outcome = catch_panic(self.decode(cursor, start, &mut passed)).await;
        let left = self.shard.decoders.workers.lock().extract_if(.., |w| w.id == self.id).next();
        for (_, reply) in left.into_iter().flat_map(|worker| worker.waiters) {
            // With no failure, the shard has ended before a chunk that the index says it has.
            let error = outcome.clone().err().map(|error| self.shard.blame(error));
            reply.send(Err(error.unwrap_or_else(|| Error::changed(&self.shard.object.url())))).ok();
        }
        if !passed.is_empty() {
            tokio::time::sleep(GRACE).await;
        }
    }

    async fn decode(
        &self,
        cursor: Option<Cursor>,
        start: u32,
        passed: &mut VecDeque<Arc<Chunk>>,
    ) -> Result<()> {
        let pace = self.shard.object.source.pace();
        let probe = self.shard.object.peek(first_need(&self.shard, start)).map_ok(drop);
        let mut turn = (pace.decode(probe).await?, Instant::now(), 0);
        let mut cursor = match cursor {
            Some(cursor) => cursor,
            None => Cursor::open(&self.shard, start).await?,
        };
        loop {
            if turn.1.elapsed() > TURN && turn.2 >= CHUNKS_OF_A_TURN {
                drop(turn);
                turn = (pace.decode(std::future::ready(Ok(()))).await?, Instant::now(), 0);
            }
            turn.2 += 1;
            let deliver = |number, made| self.deliver(number, made, passed);
            let Some(moved) = cursor.advance(&self.shard, self.want, deliver).await? else {
                return Ok(());
            };
            let mut workers = self.shard.decoders.workers.lock();
            let Some(at) = workers.iter().position(|worker| worker.id == self.id) else {
                return Ok(());
            };
            workers[at].waiters.retain(|(_, reply)| !reply.is_closed());
            if workers[at].waiters.is_empty() {
                workers.swap_remove(at);
                // Between row groups a decoder holds nothing that is worth keeping.
                let is_spent = self.shard.known().run_start(moved.next()) == moved.next();
                let evicted = (!is_spent).then(|| parking::park(&self.shard, moved, self.want));
                drop(workers);
                drop(evicted);
                return Ok(());
            }
            cursor = moved;
        }
    }

    fn deliver(&self, number: u32, made: Made, passed: &mut VecDeque<Arc<Chunk>>) {
        let mut workers = self.shard.decoders.workers.lock();
        let Some(worker) = workers.iter_mut().find(|worker| worker.id == self.id) else { return };
        worker.next = worker.next.max(number + 1);
        let replies = worker.waiters.extract_if(.., |(wanted, _)| *wanted == number);
        let taken = replies.filter_map(|(_, reply)| reply.send(Ok(made.clone())).ok()).count();
        drop(workers);
        if let (0, Made::Kept(chunk)) = (taken, made) {
            passed.push_back(chunk);
            passed.drain(..passed.len().saturating_sub(BULK_REQUESTS));
        }
    }
}

/// The request is queued now, so that those made in order arrive in order.
fn request(
    shard: &Arc<Shard>,
    number: u32,
    want: Want,
) -> impl Future<Output = Result<Made>> + use<> {
    let (reply, answer) = oneshot::channel();
    enqueue(shard, number, want, reply);
    async { answer.await.unwrap_or_else(|_| Err(Error::failed("recordfs is shutting down"))) }
}

/// A chunk's records, without keeping them.
pub fn lines(shard: &Arc<Shard>, number: u32) -> impl Future<Output = Result<Bytes>> + use<> {
    let made = request(shard, number, Want::Count);
    async {
        match made.await? {
            Made::Kept(chunk) => chunk.lines().await,
            Made::Loose(loose) => Ok(loose.records()),
        }
    }
}

async fn keep(shard: &Arc<Shard>, made: Made) -> Result<Arc<Chunk>> {
    let shard = shard.clone();
    match made {
        Made::Kept(chunk) => Ok(chunk),
        Made::Loose(loose) => blocking(move || Ok(loose.keep(&shard))).await,
    }
}

pub async fn load(shard: &Arc<Shard>, number: u32) -> Result<Arc<Chunk>> {
    shard.decoders.is_being_read.store(true, Relaxed);
    match shard.cached_chunk(number)? {
        Some(chunk) => Ok(chunk),
        None => keep(shard, request(shard, number, Want::Lines).await?).await,
    }
}

/// Counts the chunks of a prepared shard from its first, until `enough` says to stop.
pub async fn index(shard: &Arc<Shard>, enough: impl Fn() -> bool) -> Result<()> {
    let is_small = shard.object.size() < shard.object.cache.limit() / SHARE_OF_CACHE;
    for number in 0.. {
        let (chunks, count) = {
            let known = shard.known();
            (known.chunks(), known.count(number))
        };
        if chunks == Some(number) || (count.is_none() && enough()) {
            break;
        }
        if count.is_some() {
            continue;
        }
        if is_small && shard.decoders.is_being_read.load(Relaxed) {
            shard.chunk(number, None).await?;
        } else if shard.cached_chunk(number)?.is_none() {
            let made = request(shard, number, Want::Count).await?;
            if enough() {
                // This is the chunk that was being looked for, so it is about to be read.
                keep(shard, made).await?;
            }
        }
    }
    Ok(())
}
