//! object_store's requests go through our client. That gives them the same proxies and
//! authorities, and lets us read what its errors leave out: `Retry-After` and the server's code.

use std::fmt;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind};
use object_store::client::{HttpRequest, HttpResponse, HttpService};
use object_store::path::Path;
use regex::{Captures, Regex};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};

use super::aws::Keys;
use crate::base::{Error, Kind, Result};
use crate::source::Options;
use crate::source::client::{self, Clients, causes, element, root_cause};

pub const ODD_KEY: &str =
    "a key with `//`, a `.` or `..` folder or a control character cannot be read; rename it";

/// What S3 and its kin call a credential that was good once.
const EXPIRED: [&str; 5] = [
    "ExpiredToken",
    "TokenRefreshRequired",
    "InvalidToken",
    "InvalidTokenId",
    "InvalidAccessKeyId",
];

/// One object of an S3, Google or Azure listing, and its key.
static LISTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?s)<(?:Contents|Blob)>.*?<(?:Key|Name)(?: [^>]*)?>([^<]*)<.*?</(?:Contents|Blob)>",
    )
    .expect("the pattern is valid")
});

/// What a failure of object_store means. It names no place and holds no secret. A condition that
/// was not met is `Stale`.
pub fn error(error: object_store::Error) -> Error {
    use object_store::Error::{AlreadyExists, NotFound, NotModified, Precondition};
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match (&error, causes(&error).find_map(|cause| cause.downcast_ref::<HttpError>())) {
        (NotFound { .. }, _) => Error::not_found("no such object; check the path"),
        (AlreadyExists { .. }, _) => Error::new(Kind::Stale, "it exists already"),
        (Precondition { .. } | NotModified { .. }, _) => Error::new(Kind::Stale, "it has changed"),
        (_, Some(broken)) => unanswered(broken),
        _ => Error::failed(root_cause(&error)),
    }
}

fn unanswered(error: &HttpError) -> Error {
    let is_connecting = matches!(error.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout);
    client::unanswered(root_cause(error), is_connecting)
}

/// object_store panics on an endpoint that is no URL.
pub fn check_endpoint(endpoint: &str) -> Result<()> {
    let is_http =
        url::Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    match is_http && endpoint.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(()),
        false => Err(Error::invalid("the endpoint must be a URL, such as http://localhost:9000")),
    }
}

/// Takes out of a listing what object_store would fail on, or take for a file: odd keys, and the
/// empty objects that stand for folders.
fn without_odd_keys(xml: &str) -> String {
    let keep = |entry: &Captures| {
        let key = &entry[1];
        let has_control = ["&#x9;", "&#xA;", "&#xD;", "&#9;", "&#10;", "&#13;"];
        let is_plain = Path::parse(key).is_ok_and(|path| path.as_ref() == key);
        if is_plain && !has_control.iter().any(|escape| key.contains(escape)) {
            return entry[0].to_owned();
        }
        let size = element(&entry[0], "Size").or_else(|| element(&entry[0], "Content-Length"));
        if !(key.ends_with('/') && size == Some("0")) {
            log::warn!("left out `{key}`: {ODD_KEY}");
        }
        String::new()
    };
    LISTED.replace_all(xml, keep).into_owned()
}

#[derive(Clone)]
pub struct Transport {
    clients: Arc<Clients>,
    /// How to give this cloud a credential.
    advice: &'static str,
    keys: Option<Arc<Keys>>,
    asks_for_stored_bytes: bool,
}

impl Transport {
    pub fn new(options: &Options, advice: &'static str) -> Self {
        let clients = Arc::new(Clients::new(options));
        Self { clients, advice, keys: None, asks_for_stored_bytes: false }
    }

    /// Loads `keys` again when the server says that they have expired.
    pub fn renewing(self, keys: Option<Arc<Keys>>) -> Self {
        Self { keys, ..self }
    }

    /// Google otherwise inflates an object that is stored as gzip, and ignores the range.
    pub fn asking_for_stored_bytes(self) -> Self {
        Self { asks_for_stored_bytes: true, ..self }
    }

    /// Our own error for a refusal, unless object_store's callers act on its own.
    async fn refusal(
        &self,
        sent: &HeaderMap,
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
    ) -> Option<Error> {
        let in_header = ["x-ms-error-code", "x-minio-error-code"].map(|name| headers.get(name));
        let in_header = in_header.into_iter().flatten().find_map(|code| code.to_str().ok());
        let code = element(body, "Code").or(in_header).unwrap_or_default();
        let said = [code, element(body, "Message").unwrap_or_default().trim_end_matches('.')];
        let said: String =
            said.iter().filter(|s| !s.is_empty()).map(|s| format!(": {s}")).collect();
        let said = format!("the server answered {status}{said}");
        if let Some(keys) = self.keys.as_ref().filter(|_| EXPIRED.contains(&code))
            && keys.renew(sent).await
        {
            return Some(Error::transient(said));
        }
        let (kind, advice) = match (client::kind_of(status, headers), code) {
            _ if client::archived(code).is_some() => return client::archived(code),
            (_, "NoSuchBucket" | "ContainerNotFound") => (Kind::Failed, "check the bucket's name"),
            _ if matches!(status.as_u16(), 304 | 404 | 409 | 412) => return None,
            (_, "RequestTimeTooSkewed") => (Kind::Failed, "set this machine's clock"),
            (_, "RequestTimeout") => (Kind::Transient(None), ""),
            (kind, _) if kind == Kind::Denied || EXPIRED.contains(&code) => {
                (Kind::Denied, self.advice)
            }
            (kind, _) => (kind, ""),
        };
        Some(Error::new(kind, if advice.is_empty() { said } else { format!("{said}; {advice}") }))
    }

    async fn exchange(&self, mut request: HttpRequest) -> Result<HttpResponse> {
        let (uri, is_get) = (request.uri().clone(), request.method() == Method::GET);
        let query = || uri.query().unwrap_or_default().split('&');
        let is_listing = is_get && query().any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        let is_for_token = uri.path().ends_with("/token") && request.method() != Method::HEAD;
        if self.asks_for_stored_bytes && !is_listing && !is_for_token {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let sent = request.headers().clone();
        let client = self.clients.get(uri.scheme_str().unwrap_or_default())?;
        let response = client.call(request).await.map_err(|error| match unanswered(&error) {
            error if is_for_token => Error::new(
                error.kind(),
                format!("no credential was found ({error}); {}", self.advice),
            ),
            error => error,
        })?;
        if response.status().is_success() && !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| unanswered(&error))?;
        let body = String::from_utf8_lossy(&body);
        if !head.status.is_success()
            && let Some(error) = self.refusal(&sent, head.status, &head.headers, &body).await
        {
            return Err(error);
        }
        Ok(HttpResponse::from_parts(head, without_odd_keys(&body).into()))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.exchange(request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
