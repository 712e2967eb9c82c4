//! A tar or zip as a source.

use std::sync::Arc;

use super::Cache;
use crate::base::Result;
use crate::source::Location;
use crate::source::manifest::Listing;

/// Splits `ARCHIVE!PATH` into the SOURCE to list and the path inside it.
pub fn split(text: &str) -> (&str, Option<&str>) {
    (text, None)
}

/// Replaces a listed source with what is inside it, if it is an archive.
pub async fn look_inside(
    location: Location,
    listing: Listing,
    _inside: Option<&str>,
    _cache: &Arc<Cache>,
) -> Result<(Location, Listing)> {
    Ok((location, listing))
}
