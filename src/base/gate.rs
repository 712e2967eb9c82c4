//! A semaphore for work that waits on a server. Its width changes, and it gives way when its
//! holders stall, but only to work that would not stall too: when the server came back, all of
//! that would take its memory at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Result;
use super::task::BULK_REQUESTS;

/// When no one has left for this long, and a request has gone unanswered as long, the holders have
/// stalled. They then no longer count.
const STALL: Duration = Duration::from_millis(500);
/// How often those who wait look for a stall, and how long those who passed one have to move.
const LOOK: Duration = Duration::from_millis(125);
/// With no such request they wait for a disk, and more of them would only take memory. But it may
/// be a network's, which others do not need.
const DISK_STALL: Duration = Duration::from_secs(5);

/// When each unanswered request to a server was made.
#[derive(Default)]
pub struct Requests(Mutex<Vec<Instant>>);

/// Held until a request is answered in full.
pub struct Request<'a>(&'a Requests, Instant);

impl Requests {
    pub fn begin(&self) -> Request<'_> {
        let now = Instant::now();
        self.0.lock().push(now);
        Request(self, now)
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        let mut all = self.0.0.lock();
        if let Some(at) = all.iter().position(|&began| began == self.1) {
            all.swap_remove(at);
        }
    }
}

type Waiter = oneshot::Sender<Turn>;
type Place = oneshot::Receiver<Turn>;

pub struct Gate {
    state: Mutex<State>,
    requests: Arc<Requests>,
}

struct State {
    width: usize,
    /// The width until a turn ends. It doubles each time that all who passed a stall stall too.
    passing: usize,
    waiting: VecDeque<Waiter>,
    /// The turns that count, which are those given out since `passed_at`.
    turns: usize,
    /// When a stall was last passed.
    passed_at: Option<Instant>,
    /// When a turn last ended, a stall was passed, or someone found the gate open.
    moved_at: Instant,
}

/// With the gate's `passed_at` when it was given out.
pub struct Turn(Arc<Gate>, Option<Instant>);

impl Gate {
    pub fn new(requests: Arc<Requests>) -> Arc<Self> {
        let (waiting, now) = (VecDeque::new(), Instant::now());
        let state = State {
            width: BULK_REQUESTS,
            passing: 0,
            waiting,
            turns: 0,
            passed_at: None,
            moved_at: now,
        };
        Arc::new(Self { state: Mutex::new(state), requests })
    }

    pub fn set_width(&self, width: usize) {
        self.state.lock().width = width;
    }

    /// Waits for a turn. In a stall, `probe` is run to show that the caller's work would not stall
    /// too; it should cost next to nothing.
    pub async fn enter(self: &Arc<Self>, probe: impl Future<Output = Result<()>>) -> Result<Turn> {
        let mut place = self.queue(VecDeque::push_back);
        loop {
            match look(&mut place).await {
                Some(turn) => return Ok(turn),
                None if self.has_stalled(&self.state.lock()) => break,
                None => self.hand_out(),
            }
        }
        drop(place);
        probe.await?;
        // If the whole server is back, the holders now have a look's time to show it.
        let mut place = self.queue(VecDeque::push_front);
        loop {
            match look(&mut place).await {
                Some(turn) => return Ok(turn),
                None => self.pass_if_stalled(),
            }
        }
    }

    fn queue(self: &Arc<Self>, push: fn(&mut VecDeque<Waiter>, Waiter)) -> Place {
        let (waiter, place) = oneshot::channel();
        let mut state = self.state.lock();
        if state.turns < state.width {
            state.moved_at = Instant::now();
        }
        push(&mut state.waiting, waiter);
        drop(state);
        self.hand_out();
        place
    }

    fn has_stalled(&self, state: &State) -> bool {
        let is_unproven = Some(state.moved_at) == state.passed_at;
        let (still, patience) = (state.moved_at.elapsed(), if is_unproven { LOOK } else { STALL });
        let is_overdue =
            |&began: &Instant| Some(began) >= state.passed_at && began.elapsed() >= patience;
        still >= DISK_STALL || (still >= patience && self.requests.0.lock().iter().any(is_overdue))
    }

