//! The published list of a directory's files, for servers that cannot list one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::locate::stat_all;
use super::{Location, Object, Source};
use crate::base::{Error, Result};

/// The folder, beside the data, that holds the manifest and the index. It begins with `_` so that
/// it is no shard, and not with `.`, which `cp *` skips and web servers hide.
pub const FOLDER: &str = "_recordfs/";

const NAME: &str = "manifest.json";
const VERSION: u32 = 1;

/// Where a source's manifest and index are published.
#[derive(Clone)]
pub struct Shelf {
    pub source: Arc<dyn Source>,
    /// Empty, or a folder with its final `/`.
    pub folder: String,
}

impl Shelf {
    pub fn beside(source: &Arc<dyn Source>) -> Self {
        Self { source: source.clone(), folder: FOLDER.to_owned() }
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    recordfs_manifest: u32,
    pub files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub bytes: u64,
}

/// What a source holds.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// Each object with the path that it has in the dataset, which is its key unless a manifest
    /// says otherwise.
    pub files: Vec<(String, Object)>,
    /// What the publisher says of the dataset, for `info.json`.
    pub about: serde_json::Map<String, serde_json::Value>,
}

impl Manifest {
    pub fn new(files: impl IntoIterator<Item = (String, u64)>) -> Self {
        let files = files.into_iter().map(|(path, bytes)| File { path, bytes }).collect();
        Self { recordfs_manifest: VERSION, files }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(bytes).map_err(|error| {
            Error::failed(format!("not a manifest ({error}); publish it again or remove it"))
        })?;
        if manifest.recordfs_manifest != VERSION {
            return Err(Error::failed("written by a newer recordfs; upgrade this one"));
        }
        let leaves = |path: &str| path.split('/').any(|part| matches!(part, "" | "." | ".."));
        match manifest.files.iter().find(|file| leaves(&file.path)) {
            Some(file) => Err(Error::failed(format!("{:?} is not below the source", file.path))),
            None => Ok(manifest),
        }
    }

    pub async fn read(shelf: &Shelf) -> Result<Option<Self>> {
        let key = shelf.key(NAME);
        let bytes = shelf.source.read_published(&key).await?;
        // Some servers answer every unknown path with a page.
        let bytes = bytes.filter(|bytes| !bytes.trim_ascii_start().starts_with(b"<"));
        bytes
            .map(|bytes| Self::parse(&bytes).map_err(|error| error.at(shelf.source.url(&key))))
            .transpose()
    }

    /// Publishes this as the plain listing that goes with an index.
    pub async fn publish(&self, shelf: &Shelf) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(Error::failed)?;
        shelf.source.put(&shelf.key(NAME), json.into()).await
    }
}

/// Lists a location, from the manifest on `shelf` where that is the better account.
pub async fn list(location: &Location, shelf: &Shelf) -> Result<Listing> {
    let use_manifest = location.is_directory() && location.source.prefers_manifest();
    let manifest = if use_manifest { Manifest::read(shelf).await? } else { None };
    let objects = match manifest {
        Some(manifest) => {
            let keys = manifest.files.into_iter().map(|file| file.path).collect();
            stat_all(&*location.source, keys).await?
        }
        None => location.list().await?,
    };
    let files = objects.into_iter().map(|object| (object.key.clone(), object)).collect();
    Ok(Listing { files, about: serde_json::Map::new() })
}
