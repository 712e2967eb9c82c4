//! Fewer downloads at once from a server that is near. Many hide a far server's latency; from a
//! near one they only take turns on the processor, each with its megabyte of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::task::{BULK_REQUESTS, cores};

/// An answer sooner than the first makes a server near, and one later than the second undoes that.
const NEAR: Duration = Duration::from_millis(2);
const FAR: Duration = Duration::from_millis(40);
/// Smaller reads are single records, whose readers are waiting.
const SMALLEST_PACED: u64 = 512 << 10;
/// After this a download goes ahead anyway: those before it may have stalled.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

pub struct Pace {
    is_near: AtomicBool,
    turns: Arc<Semaphore>,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            is_near: AtomicBool::new(false),
            turns: Arc::new(Semaphore::new((4 * cores()).min(BULK_REQUESTS))),
        }
    }

    /// Notes how long a server took to begin an answer.
    pub fn note(&self, latency: Duration) {
        if !(NEAR..FAR).contains(&latency) {
            self.is_near.store(latency < NEAR, Relaxed);
        }
    }

    /// To be held for a download of `len` bytes.
    pub async fn turn(&self, len: u64) -> Option<OwnedSemaphorePermit> {
        if len < SMALLEST_PACED || !self.is_near.load(Relaxed) {
            return None;
        }
        tokio::time::timeout(LONGEST_WAIT, self.turns.clone().acquire_owned()).await.ok()?.ok()
    }
}
