//! Fewer blocks at once from a server that is near. Many hide a far server's latency; from a near
//! one they only take turns on the processor, each with its megabyte of memory.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::task::{BULK_REQUESTS, cores};

/// An answer sooner than the first makes the source near, and one later than the second undoes that.
const NEAR: Duration = Duration::from_millis(2);
const FAR: Duration = Duration::from_millis(40);
/// After this a download goes ahead anyway: those before it may have stalled.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

static IS_NEAR: AtomicBool = AtomicBool::new(false);
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((4 * cores()).min(BULK_REQUESTS)));

/// Notes how long a server took to begin an answer.
pub fn note(latency: Duration) {
    if !(NEAR..FAR).contains(&latency) {
        IS_NEAR.store(latency < NEAR, Relaxed);
    }
}

/// To be held while a block is downloaded and stored.
pub async fn turn() -> Option<SemaphorePermit<'static>> {
    IS_NEAR.load(Relaxed).then_some(())?;
    tokio::time::timeout(LONGEST_WAIT, TURNS.acquire()).await.ok()?.ok()
}
