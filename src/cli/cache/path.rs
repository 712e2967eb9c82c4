//! `recordfs cache path`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Pinning, print_path};
use crate::base::task::blocking;
use crate::base::{Context, Error, Result};
use crate::cache::{Cache, CachedObject, Unit, Whole, archive, offline, path_below};
use crate::cli::progress;
use crate::source::{self, Location, manifest};

/// Print a local path that has a URL's bytes, downloading them if need be
#[derive(clap::Args)]
pub struct PathOf {
    /// A file: a URL or a local path; ARCHIVE!PATH is a path inside a tar or zip
    url: String,

    /// Unpack a tar or zip, once, and print the folder
    #[arg(long)]
    extract: bool,

    /// Unpack it again
    #[arg(long)]
    force_extract: bool,

    #[command(flatten)]
    pinning: Pinning,

    #[command(flatten)]
    source: source::Options,
}

impl PathOf {
    /// The current version of one file, or the newest in the cache if its source is out of reach.
    async fn find(&self, text: &str, cache: &Arc<Cache>) -> Result<Arc<CachedObject>> {
        let list = async |location: Location| {
            if location.file().is_none() {
                let advice = "not one file; name a file, or mount it and read files/";
                return Err(Error::invalid(advice).at(location.url()));
            }
            let listing =
                manifest::list(&location, &manifest::Shelf::beside(&location.source)).await?;
            Ok((location, listing))
        };
        let (location, mut listing) = offline::open(text, "all", &self.source, cache, list).await?;
        let (_, object) =
            listing.files.pop().ok_or_else(|| Error::not_found("not found").at(location.url()))?;
        Ok(CachedObject::new(location.source, object, cache.clone()))
    }

    async fn download(object: &Arc<CachedObject>) -> Result<Whole> {
        let done = Arc::new(AtomicU64::new(0));
        let fetch = Whole::fetch(object, done.clone());
        progress::show("downloading", object.size(), || done.load(Relaxed), fetch).await
    }

    async fn extract(&self, object: Arc<CachedObject>) -> Result<Unit> {
        if let Some(unit) = Unit::extraction(&object).filter(|_| !self.force_extract) {
            return Ok(unit);
        }
        let whole = if object.is_local() { None } else { Some(Self::download(&object).await?) };
        let local = match &whole {
            Some(whole) => self.find(&whole.path.to_string_lossy(), &object.cache).await?,
            None => object.clone(),
        };
        let again = self.force_extract;
        blocking(move || Unit::extract(&object, local, again)).await
    }

    pub async fn run(self, cache: Arc<Cache>) -> Result<()> {
        let (text, inside) = archive::split(&self.url);
        archive::refuse_late_query(text, inside)?;
        let extracts = self.extract || self.force_extract || inside.is_some();
        if !extracts && source::is_local(text) {
            let path = PathBuf::from(&*source::local_path(text));
            return path.metadata().at(text).and_then(|_| print_path(&path));
        }
        let object = self.find(text, &cache).await?;
        let (unit, path): (Unit, PathBuf) = if extracts {
            let unit = self.extract(object.clone()).await?;
            let member = path_below(Path::new(inside.unwrap_or_default().trim_start_matches('/')))?;
            let path: PathBuf = unit.content().components().chain(member.components()).collect();
            if !path.exists() {
                return Err(Error::not_found(format!(
                    "{}: has no {member:?}; --extract prints its folder",
                    object.url()
                )));
            }
            (unit, path)
        } else {
            let whole = Self::download(&object).await?;
            (whole.unit, whole.path)
        };
        unit.promise(self.pinning.wish())?;
        print_path(&path)
    }
}
