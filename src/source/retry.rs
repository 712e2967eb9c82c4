//! The one retry layer. It repeats what is transient, resumes a cut body where it stopped, and
//! gives up when nothing has arrived for `--timeout`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::pattern::Scope;
use super::{Body, Object, Source};
use crate::base::pace::Pace;
use crate::base::{Error, Kind, Result, stats};

/// A connection silent for this long is taken for dead, and another is tried.
const STALL: Duration = Duration::from_secs(30);
/// A server that has never taken a connection is more likely a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
/// The least time that a server has for its first proper answer. A user is waiting for the mount.
const FIRST_ANSWER: Duration = Duration::from_secs(5);
/// Beyond that it has this share of `--timeout`, which makes the same 5 s of the default.
const FIRST_ANSWER_SHARE: u32 = 60;
/// Even the last try has this long, so that the error that is reported is the server's own.
const LAST_TRY: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Short enough that a job goes on soon after an outage ends.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The patience that one server gets. Clones share what is known of it.
#[derive(Clone)]
pub struct Retry {
    place: Arc<str>,
    timeout: Duration,
    has_answered: Arc<AtomicBool>,
    pace: Arc<Pace>,
}

/// The tries made since the last progress.
struct Tries {
    since: Instant,
    pause: Duration,
}

impl Tries {
    fn new() -> Self {
        Self { since: Instant::now(), pause: FIRST_PAUSE }
    }
}

/// Waits for one step of one try.
async fn within<T>(
    limit: Duration,
    place: impl FnOnce() -> String,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(limit, step).await.unwrap_or_else(|_| {
        Err(Error::new(Kind::Unreachable, "the server does not answer").at(place()))
    })
}

impl Retry {
    /// `place` names the server when it says nothing, so it holds no secret.
    pub fn new(place: &str, timeout: Duration) -> Self {
        Self { place: place.into(), timeout, has_answered: Arc::default(), pace: Arc::default() }
    }

    /// Runs one request until it succeeds, fails for good, or has failed for `--timeout`. Errors
    /// of kind `Transient` and `Unreachable` are tried again, and so is a try that stalls. Never
    /// call it around another `run`.
    pub async fn run<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.repeat(|tries| self.stall_limit(tries.since), attempt).await
    }

    /// As [`Self::run`], for an upload or another slow request: one try may take all of
    /// `--timeout`.
    pub async fn run_long<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.repeat(|_| self.timeout, attempt).await
    }

    async fn repeat<T, F>(
        &self,
        limit: impl Fn(&Tries) -> Duration,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut tries = Tries::new();
        loop {
            stats::REQUESTS.add(1);
            let asked = Instant::now();
            match within(limit(&tries), || self.place.to_string(), attempt()).await {
                Ok(value) => {
                    self.pace.note(0, asked.elapsed());
                    self.has_answered.store(true, Relaxed);
                    return Ok(value);
                }
                Err(error) => self.pause(&mut tries, error).await?,
            }
        }
    }

    fn patience(&self) -> Duration {
        match self.has_answered.load(Relaxed) {
            true => self.timeout,
            false => (self.timeout / FIRST_ANSWER_SHARE).max(FIRST_ANSWER).min(self.timeout),
        }
    }

    fn stall_limit(&self, since: Instant) -> Duration {
        self.patience()
            .saturating_sub(since.elapsed())
            .clamp(LAST_TRY.min(self.timeout).max(FIRST_PAUSE), STALL)
    }

    /// Pauses before the next try, or returns the error if there is to be none.
    async fn pause(&self, tries: &mut Tries, error: Error) -> Result<()> {
        let (asked, patience) = match error.kind() {
            Kind::Transient(Some(asked)) => {
                self.has_answered.store(true, Relaxed);
                (Some(asked), self.timeout)
            }
            Kind::Unreachable if !self.has_answered.load(Relaxed) => {
                (None, self.timeout.min(FIRST_CONTACT))
            }
            Kind::Transient(None) | Kind::Unreachable => (None, self.patience()),
            _ => {
                self.has_answered.store(true, Relaxed);
                return Err(error);
            }
        };
        let tried = tries.since.elapsed();
        let left = patience.saturating_sub(tried);
        let jittered = tries.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let pause = asked.map_or(jittered.min(left), |asked| asked.max(jittered));
        if left.is_zero() || pause > left {
            let would_help = asked.is_some() || tried >= self.patience();
            let advice = if would_help { ", or raise --timeout" } else { "" };
            let tried = tried.as_secs_f64();
            let message = format!("{error}; gave up after {tried:.0}s: check the server{advice}");
            return Err(Error::new(error.kind(), message));
        }
        log::info!("{error}; trying again");
        stats::RETRIES.add(1);
        tries.pause = (tries.pause * 2).min(LONGEST_PAUSE);
        sleep(pause).await;
        Ok(())
    }
}

