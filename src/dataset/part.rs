//! One of a dataset's sources: finding it, listing it and choosing its shards.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Options;
use super::listing::InfoShard;
use crate::base::{Context, Error, Kind, Result};
use crate::cache::{Cache, CachedObject, archive, offline};
use crate::format::{self, Reading, Selected};
use crate::source::hub::Address;
use crate::source::hub::card::{self, Card};
use crate::source::manifest::{self, Listing, Shelf};
use crate::source::pattern::Pattern;
use crate::source::{Location, Object, split};

/// A card's settings come first in it, and the largest are a few megabytes.
const LARGEST_CARD: u64 = 16 << 20;

const HUB_DATASET: &str = "hf://datasets/";

/// One source, listed.
pub struct Part {
    pub location: Location,
    pub shelf: Shelf,
    pub listing: Listing,
    /// For a whole Hub dataset. A card that cannot be read matters only to `select`.
    card: Option<Result<Card>>,
}

async fn list_origin(location: Location, index: Option<&Shelf>) -> Result<(Location, Listing)> {
    let shelf = index.cloned().unwrap_or_else(|| Shelf::beside(&location.source));
    let mut listing = match manifest::list(&location, &shelf).await {
        Err(error) if matches!(error.kind(), Kind::NotFound | Kind::Denied) => {
            // A web server with no index pages may still have a manifest for a glob to search.
            let (Some(Pattern::Glob(scope)), true) =
                (location.pattern()?, location.source.prefers_manifest())
            else {
                return Err(error);
            };
            let all = manifest::list(&Location::directory(location.source.clone()), &shelf).await;
            let mut files = all.map(|all| all.files).unwrap_or_default();
            files.retain(|(path, _)| scope.takes(path));
            let files = Some(files).filter(|files| !files.is_empty()).ok_or(error)?;
            Listing { files, about: Default::default() }
        }
        listing => listing?,
    };
    listing.about.extend(location.commit.clone().map(|commit| ("commit".into(), commit.into())));
    Ok((location, listing))
}

async fn read_card(location: &Location, listing: &Listing, cache: &Arc<Cache>) -> Result<Card> {
    let Some((_, object)) = listing.files.iter().find(|(path, _)| path == card::NAME) else {
        return Ok(Card::default());
    };
    let readme = CachedObject::new(location.source.clone(), object.clone(), cache.clone());
    Card::parse(&String::from_utf8_lossy(&readme.read(0..LARGEST_CARD).await?))
}

fn shelf_beside(location: &Location, cache: &Arc<Cache>) -> Shelf {
    Shelf::beside(&offline::keeping_copies(location.source.clone(), cache))
}

impl Part {
    pub async fn list(
        text: &str,
        index: Option<&Shelf>,
        options: &Options,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let (text, inside) = archive::split(text);
        let list = |location| list_origin(location, index);
        let (location, listing) = offline::open(text, "all", &options.source, cache, list).await?;
        let shelf = index.cloned().unwrap_or_else(|| shelf_beside(&location, cache));
        let is_dataset = text.starts_with(HUB_DATASET) && Address::parse(text)?.path.is_empty();
        let card =
            if is_dataset { Some(read_card(&location, &listing, cache).await) } else { None };
        let (location, mut listing) =
            archive::look_inside(location, listing, inside, cache).await?;
        listing.files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { location, shelf, listing, card })
    }

    /// Takes a saved listing on trust. A shard that has changed since fails when it is read.
    pub async fn restore(
        text: &str,
        saved: Vec<&InfoShard<'_>>,
        options: &Options,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let files = saved.into_iter().map(|shard| {
            let key = shard.key.as_ref().unwrap_or(&shard.path).to_string();
            (
                shard.path.to_string(),
                Object { key, size: shard.bytes, version: shard.version.to_string() },
            )
        });
        let listing = Listing { files: files.collect(), about: Default::default() };
        let (outer, inside) = archive::split(text);
        let trust = async |location| {
            Ok((location, Listing { files: listing.files.clone(), about: Default::default() }))
        };
        let (location, _) = offline::open(outer, "saved", &options.source, cache, trust).await?;
        // Shards that are not among the files named can only be inside them.
        let pattern = location.pattern()?;
        let is_named = |key: &str| match &pattern {
            Some(pattern) => pattern.takes(key),
            None => location.file().is_none_or(|file| file == key),
        };
        let was_published = listing.files.iter().any(|(path, object)| *path != object.key);
        let is_inside = !listing.files.iter().all(|(_, object)| is_named(&object.key));
        if inside.is_some() || (is_inside && (location.file().is_some() || !was_published)) {
            return Ok(Self { listing, ..Self::list(text, None, options, cache).await? });
        }
        Ok(Self { shelf: shelf_beside(&location, cache), location, listing, card: None })
    }

    /// The places in `paths` that `--config` and `--split` leave, if they have any say.
    fn chosen(&self, paths: &[&str], options: &Options) -> Result<Option<BTreeSet<usize>>> {
        let (config, name) =
            (options.source.hub_config.as_deref(), options.source.split.as_deref());
        match (&self.card, config, name) {
            (_, None, None) if !options.reading.include.is_empty() => Ok(None),
            (Some(card), ..) => {
                let splits = card.as_ref().map_err(Error::clone)?.splits(config, paths)?;
                split::choose(splits, name).map(Some)
            }
            (None, Some(_), _) => {
                Err(Error::invalid("--config is for a whole hf://datasets/OWNER/NAME"))
            }
            (None, None, Some(name)) => split::choose_by_name(paths, name).map(Some),
            (None, None, None)
                if self.location.is_directory() && self.location.url().starts_with(HUB_DATASET) =>
            {
                split::choose(split::by_name(paths.iter().copied().enumerate()), None).map(Some)
            }
            (None, None, None) => Ok(None),
        }
    }

    pub fn select(&self, options: &Options) -> Result<Vec<Selected>> {
        let (reading, url) = (&options.reading, self.location.url());
        let files: Vec<_> =
            self.listing.files.iter().map(|(path, object)| (&**path, object.size)).collect();
        if options.manifest.is_some() {
            let everything = Reading { include: vec!["**".to_owned()], ..reading.clone() };
            return format::select(&url, &files, false, &everything);
        }
        let is_directory = self.location.is_directory();
        let places: Vec<usize> =
            (0..files.len()).filter(|&at| split::may_be_data(files[at].0)).collect();
        let paths: Vec<&str> = places.iter().map(|&at| files[at].0).collect();
        let Some(chosen) = self.chosen(&paths, options).at(&url)? else {
            return format::select(&url, &files, is_directory, reading);
        };
        let places: Vec<usize> = chosen.into_iter().map(|at| places[at]).collect();
        let files: Vec<_> = places.iter().map(|&at| files[at]).collect();
        let mut shards = format::select(&url, &files, is_directory, reading)?;
        shards.iter_mut().for_each(|shard| shard.file = places[shard.file]);
        Ok(shards)
    }
}
