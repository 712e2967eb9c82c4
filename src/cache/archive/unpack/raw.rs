//! An object's bytes for decoders, which block, and so run off the runtime's own threads.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;

use crate::base::Result;
use crate::base::task::{self, Budget};
use crate::cache::{BLOCK, CachedObject, Entry, block_span};
use crate::source::LocalFile;

/// A parked decoder holds one read of a local file, so it is small; it also fits a core's cache.
const LOCAL_READ: u64 = 128 << 10;
/// At 50 ms a request this feeds one decoder 160 MB/s, which is about what it can take.
const MOST_AHEAD: u64 = 8;
/// Blocks ahead are pinned, and 64 tracks of them may take an eighth of the cache.
const CACHE_PER_BLOCK_AHEAD: u64 = 8 * 64 * BLOCK;

/// Work that runs on the runtime, for a thread that blocks. Polling the work itself there would
/// hang or panic when the runtime shuts down; a task is cancelled, which is an error.
pub struct Pending<T>(BoxFuture<'static, Result<T>>);

impl<T: Send + 'static> Pending<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(task::spawn(work).boxed())
    }

    pub fn wait(self) -> Result<T> {
        Handle::current().block_on(self.0)
    }
}

/// Exactly the bytes of `range`, cut at the object's end. They are not kept in the cache.
pub fn peek(object: &Arc<CachedObject>, range: Range<u64>) -> Result<Bytes> {
    let object = object.clone();
    Pending::start(async move { object.peek(range).await }).wait()
}

/// A range of an object, read in order through the cache.
pub struct Raw {
    object: Arc<CachedObject>,
    file: Option<LocalFile>,
    /// What has not been consumed. `buffer` is its beginning.
    rest: Range<u64>,
    buffer: Bytes,
    /// The blocks after the buffer's.
    ahead: VecDeque<Pending<Entry>>,
    blocks_read: u64,
    budget: Budget,
}

impl Raw {
    pub fn new(object: Arc<CachedObject>, range: Range<u64>) -> Result<Self> {
        Ok(Self {
            file: object.open_local()?,
            rest: range.start..range.end.min(object.size()),
            object,
            buffer: Bytes::new(),
            ahead: VecDeque::new(),
            blocks_read: 0,
            budget: Budget::new(),
        })
    }

    pub fn offset(&self) -> u64 {
        self.rest.start
    }

    /// The next bytes, which are none only at the end.
    pub fn fill(&mut self) -> Result<&[u8]> {
        if self.buffer.is_empty() && !self.rest.is_empty() {
            let Range { start, end } = self.rest;
            self.buffer = match &self.file {
                Some(file) => file.read(start..end.min(start + LOCAL_READ))?.into(),
                None => self.next_block()?,
            };
        }
        Ok(&self.buffer)
    }

    pub fn consume(&mut self, len: usize) {
        self.buffer.advance(len);
        self.rest.start += len as u64;
    }

    fn next_block(&mut self) -> Result<Bytes> {
        let number = self.rest.start / BLOCK;
        let wanted = self.rest.start..self.rest.end.min((number + 1) * BLOCK);
        let fetched = self.ahead.pop_front();
        self.blocks_read += 1;
        self.fetch_after(number);
        let origin = block_span(number as u32, self.object.size()).start;
        let entry = fetched.map(Pending::wait).transpose()?;
        match entry.and_then(|entry| entry.read(wanted.start - origin..wanted.end - origin)) {
            Some(bytes) => Ok(bytes),
            None => {
                let object = self.object.clone();
                Pending::start(async move { object.read(wanted).await }).wait()
            }
        }
    }

    /// Fetches ahead in proportion to what has been read, so that a short read wastes little.
    fn fetch_after(&mut self, number: u64) {
        let most = (self.object.cache.limit() / CACHE_PER_BLOCK_AHEAD).clamp(1, MOST_AHEAD);
        let end = self.rest.end.div_ceil(BLOCK).min(number + 1 + most.min(self.blocks_read / 2));
        for number in number + 1 + self.ahead.len() as u64..end {
            let (object, budget) = (self.object.clone(), self.budget.clone());
            self.ahead.push_back(Pending::start(async move {
                let _slot = budget.slot().await;
                Ok(object.block(number as u32).await?.0)
            }));
        }
    }
}
