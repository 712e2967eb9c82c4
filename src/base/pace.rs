//! How many downloads and decoders one source keeps going. Many hide a far server's latency; from
//! a near one they would only take turns on the processor, each with its megabytes of memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Result;
use super::gate::{Gate, Request, Requests, Turn};
use super::task::cores;

/// A smaller download takes too little memory to limit, and says nothing of the bandwidth.
pub const LARGE: u64 = 256 << 10;
/// The quickest of this many downloads is one that queued behind nothing on this machine.
const SAMPLES: usize = 256;
/// On a busy machine a download from next door takes this long, and more at once would not help.
const NEAR: Duration = Duration::from_millis(8);
/// The least that a core takes to decode a mebibyte, in milliseconds.
const DECODING: usize = 8;

pub struct Pace {
    times: Mutex<Times>,
    requests: Arc<Requests>,
    downloads: Arc<Gate>,
    decoders: Arc<Gate>,
}

impl Default for Pace {
    fn default() -> Self {
        let requests = Arc::<Requests>::default();
        let (downloads, decoders) = (Gate::new(requests.clone()), Gate::new(requests.clone()));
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
    pub fn request(&self) -> Request<'_> {
        self.requests.begin()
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
        self.downloads.set_width(on_the_way + 2 * cores());
        // Decoders of large pieces take much memory, and need only keep the cores busy.
        let needed =
            if times.large.is_empty() { on_the_way } else { on_the_way * cores() / DECODING };
        self.decoders.set_width(on_the_way.min(needed) + cores() + 1);
    }

    /// To be held while a large piece is downloaded and stored. `probe` is as for [`Gate::enter`].
    pub async fn download(&self, probe: impl Future<Output = Result<()>>) -> Result<Turn> {
        self.downloads.enter(probe).await
    }

    /// To be held while a decoder runs.
    pub async fn decode(&self, probe: impl Future<Output = Result<()>>) -> Result<Turn> {
        self.decoders.enter(probe).await
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;

    use super::*;

    /// How many downloads and decoders may run at once.
    fn widths(pace: &Pace) -> [usize; 2] {
        [&pace.downloads, &pace.decoders].map(|gate| {
            std::iter::from_fn(|| gate.enter(pending()).now_or_never()).collect::<Vec<_>>().len()
        })
    }

    #[tokio::test]
    async fn a_far_server_gets_more_at_once_than_a_near_one() {
        let (near, far) = (Pace::default(), Pace::default());
        // One slow answer from a near server is this machine's doing.
        [0, 90].into_iter().for_each(|ms| near.note(LARGE, Duration::from_millis(ms)));
        // A server may answer at once and still send slowly.
        far.note(0, Duration::ZERO);
        far.note(LARGE, Duration::from_millis(32));
        assert_eq!(widths(&near), [2 * cores(), cores() + 1]);
        assert_eq!(widths(&far), [2 * cores() + 32, cores() + 1 + (4 * cores()).min(32)]);
    }
}
