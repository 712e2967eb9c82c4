//! Tasks that end with their owner, turn panics into errors, and share one download budget.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Result};

/// How many bulk downloads the process has in flight. Each is about 1 MiB, so this bounds their
/// memory too; at 50 ms a request it carries 800 MB/s.
pub const BULK_REQUESTS: usize = 40;

static BULK: Semaphore = Semaphore::const_new(BULK_REQUESTS);

pub fn panicked(payload: &(dyn Any + Send)) -> Error {
    let text = (payload.downcast_ref::<String>().map(String::as_str))
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    Error::failed(format!("recordfs panicked ({text}); this is a bug, please report it"))
}

pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|payload| Err(panicked(&*payload)))
}

async fn joined<T>(handle: AbortOnDropHandle<Result<T>>) -> Result<T> {
    handle.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => Err(panicked(&*payload)),
        Err(_) => Err(Error::failed("recordfs is shutting down")),
    })
}

/// Starts `work` now, on any core. Dropping the returned future cancels it.
pub fn spawn<T, F>(work: F) -> impl Future<Output = Result<T>> + Send + Sync + use<T, F>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    joined(AbortOnDropHandle::new(tokio::spawn(work)))
}

/// Runs disk or CPU work off the threads that serve other requests.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(AbortOnDropHandle::new(tokio::task::spawn_blocking(work))).await
}

pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(2, usize::from));
    *CORES
}

/// One job's way into the budget for bulk downloads. Each job also has one slot of its own, so
/// that a stalled server cannot starve the jobs that do not need it.
#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

/// Held for the length of one download.
pub struct Slot {
    _shared: Option<SemaphorePermit<'static>>,
    _own: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }

    pub async fn slot(&self) -> Slot {
        tokio::select! {
            biased;
            own = self.0.clone().acquire_owned() => Slot { _shared: None, _own: own.ok() },
            shared = BULK.acquire() => Slot { _shared: shared.ok(), _own: None },
        }
    }
}
