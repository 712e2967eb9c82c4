//! A response that can be read only once.

use std::sync::Arc;

use super::{Dataset, Options};
use crate::base::{Error, Result};
use crate::cache::Cache;

pub async fn open(
    _sources: &[String],
    _options: &Options,
    _cache: &Arc<Cache>,
) -> Result<Arc<dyn Dataset>> {
    Err(Error::failed("not implemented"))
}
