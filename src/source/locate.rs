//! From a SOURCE, as the user wrote it, to a directory and a choice of its objects.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::http::Http;
use super::local::Local;
use super::retry::Retrying;
use super::{Object, Options, Source};
use crate::base::{Context, Error, Result};

/// Sizes are asked one request an object, so many go at once.
const STATS_AT_ONCE: usize = 64;

pub struct Location {
    pub source: Arc<dyn Source>,
    selection: Selection,
}

enum Selection {
    All,
    File(String),
}

impl Location {
    pub async fn open(text: &str, options: &Options) -> Result<Self> {
        let retry = super::Retry::new(&redact(text), options.timeout);
        let (source, file): (Arc<dyn Source>, _) = match scheme(text) {
            Some("http" | "https") => {
                let (http, file) = Http::open(text, options)?;
                (Retrying::wrap(Arc::new(http), retry), file)
            }
            #[cfg(feature = "cloud")]
            Some("s3" | "gs" | "az") => {
                let (bucket, path) = super::cloud::Bucket::open(text, options, &retry).await?;
                let (folder, file) = match path.is_empty() || path.ends_with('/') {
                    true => (path.to_owned(), None),
                    false if bucket.stat(path).await.is_err() => (format!("{path}/"), None),
                    false => {
                        let (folder, file) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
                        (folder.to_owned(), Some(file.to_owned()))
                    }
                };
                (Retrying::wrap(Arc::new(bucket.below(&folder)), retry), file)
            }
            None | Some("file") => {
                let path = local_path(text);
                if path.metadata().at(text)?.is_dir() {
                    (Arc::new(Local::new(path)?), None)
                } else {
                    let parent = path.parent().filter(|parent| *parent != Path::new(""));
                    let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
                    (Arc::new(Local::new(parent.unwrap_or(Path::new(".")))?), name)
                }
            }
            #[cfg(feature = "yandex")]
            Some("yc") => {
                let dataset = super::yandex::open(text, options).await?;
                (Retrying::wrap(dataset, retry), None)
            }
            Some(other) => {
                return Err(Error::invalid(format!(
                    "{other}:// is not a kind of source; use a local path or http(s)://"
                )));
            }
        };
        Ok(Self { source, selection: file.map_or(Selection::All, Selection::File) })
    }

    /// The whole of a source.
    pub fn directory(source: Arc<dyn Source>) -> Self {
        Self { source, selection: Selection::All }
    }

    /// What the user named, with no secret in it.
    pub fn url(&self) -> String {
        match &self.selection {
            Selection::All => self.source.url(""),
            Selection::File(key) => self.source.url(key),
        }
    }

    /// Whether the user named the directory itself. Files that are named one by one or by a
    /// pattern are shards even if their names begin with `.` or `_`.
    pub fn is_directory(&self) -> bool {
        matches!(self.selection, Selection::All)
    }

    /// The key of the one file that the user named.
    pub fn file(&self) -> Option<&str> {
        match &self.selection {
            Selection::File(key) => Some(key),
            Selection::All => None,
        }
    }

    pub async fn list(&self) -> Result<Vec<Object>> {
        match &self.selection {
            Selection::All => self.source.list().await,
            Selection::File(key) => Ok(vec![self.source.stat(key).await?]),
        }
    }
}

/// The current version of each of `keys`.
pub async fn stat_all(source: &dyn Source, keys: Vec<String>) -> Result<Vec<Object>> {
    futures::stream::iter(keys)
        .map(|key| async move { source.stat(&key).await })
        .buffer_unordered(STATS_AT_ONCE)
        .try_collect()
        .await
}

/// A directory that need not exist yet, such as the one that `--index` names.
pub async fn open_directory(text: &str, options: &Options) -> Result<Arc<dyn Source>> {
    match scheme(text) {
        None | Some("file") => Ok(Arc::new(Local::new(local_path(text))?)),
        _ => Ok(Location::open(&format!("{}/", text.trim_end_matches('/')), options).await?.source),
    }
}

fn local_path(text: &str) -> &Path {
    Path::new(text.strip_prefix("file://").unwrap_or(text))
}

fn scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once("://")?;
    scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+').then_some(scheme)
}

/// A SOURCE without the parts of a URL that may be secret: its login and its query.
pub fn redact(text: &str) -> String {
    let Some(scheme) = scheme(text).filter(|scheme| scheme.contains("http")) else {
        return text.to_owned();
    };
    let rest = text[scheme.len() + 3..].split(['?', '#']).next().unwrap_or_default();
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}
