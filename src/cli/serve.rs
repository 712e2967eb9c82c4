//! `recordfs serve`.

use std::process::ExitCode;

use crate::base::{Error, Result};
use crate::cache;

#[derive(clap::Args)]
pub struct Serve {}

impl Serve {
    pub async fn run(self, _cache: &cache::Options) -> Result<ExitCode> {
        Err(Error::failed("not implemented"))
    }
}
