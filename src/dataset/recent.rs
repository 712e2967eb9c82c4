//! What reads by number remember: the chunks that they last used, kept open, and the chunks that
//! they keep fetching single lines of.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::chunk::Chunk;
use super::scan::Spot;
use crate::cache::BLOCK;

/// Open chunks cannot be evicted, so they may take only this share of the cache.
const SHARE_OF_CACHE: u64 = 8;
/// Each open chunk is two mappings, or a share of a descriptor.
const MOST_OPEN: u64 = 4096;
/// For when the cache cannot hold them and they take memory.
const MOST_IN_MEMORY: usize = 16;
/// After this they are let go, so that other processes can evict them.
const IDLE: Duration = Duration::from_secs(5);
/// After this many single lines of one chunk, the whole of it is the better buy.
const LINES_BEFORE_CHUNK: u32 = 4;
const WATCHED_CHUNKS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Recent(Mutex<State>);

struct State {
    open: LruCache<(usize, u32), Arc<Chunk>>,
    capacity: usize,
    used_at: Instant,
    /// How many lines of a chunk were fetched, and the last of them.
    fetched: LruCache<(usize, u32), (u32, u32)>,
}

impl Recent {
    pub fn new(cache_limit: u64) -> Self {
        Self(Mutex::new(State {
            open: LruCache::unbounded(),
            capacity: (cache_limit / BLOCK / SHARE_OF_CACHE).clamp(2, MOST_OPEN) as usize,
            used_at: Instant::now(),
            fetched: LruCache::new(WATCHED_CHUNKS),
        }))
    }

    pub fn get(&self, spot: Spot) -> Option<Arc<Chunk>> {
        let mut state = self.0.lock();
        state.used_at = Instant::now();
        state.open.get(&(spot.shard, spot.chunk)).filter(|chunk| !chunk.is_damaged()).cloned()
    }

    pub fn keep(&self, shard: usize, chunk: &Arc<Chunk>) {
        let mut state = self.0.lock();
        state.open.put((shard, chunk.number), chunk.clone());
        let capacity = if chunk.is_in_memory() { MOST_IN_MEMORY } else { state.capacity };
        while state.open.len() > capacity {
            state.open.pop_lru();
        }
    }

    /// Notes that a line is about to be fetched, and says whether its chunk should be instead: if
    /// it is often asked for, and is either read in sequence or sure to stay in the cache.
    pub fn prefers_chunk(&self, spot: Spot, will_stay: bool) -> bool {
        let mut state = self.0.lock();
        let (lines, last) = state.fetched.get_or_insert_mut((spot.shard, spot.chunk), || (0, 0));
        let is_in_sequence =
            std::mem::replace(last, spot.nth).abs_diff(spot.nth) <= LINES_BEFORE_CHUNK;
        *lines += 1;
        *lines > LINES_BEFORE_CHUNK && (will_stay || is_in_sequence)
    }

    pub fn let_go_if_idle(&self) {
        let mut state = self.0.lock();
        if state.used_at.elapsed() > IDLE {
            state.open.clear();
        }
    }
}
