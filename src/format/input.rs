//! What a format is given to read.

use std::sync::Arc;

use crate::cache::CachedObject;

#[derive(Clone)]
pub struct Input {
    pub object: Arc<CachedObject>,
    /// The shard's path in the dataset.
    pub path: Arc<str>,
}

impl Input {
    pub fn new(object: Arc<CachedObject>, path: Arc<str>) -> Self {
        Self { object, path }
    }
}
