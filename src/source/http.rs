//! Files and directory pages on a web server.

use std::error::Error as _;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::locate::{redact, stat_all};
use super::{Body, Object, Options, Source, index_page};
use crate::base::{Error, Kind, Result};

const MOST_REDIRECTS: usize = 10;
/// Deeper than any dataset; a server that links a folder to itself goes on for ever.
const DEEPEST_FOLDER: usize = 32;

pub struct Http {
    client: Client,
    /// The directory, with the login and query that the user gave.
    base: Url,
    headers: HeaderMap,
}

impl Http {
    /// The directory that `text` names or lies in, and the file if it names one.
    pub fn open(text: &str, options: &Options) -> Result<(Self, Option<String>)> {
        let mut base = Url::parse(text)
            .map_err(|error| Error::invalid(format!("{}: not a URL: {error}", redact(text))))?;
        let (directory, name) = base.path().rsplit_once('/').unwrap_or_default();
        let file = percent_decode_str(name).decode_utf8_lossy().into_owned();
        base.set_path(&format!("{directory}/"));
        let client = Client::builder()
            .user_agent(concat!("recordfs/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(30));
        // Loading the system's certificates would double the time to the first batch.
        let client = if base.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let client = client.build().map_err(|error| Error::failed(error.without_url()))?;
        let http = Self { client, base, headers: options.header_map()? };
        Ok((http, Some(file).filter(|file| !file.is_empty())))
    }

    fn address(&self, key: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(key.split('/'));
        }
        url
    }

    /// Follows redirects by hand, so that the user's headers stay with the user's host.
    async fn send(&self, method: Method, key: &str, range: Option<Range<u64>>) -> Result<Response> {
        let mut url = self.address(key);
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.client.request(method.clone(), url.clone());
            if url.origin() == self.base.origin() {
                request = request.headers(self.headers.clone());
            }
            if let Some(Range { start, end }) = range {
                request = request.header(header::RANGE, format!("bytes={start}-{}", end - 1));
            }
            let request = request.header(header::ACCEPT_ENCODING, "identity");
            let response = request.send().await.map_err(|error| broken(error).at(self.url(key)))?;
            let target = text(&response, header::LOCATION).and_then(|to| url.join(to).ok());
            match target {
                Some(target) if response.status().is_redirection() => url = target,
                _ if response.status().is_success() => return Ok(response),
                _ => return Err(refused(&response).at(self.url(key))),
            }
        }
        Err(Error::failed("the server redirects in a loop").at(self.url(key)))
    }
}

fn text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name).map(HeaderValue::to_str)?.ok()
}

/// The first byte of a partial answer, and the size of the whole object.
fn content_range(response: &Response) -> Option<(u64, u64)> {
    let (span, size) =
        text(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    Some((span.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// The size and version of the object that an answer is from.
fn identify(response: &Response) -> Option<(u64, String)> {
    let size = match response.status() {
        StatusCode::PARTIAL_CONTENT => content_range(response)?.1,
        _ => text(response, header::CONTENT_LENGTH)?.parse().ok()?,
    };
    let version = match text(response, header::ETAG) {
        Some(tag) => tag.trim_start_matches("W/").trim_matches('"').to_owned(),
        None => format!("{size}-{}", text(response, header::LAST_MODIFIED).unwrap_or_default()),
    };
    Some((size, version))
}

fn broken(error: reqwest::Error) -> Error {
    let kind = if error.is_connect() { Kind::Unreachable } else { Kind::Transient(None) };
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    Error::new(kind, cause.map_or_else(|| error.to_string(), ToString::to_string))
}

fn refused(response: &Response) -> Error {
    let status = response.status();
    let pause = text(response, header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
    let (kind, advice) = match status.as_u16() {
        401 | 403 => (Kind::Denied, "; give a credential with --header"),
        404 | 410 => (Kind::NotFound, "; check the address"),
        408 | 429 | 500 | 502..=504 => (Kind::Transient(pause.map(Duration::from_secs)), ""),
        416 => (Kind::Stale, ""),
        _ => (Kind::Failed, ""),
    };
    Error::new(kind, format!("the server answered {status}{advice}"))
}

#[async_trait]
impl Source for Http {
    fn url(&self, key: &str) -> String {
        redact(self.address(key).as_str())
    }

    async fn list(&self) -> Result<Vec<Object>> {
        let (mut folders, mut keys) = (vec![String::new()], Vec::new());
        while let Some(folder) = folders.pop() {
            if folder.matches('/').count() > DEEPEST_FOLDER {
                return Err(Error::failed("the folders nest without end").at(self.url(&folder)));
            }
            let response = self.send(Method::GET, &folder, None).await?;
            let page = response.url().clone();
            let html =
                response.text().await.map_err(|error| broken(error).at(self.url(&folder)))?;
            for name in index_page::children(&page, &html) {
                let list = if name.ends_with('/') { &mut folders } else { &mut keys };
                list.push(format!("{folder}{name}"));
            }
        }
        stat_all(self, keys).await
    }

    async fn stat(&self, key: &str) -> Result<Object> {
        let response = self.send(Method::HEAD, key, None).await?;
        if response.url().path().ends_with('/') {
            return Err(Error::failed("this is a directory; end its URL with /").at(self.url(key)));
        }
        let (size, version) = identify(&response)
            .ok_or_else(|| Error::failed("the server gives no size").at(self.url(key)))?;
        Ok(Object { key: key.to_owned(), size, version })
    }

    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Body> {
        let url = self.url(&object.key);
        let response = match self.send(Method::GET, &object.key, Some(range.clone())).await {
            Err(error) if matches!(error.kind(), Kind::NotFound | Kind::Stale) => {
                return Err(Error::changed(&url));
            }
            response => response?,
        };
        if identify(&response) != Some((object.size, object.version.clone())) {
            return Err(Error::changed(&url));
        }
        let first = content_range(&response).map_or(0, |(first, _)| first);
        let Some(mut unwanted) = range.start.checked_sub(first) else {
            return Err(Error::transient("the server answered with another range").at(url));
        };
        let pieces = response.bytes_stream().map_err(move |error| broken(error).at(&url));
        let pieces = pieces.map_ok(move |mut piece| {
            let skipped = unwanted.min(piece.len() as u64);
            unwanted -= skipped;
            piece.split_off(skipped as usize)
        });
        Ok(pieces.boxed())
    }

    fn prefers_manifest(&self) -> bool {
        true
    }
}