    fn pass_if_stalled(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if self.has_stalled(&state) {
            let now = Instant::now();
            state.passing = (2 * state.passing).min(BULK_REQUESTS).max(state.width);
            (state.turns, state.passed_at, state.moved_at) = (0, Some(now), now);
        }
        drop(state);
        self.hand_out();
    }

    fn hand_out(self: &Arc<Self>) {
        let admit = || {
            let mut state = self.state.lock();
            while state.waiting.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
            let is_open = state.turns < state.width.max(state.passing);
            let waiter = is_open.then(|| state.waiting.pop_front())??;
            state.turns += 1;
            Some((waiter, Turn(self.clone(), state.passed_at)))
        };
        for (waiter, turn) in std::iter::from_fn(admit) {
            waiter.send(turn).ok();
        }
    }
}

async fn look(place: &mut Place) -> Option<Turn> {
    let turn = tokio::time::timeout(LOOK, place).await.ok()?;
    Some(turn.expect("a waiter leaves the queue only for a turn"))
}

impl Drop for Turn {
    fn drop(&mut self) {
        {
            let mut state = self.0.state.lock();
            state.turns -= usize::from(state.passed_at == self.1);
            (state.passing, state.moved_at) = (0, Instant::now());
        }
        self.0.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;
    use futures::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::base::Error;

    /// A gate of width two, and both its turns.
    async fn full() -> (Arc<Gate>, Vec<Result<Turn>>) {
        let gate = Gate::new(Arc::default());
        gate.set_width(2);
        let turns = join_all([gate.enter(pending()), gate.enter(pending())]).await;
        (gate, turns)
    }

    /// How many of ten who are sure of their own way are inside after `time`.
    async fn passing(gate: &Arc<Gate>, time: Duration) -> usize {
        let tries = (0..10).map(|_| timeout(time, gate.enter(ready(Ok(())))));
        join_all(tries).await.iter().flatten().count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_request_is_passed_once_and_a_slow_disk_is_waited_for() {
        let (gate, _turns) = full().await;
        assert_eq!(passing(&gate, DISK_STALL / 2).await, 0);
        let _unanswered = gate.requests.begin();
        assert_eq!(passing(&gate, DISK_STALL / 2 - LOOK).await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn one_who_is_behind_many_that_stall_in_spite_of_their_probes_soon_gets_in() {
        let (gate, _turns) = full().await;
        let _unanswered = gate.requests.begin();
        let stall = |_| async {
            let turn = timeout(4 * STALL, gate.enter(ready(Ok(())))).await;
            turn.map(|turn| (turn, gate.requests.begin()))
        };
        assert!(join_all((0..BULK_REQUESTS).map(stall)).await.iter().all(Result::is_ok));
    }

    #[tokio::test(start_paused = true)]
    async fn a_disk_that_never_answers_is_passed_too() {
        let (gate, _turns) = full().await;
        assert_eq!(passing(&gate, DISK_STALL * 3 / 2).await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_stall_of_the_whole_server_no_more_are_inside_than_before() {
        let (gate, turns) = full().await;
        let (unanswered, outage) = (gate.requests.begin(), 6 * STALL);
        let tries = (0..10).map(|_| {
            let probe = async move { sleep(outage).map(Ok).await };
            timeout(outage + 3 * STALL, gate.enter(probe))
        });
        let comeback = async {
            sleep(outage + STALL + LOOK / 2).await;
            drop((unanswered, turns));
        };
        let (entered, ()) = tokio::join!(join_all(tries), comeback);
        assert_eq!(entered.iter().flatten().count(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn one_whose_probe_fails_does_not_wait_for_a_second_timeout() {
        let (gate, _turns) = full().await;
        let _unanswered = gate.requests.begin();
        let entered = gate.enter(ready(Err(Error::failed("no answer")))).await;
        assert_eq!(entered.err().unwrap().to_string(), "no answer");
    }
}
