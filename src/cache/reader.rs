//! An object that is open as a file: fetched ahead of a reader that goes through it, and made one
//! real file once all of it is here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, try_join_all};
use parking_lot::Mutex;

use super::{BLOCK, CachedObject, Entry, Part, Whole, block_span};
use crate::base::task::{self, BULK_REQUESTS, Budget, blocking};
use crate::base::{Result, stats};

/// Smaller files gain little from being read past the daemon.
const SMALLEST_WHOLE: u64 = 8 * BLOCK;
/// A loader that maps a file reads it in several places at once.
const MOST_HELD: usize = 2 * BULK_REQUESTS;

/// Blocks of a whole file are held in memory, and come quickly.
const AHEAD_ON_DISK: u32 = 3;

type Fetch = Shared<BoxFuture<'static, Result<Entry>>>;

pub struct Reader {
    object: Arc<CachedObject>,
    whole: Option<Arc<Whole>>,
    budget: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: BTreeMap<u32, Held>,
    /// Counts the reads.
    clock: u64,
}

/// A block that is being fetched, or has been.
struct Held {
    fetch: Fetch,
    /// How many blocks in a row were read up to this one, or 0 if it has not been read.
    run: u32,
    /// The clock when it was last wanted.
    wanted_at: u64,
}

impl Reader {
    pub async fn open(object: Arc<CachedObject>) -> Result<Self> {
        let this = object.clone();
        let whole = match object.is_local() || object.size() < SMALLEST_WHOLE {
            true => None,
            false => blocking(move || Ok(Whole::find(&this.cache, this.id).map(Arc::new))).await?,
        };
        Ok(Self { object, whole, budget: Budget::new(), state: Mutex::default() })
    }

    pub fn size(&self) -> u64 {
        self.object.size()
    }

    /// The real file that has all of it.
    pub fn whole(&self) -> Option<&Arc<Whole>> {
        self.whole.as_ref()
    }

    fn fetch(&self, number: u32, is_ahead: bool) -> Fetch {
        let (object, budget) = (self.object.clone(), self.budget.clone());
        if let Some(entry) = object.cache.get(&object.key(Part::Block(number))) {
            stats::HITS.add(1);
            return std::future::ready(Ok(entry)).boxed().shared();
        }
        let whole = self.whole.clone();
        let fetch = task::spawn(async move {
            if let Some(whole) = whole {
                let span = block_span(number, object.size());
                if let Some(bytes) = blocking(move || Ok(whole.read(span))).await? {
                    return Ok(Entry::in_memory(bytes));
                }
            }
            let _slot = if is_ahead { Some(budget.slot().await) } else { None };
            Ok(object.block(number).await?.0)
        });
        fetch.boxed().shared()
    }

    /// The fetch of a block that is being read. The longer the run of blocks that led to it, the
    /// more of those after it are started.
    fn want(&self, number: u32) -> Fetch {
        let mut state = self.state.lock();
        state.clock += 1;
        let State { blocks, clock } = &mut *state;
        // Its fetch ahead may have failed long ago, in an outage that is over. Only a poll shows it.
        if let Some(held) = blocks.get(&number) {
            held.fetch.clone().now_or_never();
        }
        blocks.retain(|_, held| !matches!(held.fetch.peek(), Some(Err(_))));
        let start =
            |number, is_ahead| Held { fetch: self.fetch(number, is_ahead), run: 0, wanted_at: 0 };
        let before = number.checked_sub(1).and_then(|before| blocks.get(&before));
        let run = before.map_or(0, |held| held.run) + 1;
        let held = blocks.entry(number).or_insert_with(|| start(number, false));
        let (fetch, is_new) = (held.fetch.clone(), held.run == 0);
        (held.run, held.wanted_at) = (held.run.max(run), *clock);
        if is_new {
            let most = if self.whole.is_some() { AHEAD_ON_DISK } else { BULK_REQUESTS as u32 };
            let ahead = (4 * (run - 1)).min(most);
            for next in number + 1..(number + 1 + ahead).min(self.size().div_ceil(BLOCK) as u32) {
                blocks.entry(next).or_insert_with(|| start(next, true)).wanted_at = *clock;
            }
        }
        let most_held = if self.whole.is_some() { 4 * AHEAD_ON_DISK as usize } else { MOST_HELD };
        while blocks.len() > most_held
            && let Some((&oldest, _)) = blocks.iter().min_by_key(|(_, held)| held.wanted_at)
        {
            blocks.remove(&oldest);
        }
        fetch
    }

    /// The bytes of `range`, which is not empty and lies within the object.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if self.object.is_local() {
            return self.object.read(range).await;
        }
        let pieces = (range.start / BLOCK..range.end.div_ceil(BLOCK)).map(async |number| {
            let piece = range.start.max(number * BLOCK)..range.end.min((number + 1) * BLOCK);
            let origin = block_span(number as u32, self.size()).start;
            match self.want(number as u32).await?.read(piece.start - origin..piece.end - origin) {
                Some(bytes) => Ok(bytes),
                None => self.object.read(piece).await,
            }
        });
        let pieces = try_join_all(pieces).await?;
        Ok(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let (object, size) = (self.object.clone(), self.size());
        // For a while the cache holds the file twice.
        let is_worth_it =
            size >= SMALLEST_WHOLE && object.cache.used() + size < object.cache.limit();
        let has_read = !std::mem::take(&mut self.state.get_mut().blocks).is_empty();
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if has_read && is_worth_it && self.whole.is_none() {
            runtime.spawn(async move {
                let this = object.clone();
                let has = move |block| this.cache.contains(&this.key(Part::Block(block)));
                if blocking(move || Ok((0..size.div_ceil(BLOCK) as u32).all(has))).await? {
                    Whole::fetch(&object, Arc::default()).await?;
                }
                Ok::<_, crate::base::Error>(())
            });
        }
    }
}
