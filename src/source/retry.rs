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

use super::{Body, Object, Source};
use crate::base::{Error, Kind, Result, stats};

/// A connection silent for this long is taken for dead, and another is tried.
const STALL: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Short enough that a job goes on soon after an outage ends.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Retrying {
    inner: Arc<dyn Source>,
    timeout: Duration,
    has_answered: Arc<AtomicBool>,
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

impl Retrying {
    pub fn new(inner: Arc<dyn Source>, timeout: Duration) -> Self {
        Self { inner, timeout, has_answered: Arc::default() }
    }

    /// Waits for one step of one try.
    async fn step<T>(
        &self,
        key: &str,
        tries: &Tries,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let left = self.timeout.saturating_sub(tries.since.elapsed());
        timeout(left.clamp(FIRST_PAUSE, STALL), step).await.unwrap_or_else(|_| {
            Err(Error::new(Kind::Unreachable, "the server does not answer").at(self.url(key)))
        })
    }

    /// Pauses before the next try, or returns the error if there is to be none.
    async fn pause(&self, tries: &mut Tries, error: Error) -> Result<()> {
        let (asked, patience) = match error.kind() {
            Kind::Transient(asked) => (asked, self.timeout),
            Kind::Unreachable if self.has_answered.load(Relaxed) => (None, self.timeout),
            Kind::Unreachable => (None, self.timeout.min(FIRST_CONTACT)),
            _ => return Err(error),
        };
        let left = patience.saturating_sub(tries.since.elapsed());
        let jittered = tries.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let pause = asked.map_or(jittered.min(left), |asked| asked.max(jittered));
        if left.is_zero() || pause > left {
            let advice = if patience == self.timeout { ", or raise --timeout" } else { "" };
            let tried = tries.since.elapsed().as_secs_f64();
            let message = format!("{error}; gave up after {tried:.0}s: check the server{advice}");
            return Err(Error::new(error.kind(), message));
        }
        log::info!("{error}; trying again");
        stats::RETRIES.add(1);
        tries.pause = (tries.pause * 2).min(LONGEST_PAUSE);
        sleep(pause).await;
        Ok(())
    }

    async fn repeat<T, F>(&self, mut attempt: impl FnMut(Tries) -> F) -> Result<T>
    where
        F: Future<Output = (Tries, Result<T>)>,
    {
        let mut tries = Tries::new();
        loop {
            stats::REQUESTS.add(1);
            let result;
            (tries, result) = attempt(tries).await;
            match result {
                Ok(value) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(value);
                }
                Err(error) => self.pause(&mut tries, error).await?,
            }
        }
    }
}

/// A ranged read that outlives its connections.
struct Resuming {
    source: Retrying,
    object: Object,
    left: Range<u64>,
    body: Option<Body>,
}

impl Resuming {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let (source, key) = (&self.source, &self.object.key);
        let mut tries = Tries::new();
        while !self.left.is_empty() {
            let piece = source.step(key, &tries, async {
                let mut body = match self.body.take() {
                    Some(body) => body,
                    None => {
                        stats::REQUESTS.add(1);
                        source.inner.read(&self.object, self.left.clone()).await?
                    }
                };
                let cut = || Err(Error::transient("the answer was cut short").at(source.url(key)));
                Ok((body.next().await.unwrap_or_else(cut)?, body))
            });
            match piece.await {
                Ok((mut piece, body)) => {
                    stats::BYTES_FETCHED.add(piece.len() as u64);
                    piece.truncate((self.left.end - self.left.start) as usize);
                    self.left.start += piece.len() as u64;
                    self.body = Some(body);
                    return Ok(Some(piece));
                }
                Err(error) => source.pause(&mut tries, error).await?,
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
        self.repeat(|tries| async { (tries, self.inner.list().await) }).await
    }

    async fn stat(&self, key: &str) -> Result<Object> {
        self.repeat(|tries| async move {
            let result = self.step(key, &tries, self.inner.stat(key)).await;
            (tries, result)
        })
        .await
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
        self.repeat(|tries| async { (tries, self.inner.put(key, bytes.clone()).await) }).await
    }

    fn prefers_manifest(&self) -> bool {
        self.inner.prefers_manifest()
    }
}
