//! How far a long command has come, for whoever draws it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;

/// What is being done, and to how many bytes.
pub type Stage = (&'static str, u64);

#[derive(Default)]
pub struct Progress {
    stage: watch::Sender<Stage>,
    done: AtomicU64,
}

impl Progress {
    pub fn begin(&self, what: &'static str, bytes: u64) {
        self.done.store(0, Relaxed);
        self.stage.send_replace((what, bytes));
    }

    pub fn add(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    pub fn stages(&self) -> watch::Receiver<Stage> {
        self.stage.subscribe()
    }
}
