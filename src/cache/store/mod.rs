//! The store: values that users write, as a tree of files in the cache directory. They count
//! towards the limit and are never evicted. Every method here blocks on the disk.

mod writer;

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;

use super::ledger::{charge, charge_tree};
use super::{Cache, Entry, Key, ObjectId, Part, draft, entry};
use crate::base::{Error, Kind, Result, units};
pub use writer::{CLOSING, Writer};

pub(super) const FOLDER: &str = "store";
/// Sealing a value reads it once. A reader waits this long for that, and then takes the old one.
const LONGEST_COMMIT: Duration = Duration::from_secs(120);

/// Values can be renamed, so all share one identity.
fn value_key() -> Key {
    ObjectId::new("store", "").key(Part::About)
}

pub struct Stat {
    pub is_folder: bool,
    pub size: u64,
    pub modified: SystemTime,
}

/// One version of a value. Replacing the value does not change it.
pub struct Value {
    entry: Entry,
    pub modified: SystemTime,
}

impl Value {
    pub fn size(&self) -> u64 {
        self.entry.len()
    }

    pub fn read(&self, range: std::ops::Range<u64>) -> Result<Bytes> {
        self.entry.read(range).ok_or_else(damaged)
    }
}

fn damaged() -> Error {
    Error::failed("this value is damaged on the cache's disk; remove it and write it again")
}

pub struct Store {
    cache: Arc<Cache>,
    root: PathBuf,
    /// The values being written. Held while one is renamed or put in place, before the ledger.
    writers: Mutex<Vec<Weak<Writer>>>,
}