/// A remote source whose reads and writes are retried. A listing, and even a `stat`, may be many
/// requests, so the source runs each of those under the same [`Retry`] itself.
#[derive(Clone)]
pub struct Retrying {
    inner: Arc<dyn Source>,
    retry: Retry,
}

impl Retrying {
    pub fn wrap(inner: Arc<dyn Source>, retry: Retry) -> Arc<dyn Source> {
        Arc::new(Self { inner, retry })
    }
}

/// A ranged read that outlives its connections.
struct Resuming {
    source: Retrying,
    object: Object,
    left: Range<u64>,
    /// The answer being read, and whether it has given anything yet.
    body: Option<(Body, bool)>,
}

impl Resuming {
    /// The next piece. It is empty while a server sends what comes before the range.
    async fn piece(&mut self) -> Result<Bytes> {
        let inner = &self.source.inner;
        let (mut body, has_given) = match self.body.take() {
            Some(answer) => answer,
            None => {
                stats::REQUESTS.add(1);
                (inner.read(&self.object, self.left.clone()).await?, false)
            }
        };
        match body.next().await.transpose()? {
            Some(piece) => {
                self.body = Some((body, has_given || !piece.is_empty()));
                Ok(piece)
            }
            // A server may give less of a range than it was asked for.
            None if has_given => Ok(Bytes::new()),
            None => {
                Err(Error::transient("the answer was cut short").at(inner.url(&self.object.key)))
            }
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let (Retrying { inner, retry }, mut tries) = (self.source.clone(), Tries::new());
        let (mut heard, key) = (tries.since, self.object.key.clone());
        while !self.left.is_empty() {
            match within(retry.stall_limit(heard), || inner.url(&key), self.piece()).await {
                Ok(piece) if piece.is_empty() => heard = Instant::now(),
                Ok(mut piece) => {
                    retry.has_answered.store(true, Relaxed);
                    stats::BYTES_FETCHED.add(piece.len() as u64);
                    piece.truncate((self.left.end - self.left.start) as usize);
                    self.left.start += piece.len() as u64;
                    return Ok(Some(piece));
                }
                Err(error) => retry.pause(&mut tries, error).await?,
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Source for Retrying {
    fn url(&self, key: &str) -> String {
        self.inner.url(key)
    }

    async fn list(&self) -> Result<Vec<Object>> {
        self.inner.list().await
    }

    async fn find(&self, scope: &Scope) -> Result<Vec<Object>> {
        self.inner.find(scope).await
    }

    async fn stat(&self, key: &str) -> Result<Object> {
        self.inner.stat(key).await
    }

    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Body> {
        let read =
            Resuming { source: self.clone(), object: object.clone(), left: range, body: None };
        let pieces = futures::stream::try_unfold(read, |mut read| async move {
            Ok(read.next().await?.map(|piece| (piece, read)))
        });
        Ok(pieces.boxed())
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.retry.run_long(|| self.inner.put(key, bytes.clone())).await
    }

    fn serves_ranges(&self, key: &str) -> bool {
        self.inner.serves_ranges(key)
    }

    fn pace(&self) -> &Pace {
        &self.retry.pace
    }

    fn prefers_manifest(&self) -> bool {
        self.inner.prefers_manifest()
    }
}
