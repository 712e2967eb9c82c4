//! A shard's bytes, for decoders, which block.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::runtime::Handle;

use crate::cache::{BLOCK, CachedObject};

/// Reads an object through the cache. It must be read off the runtime's own threads.
pub struct Input {
    object: Arc<CachedObject>,
    /// The shard's path in the dataset.
    pub path: Arc<str>,
    runtime: Handle,
    offset: u64,
    buffer: Bytes,
}

impl Input {
    pub fn new(object: Arc<CachedObject>, path: Arc<str>) -> Self {
        Self { object, path, runtime: Handle::current(), offset: 0, buffer: Bytes::new() }
    }
}

impl Read for Input {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.buffer =
                self.runtime.block_on(self.object.read(self.offset..self.offset + BLOCK))?;
            self.offset += self.buffer.len() as u64;
        }
        let len = out.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut out[..len]);
        Ok(len)
    }
}