impl Store {
    pub fn new(cache: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self { root: cache.root.join(FOLDER), cache, writers: Mutex::default() })
    }

    /// The errno that a user of the mount should get for a failure on the cache's disk.
    fn refusal(&self, error: io::Error) -> Error {
        match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::QuotaExceeded, None) => Error::new(
                Kind::Errno(libc::ENOSPC),
                format!(
                    "the store is full; remove values, or raise --cache-size from {}",
                    units::size(self.cache.limit)
                ),
            ),
            (io::ErrorKind::PermissionDenied, _) => Error::errno(libc::EROFS),
            (_, Some(code)) if code != libc::EIO => Error::errno(code),
            _ => Error::from(error).at(self.root.display()),
        }
    }

    /// The kernel tells a daemon of a file's last close only after `close` has returned. So that
    /// whoever looks next finds the new value, in any mount, they wait for it here.
    fn settle(&self, path: Option<&Path>) {
        let (began, patience) =
            (Instant::now(), if path.is_some() { LONGEST_COMMIT } else { 2 * CLOSING });
        while self.cache.is_closing(path.map(|path| path.as_os_str().as_bytes()))
            && began.elapsed() < patience
        {
            std::thread::sleep((began.elapsed() / 4).max(Duration::from_micros(50)));
        }
    }

    pub fn stat(&self, path: &Path) -> Result<Stat> {
        self.settle(Some(path));
        match self.root.join(path).symlink_metadata() {
            Ok(found) => {
                let size = if found.is_dir() { 0 } else { entry::content_len(found.len()) };
                Ok(Stat { is_folder: found.is_dir(), size, modified: found.modified()? })
            }
            // The store's own folder is made by the first write.
            Err(_) if path == Path::new("") => {
                Ok(Stat { is_folder: true, size: 0, modified: SystemTime::UNIX_EPOCH })
            }
            Err(error) => Err(self.refusal(error)),
        }
    }

    /// The name of each child, and whether it is a folder.
    pub fn list(&self, path: &Path) -> Result<Vec<(String, bool)>> {
        self.settle(None);
        let entries = match fs::read_dir(self.root.join(path)) {
            Err(_) if path == Path::new("") => return Ok(Vec::new()),
            entries => entries.map_err(|error| self.refusal(error))?,
        };
        let child = |entry: fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?.is_dir()))
        };
        Ok(entries.flatten().filter_map(child).collect())
    }

    pub fn open(&self, path: &Path) -> Result<Value> {
        loop {
            let file = File::open(self.root.join(path)).map_err(|error| self.refusal(error))?;
            // The lock keeps a replaced value on the books for as long as it is read.
            file.lock_shared()?;
            let metadata = file.metadata()?;
            if metadata.nlink() > 0 {
                let entry = Entry::open(&value_key(), &file, metadata.len()).ok_or_else(damaged)?;
                return Ok(Value { entry, modified: metadata.modified()? });
            }
        }
    }

    fn live_writers(&self) -> Vec<Arc<Writer>> {
        self.writers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The value that is being written at `path` in this process.
    pub fn writer_at(&self, path: &Path) -> Option<Arc<Writer>> {
        self.live_writers().into_iter().find(|writer| writer.path().is_some_and(|own| own == path))
    }

    fn make_root(&self) -> io::Result<()> {
        if self.root.is_dir() {
            return Ok(());
        }
        self.cache.make_folders()?;
        fs::create_dir_all(&self.root)
    }

    pub fn make_folder(&self, path: &Path) -> Result<()> {
        let (path, cost) = (self.root.join(path), charge(1));
        let made = self.cache.lock().and_then(|mut books| {
            books.reserve(cost)?;
            self.make_root()
                .and_then(|()| fs::create_dir(&path))
                .inspect_err(|_| books.release(cost))
        });
        made.map_err(|error| self.refusal(error))
    }

    pub fn remove_folder(&self, path: &Path) -> Result<()> {
        self.settle(None);
        if self
            .live_writers()
            .iter()
            .any(|writer| writer.path().is_some_and(|own| own.starts_with(path)))
        {
            return Err(Error::errno(libc::ENOTEMPTY));
        }
        let path = self.root.join(path);
        let removed = self
            .cache
            .lock()
            .and_then(|mut books| fs::remove_dir(&path).map(|()| books.release(charge(1))));
        removed.map_err(|error| self.refusal(error))
    }

    /// Gives the writers at or below `from` their new paths, or none. Says whether there were any.
    fn move_writers(writers: &[Weak<Writer>], from: &Path, to: Option<&Path>) -> bool {
        let moved =
            writers.iter().filter_map(Weak::upgrade).filter(|writer| writer.follow(from, to));
        moved.count() > 0
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        let writers = self.writers.lock();
        let real = self.root.join(path);
        if Self::move_writers(&writers, path, None) && !real.exists() {
            return Ok(());
        }
        let removed = self
            .cache
            .lock()
            .and_then(|mut books| real.symlink_metadata().and_then(|_| books.retire(&real)));
        removed.map_err(|error| self.refusal(error))
    }

    pub fn rename(&self, from: &Path, to: &Path, may_replace: bool) -> Result<()> {
        if self.root.join(from).is_dir() {
            // A value in it that has just been closed is awaited under its old path.
            self.settle(None);
        }
        let writers = self.writers.lock();
        let (source, target) = (self.root.join(from), self.root.join(to));
        let mut live = writers.iter().filter_map(Weak::upgrade);
        let is_being_replaced =
            live.any(|writer| writer.replaces && writer.path().is_some_and(|own| own == from));
        let renamed = self.cache.lock().and_then(|mut books| {
            match target.symlink_metadata() {
                _ if from == to => Ok(()),
                Ok(_) if !may_replace => Err(io::Error::from_raw_os_error(libc::EEXIST)),
                // What is at `to` stays until the value is closed. What is at `from` is a leftover.
                _ if is_being_replaced => books.retire(&source),
                Ok(old) if old.is_dir() => {
                    let cost = charge_tree(&target);
                    fs::rename(&source, &target).map(|()| books.release(cost))
                }
                _ => draft::place(&mut books, &source, &target),
            }
        });
        renamed.map_err(|error| self.refusal(error))?;
        Self::move_writers(&writers, from, Some(to));
        Ok(())
    }
}
