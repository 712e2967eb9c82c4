//! The flags that say how to reach a source.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::base::{Error, Result, units};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Reaching the source")]
#[group(id = "source_options")]
pub struct Options {
    /// Send this header to the source's host; may be repeated
    #[arg(long = "header", value_name = "'K: V'")]
    pub headers: Vec<String>,

    /// How long one read keeps retrying
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::parse_time)]
    pub timeout: Duration,
}

impl Options {
    /// Parsed here and not by clap, whose message would repeat a secret.
    pub fn header_map(&self) -> Result<HeaderMap> {
        let parse = |text: &str| {
            let (name, value) = text.split_once(':')?;
            let mut value = HeaderValue::try_from(value.trim()).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name.trim()).ok()?, value))
        };
        let wrong = || Error::invalid("--header: expected 'Name: value' on one line");
        self.headers.iter().map(|text| parse(text).ok_or_else(wrong)).collect()
    }
}
