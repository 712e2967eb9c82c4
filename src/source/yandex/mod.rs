//! Yandex Cloud's dataset service.

use std::sync::Arc;

use super::{Options, Source};
use crate::base::{Error, Result};

pub async fn open(_text: &str, _options: &Options) -> Result<Arc<dyn Source>> {
    Err(Error::failed("not implemented"))
}
