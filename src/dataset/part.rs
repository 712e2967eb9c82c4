//! One of a dataset's sources: finding it, listing it and choosing its shards.

use std::sync::Arc;

use super::Options;
use super::listing::InfoShard;
use crate::base::Result;
use crate::cache::{Cache, archive};
use crate::format::{self, Reading, Selected};
use crate::source::manifest::{self, Listing, Shelf};
use crate::source::{Location, Object};

/// One source, listed.
pub struct Part {
    pub location: Location,
    pub shelf: Shelf,
    pub listing: Listing,
}

impl Part {
    pub async fn list(
        text: &str,
        index: Option<&Shelf>,
        options: &Options,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let (text, inside) = archive::split(text);
        let location = Location::open(text, &options.source).await?;
        let shelf = index.cloned().unwrap_or_else(|| Shelf::beside(&location.source));
        let listing = manifest::list(&location, &shelf).await?;
        let (location, mut listing) =
            archive::look_inside(location, listing, inside, cache).await?;
        listing.files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { location, shelf, listing })
    }

    /// Takes a saved listing on trust. A shard that has changed since fails when it is read.
    pub async fn restore(
        text: &str,
        saved: Vec<&InfoShard<'_>>,
        options: &Options,
        _cache: &Arc<Cache>,
    ) -> Result<Self> {
        let location = Location::open(text, &options.source).await?;
        let files = saved.into_iter().map(|shard| {
            let key = shard.key.as_ref().unwrap_or(&shard.path).to_string();
            (
                shard.path.to_string(),
                Object { key, size: shard.bytes, version: shard.version.to_string() },
            )
        });
        let listing = Listing { files: files.collect(), about: Default::default() };
        Ok(Self { shelf: Shelf::beside(&location.source), location, listing })
    }

    pub fn select(&self, options: &Options) -> Result<Vec<Selected>> {
        let reading = &options.reading;
        let files: Vec<_> =
            self.listing.files.iter().map(|(path, object)| (&**path, object.size)).collect();
        if options.manifest.is_some() {
            let everything = Reading { include: vec!["**".to_owned()], ..reading.clone() };
            return format::select(&self.location.url(), &files, false, &everything);
        }
        format::select(&self.location.url(), &files, self.location.is_directory(), reading)
    }
}
