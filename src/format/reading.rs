//! The flags that say which files are shards and how their bytes become records.

use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FormatName {
    Jsonl,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the data")]
pub struct Reading {
    /// Take as shards just the files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub include: Vec<String>,

    /// Read every shard as this, whatever its name
    #[arg(long)]
    pub format: Option<FormatName>,
}

impl Reading {
    /// Stands for the options that change records. It names stored indexes and is part of a
    /// dataset's fingerprint, so an option left at its default must never add to it.
    pub fn id(&self) -> u64 {
        xxh3_64(if self.format.is_some() { b"format=jsonl" } else { b"" })
    }

    /// As [`Self::id`], with whatever in a shard's path changes its records.
    pub fn id_of(&self, _path: &str) -> u64 {
        self.id()
    }

    /// Whether a line gets a number.
    pub fn keeps(&self, _line: &[u8]) -> bool {
        true
    }
}
