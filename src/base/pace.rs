//! How many downloads and decoders one source keeps going. Many hide a far server's latency; from
//! a near one they would only take turns on the processor, each with its megabytes of memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::task::{BULK_REQUESTS, cores};

/// A smaller download takes too little memory to limit, and says nothing of the bandwidth.
pub const LARGE: u64 = 256 << 10;
/// The quickest of this many downloads is one that queued behind nothing on this machine.
const SAMPLES: usize = 256;
/// On a busy machine a download from next door takes this long, and more at once would not help.
const NEAR: Duration = Duration::from_millis(8);
/// When nothing has left a gate for this long, those inside have stalled, and others may pass.
const STALL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pace {
    times: Mutex<Times>,
    downloads: Arc<Gate>,
    decoders: Arc<Gate>,
}

#[derive(Default)]
struct Times {
    /// The latest large downloads.
    large: VecDeque<Duration>,
    /// The quickest small request, which stands in until there is a large one.
    small: Option<Duration>,
}

impl Pace {
    /// For a source that has no server to wait for.
    pub fn immediate() -> Self {
        let pace = Self::default();
        pace.note(0, Duration::ZERO);
        pace
    }

    /// Notes how long a request for `bytes` took.
    pub fn note(&self, bytes: u64, took: Duration) {
        let mut times = self.times.lock();
        if bytes < LARGE {
            times.small = times.small.into_iter().chain([took]).min();
        } else {
            times.large.truncate(SAMPLES - 1);
            times.large.push_front(took);
        }
        // So many must be waiting on the server for a mebibyte to arrive each millisecond.
        let quickest = times.large.iter().min().or(times.small.as_ref());
        let on_the_way =
            quickest.filter(|&&took| took > NEAR).map_or(0, |took| took.as_millis() as usize);
        self.downloads.state.lock().width = on_the_way + 2 * cores();
        self.decoders.state.lock().width = on_the_way + cores() + 1;
    }

    /// To be held while a large piece is downloaded and stored.
    pub async fn download(&self) -> Turn {
        self.downloads.enter().await
    }

    /// To be held while a decoder runs.
    pub async fn decode(&self) -> Turn {
        self.decoders.enter().await
    }
}

/// A semaphore whose width changes, and which gives way when its holders stall.
struct Gate {
    state: Mutex<State>,
}

struct State {
    width: usize,
    waiting: VecDeque<oneshot::Sender<Turn>>,
    turns: usize,
    /// The turns that wait for nothing but this machine, which letting more in cannot help.
    arrived: usize,
    moved_at: Instant,
}

pub struct Turn {
    gate: Arc<Gate>,
    has_arrived: bool,
}

impl Default for Gate {
    fn default() -> Self {
        let (waiting, moved_at) = (VecDeque::new(), Instant::now());
        let state = State { width: BULK_REQUESTS, waiting, turns: 0, arrived: 0, moved_at };
        Self { state: Mutex::new(state) }
    }
}

impl State {
    /// Takes the first who waits, if there is a turn for it.
    fn admit(&mut self) -> Option<oneshot::Sender<Turn>> {
        while self.waiting.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
        if self.turns < self.width {
            self.moved_at = Instant::now();
        } else if self.arrived > 0 || self.moved_at.elapsed() < STALL {
            return None;
        }
        self.waiting.pop_front().inspect(|_| self.turns += 1)
    }
}

impl Gate {
    async fn enter(self: &Arc<Self>) -> Turn {
        let (waiter, mut turn) = oneshot::channel();
        self.state.lock().waiting.push_back(waiter);
        loop {
            self.hand_out();
            if let Ok(turn) = tokio::time::timeout(STALL / 4, &mut turn).await {
                return turn.expect("a waiter leaves the queue only for a turn");
            }
        }
    }

    fn hand_out(self: &Arc<Self>) {
        for waiter in std::iter::from_fn(|| self.state.lock().admit()) {
            waiter.send(Turn { gate: self.clone(), has_arrived: false }).ok();
        }
    }
}

impl Turn {
    /// Says that the download is over, and only storing it is left.
    pub fn arrive(mut self) -> Self {
        self.gate.state.lock().arrived += usize::from(!self.has_arrived);
        self.has_arrived = true;
        self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        {
            let mut state = self.gate.state.lock();
            state.turns -= 1;
            state.arrived -= usize::from(self.has_arrived);
            state.moved_at = Instant::now();
        }
        self.gate.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn all_that_may_go(pace: &Pace) -> Vec<Turn> {
        std::iter::from_fn(|| pace.download().now_or_never()).collect()
    }

    #[tokio::test]
    async fn a_far_server_gets_more_downloads_at_once_than_a_near_one() {
        let (near, far) = (Pace::default(), Pace::default());
        // One slow answer from a near server is this machine's doing.
        [0, 90].into_iter().for_each(|ms| near.note(LARGE, Duration::from_millis(ms)));
        // A server may answer at once and still send slowly.
        far.note(0, Duration::ZERO);
        far.note(LARGE, Duration::from_millis(30));
        assert_eq!(all_that_may_go(&near).len(), 2 * cores());
        assert_eq!(all_that_may_go(&far).len(), 2 * cores() + 30);
    }

    #[tokio::test]
    async fn stalled_downloads_are_passed_and_a_slow_disk_is_waited_for() {
        let pace = Pace::immediate();
        let mut stalled = all_that_may_go(&pace);
        let _passing = pace.download().await;
        let _storing = stalled.remove(0).arrive();
        assert!(pace.download().now_or_never().is_none());
    }
}
