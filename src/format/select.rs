//! Which of a source's files are shards, and of what format.

use globset::{Glob, GlobSetBuilder};

use super::jsonl::JsonLines;
use super::{Format, Reading};
use crate::base::units::some_of;
use crate::base::{Error, Result};
use crate::source::pattern::is_hidden;

pub struct Selected {
    /// The file's place in the listing.
    pub file: usize,
    pub format: &'static dyn Format,
    /// Whether its name says that it is plain JSON Lines, which makes each mebibyte a strand.
    pub is_named_plain: bool,
}

/// Chooses among `files`, each a path and a size. `is_directory` says that the user named their
/// directory and not the files themselves. Warns of what it leaves out, naming `url`.
pub fn select(
    url: &str,
    files: &[(&str, u64)],
    is_directory: bool,
    reading: &Reading,
) -> Result<Vec<Selected>> {
    let mut include = GlobSetBuilder::new();
    for glob in &reading.include {
        include.add(Glob::new(glob).map_err(|error| Error::invalid(error).at("--include"))?);
    }
    let include = include.build().map_err(|error| Error::invalid(error).at("--include"))?;
    let (mut shards, mut left_out) = (Vec::new(), Vec::new());
    for (file, &(path, _)) in files.iter().enumerate() {
        let extension = path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
        let is_named_plain = reading.format.is_some() || matches!(&*extension, "jsonl" | "ndjson");
        let is_wanted = if include.is_empty() {
            !(is_directory && is_hidden(path))
        } else {
            include.is_match(path)
        };
        if is_wanted && (is_named_plain || extension == "json") {
            shards.push(Selected { file, format: &JsonLines, is_named_plain });
        } else if is_named_plain && !is_hidden(path) {
            left_out.push(path);
        }
    }
    if !left_out.is_empty() {
        log::warn!("{url}: left out {}", some_of(&left_out));
    }
    Ok(shards)
}
