//! How many downloads and decoders one source keeps going. Many hide a far server's latency; from
//! a near one they would only take turns on the processor, each with its megabytes of memory.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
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
/// When nothing has left a gate for this long and a request is unanswered, those inside have
/// stalled. Then twice as many may be inside, and twice that after each further look.
const STALL: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(125);
/// With no request unanswered they wait for a disk, and more of them would only take memory. But
/// it may be a network's, which others do not need.
const DISK_STALL: Duration = Duration::from_secs(5);

pub struct Pace {
    times: Mutex<Times>,
    /// Each request holds a clone.
    requests: Arc<()>,
    downloads: Arc<Gate>,
    decoders: Arc<Gate>,
}

impl Default for Pace {
    fn default() -> Self {
        let requests = Arc::default();
        let (downloads, decoders) = (Gate::new(&requests), Gate::new(&requests));
        Self { times: Mutex::default(), requests, downloads, decoders }
    }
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

    /// To be held until a request is answered in full.
    pub fn request(&self) -> impl Send + use<> {
        self.requests.clone()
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
    requests: Weak<()>,
}

struct State {
    width: usize,
    /// How many a stall has let in.
    widened: usize,
    waiting: VecDeque<oneshot::Sender<Turn>>,
    turns: usize,
    moved_at: Instant,
}

pub struct Turn(Arc<Gate>);

impl State {
    /// Takes the first who waits, if there is a turn for it.
    fn admit(&mut self, is_asking: bool) -> Option<oneshot::Sender<Turn>> {
        while self.waiting.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
        let (now, is_wanted) = (Instant::now(), !self.waiting.is_empty());
        if self.turns < self.width {
            (self.widened, self.moved_at) = (0, now);
        } else if self.turns >= self.widened {
            if !is_wanted || now - self.moved_at < if is_asking { STALL } else { DISK_STALL } {
                return None;
            }
            (self.widened, self.moved_at) = (2 * self.turns, now - (STALL - LOOK));
        }
        self.waiting.pop_front().inspect(|_| self.turns += 1)
    }
}

impl Gate {
    fn new(requests: &Arc<()>) -> Arc<Self> {
        let (waiting, moved_at) = (VecDeque::new(), Instant::now());
        let state = State { width: BULK_REQUESTS, widened: 0, waiting, turns: 0, moved_at };
        Arc::new(Self { state: Mutex::new(state), requests: Arc::downgrade(requests) })
    }

    async fn enter(self: &Arc<Self>) -> Turn {
        let (waiter, mut turn) = oneshot::channel();
        self.state.lock().waiting.push_back(waiter);
        loop {
            self.hand_out();
            if let Ok(turn) = tokio::time::timeout(LOOK, &mut turn).await {
                return turn.expect("a waiter leaves the queue only for a turn");
            }
        }
    }

    fn hand_out(self: &Arc<Self>) {
        let is_asking = self.requests.strong_count() > 1;
        for waiter in std::iter::from_fn(|| self.state.lock().admit(is_asking)) {
            waiter.send(Turn(self.clone())).ok();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        {
            let mut state = self.0.state.lock();
            (state.turns, state.moved_at) = (state.turns - 1, Instant::now());
        }
        self.0.hand_out();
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
        let stalled = all_that_may_go(&pace);
        pace.downloads.state.lock().moved_at -= STALL;
        assert!(all_that_may_go(&pace).is_empty());
        let _unanswered = pace.request();
        assert!(all_that_may_go(&pace).len() >= stalled.len());
    }
}
