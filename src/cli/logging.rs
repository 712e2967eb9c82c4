//! Where messages go: standard error, then for a daemon a file of bounded size. Warnings
//! also reach `errors.log`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::base::stats;

/// At this size the log becomes `NAME.1`, in place of the one before.
const LARGEST_LOG: u64 = 4 << 20;

/// The daemon's log. It is created by its first line.
static FILE: Mutex<Option<PathBuf>> = Mutex::new(None);

/// `RUST_LOG` filters, as usual. Libraries are heard only up to `info`: their debugging output
/// holds headers and signed addresses.
struct Logger(env_logger::Logger);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let is_safe = ["recordfs", "fuser"].iter().any(|name| metadata.target().starts_with(name));
        self.0.enabled(metadata) && (is_safe || metadata.level() <= Level::Info)
    }

    fn log(&self, record: &Record) {
        let level = match record.level() {
            Level::Warn => "warning".to_owned(),
            level => level.as_str().to_lowercase(),
        };
        if record.level() == Level::Warn && record.target().starts_with("recordfs") {
            stats::journal(&level, record.args());
        }
        if self.enabled(record.metadata()) {
            say(&format!("{level}: {}", stats::one_line(record.args())));
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    let filter = env_logger::Builder::new()
        .filter_module("recordfs", LevelFilter::Warn)
        .parse_default_env()
        .build();
    log::set_max_level(filter.filter().max(LevelFilter::Warn));
    log::set_logger(Box::leak(Box::new(Logger(filter)))).ok();
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
}

/// Writes one line of the program's own. There is nowhere to report a failure to do so.
pub fn say(line: &str) {
    match &*FILE.lock() {
        Some(path) => append(path, line).ok(),
        None => writeln!(io::stderr(), "recordfs: {line}").ok(),
    };
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|log| log.is_file() && log.len() >= LARGEST_LOG) {
        std::fs::rename(path, path.with_added_extension("1"))?;
    }
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let line = format!("{} {line}\n", humantime::format_rfc3339_millis(SystemTime::now()));
    File::options().create(true).append(true).mode(0o600).open(path)?.write_all(line.as_bytes())
}

/// Where the daemon of the mount at `directory` logs: `/mnt/data` gives `mnt-data.log`.
pub fn default_path(directory: &Path) -> Option<PathBuf> {
    /// Leaves room for the extensions within a file name's limit.
    const LONGEST_NAME: usize = 200;
    let name = directory.to_string_lossy().trim_start_matches('/').replace('/', "-");
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..];
    Some(dirs::state_dir()?.join(format!("recordfs/{name}.log")))
}

pub fn send_to(path: PathBuf) {
    *FILE.lock() = Some(path);
}
