//! A folder in the cache that holds real files for other programs: a whole download, an unpacked
//! archive, or a command's output. It is evicted as one.
//!
//! ```text
//! files/ID[.extracted]/about      what it is of
//!                      content/   what users are shown; it appears last, by a rename
//!                      printed    its time is when a path in it was last printed
//!                      pinned     present if it must never be evicted
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::ledger::{charge, charge_tree};
use super::object::About;
use super::turns::Turn;
use super::{Cache, ObjectId, pin};
use crate::base::{Error, Result, units};

pub(super) const FOLDER: &str = "files";
pub(super) const EXTRACTED: &str = ".extracted";
const PINNED: &str = "pinned";
const PRINTED: &str = "printed";
/// How long a printed path is safe from eviction: time enough to start a program on it.
const LEASE: Duration = Duration::from_secs(10 * 60);

/// While this is held, the folder is not evicted.
pub struct Unit {
    pub(super) cache: Arc<Cache>,
    pub(super) path: PathBuf,
    _pin: File,
}

pub(super) fn is_pinned(unit: &Path) -> bool {
    unit.join(PINNED).exists()
}

/// Whether eviction must leave a unit alone although no process holds it.
pub(super) fn is_promised(unit: &Path) -> bool {
    let printed = unit.join(PRINTED).metadata().and_then(|metadata| metadata.modified());
    is_pinned(unit) || printed.is_ok_and(|printed| printed + LEASE > SystemTime::now())
}

pub(super) fn about(unit: &Path) -> Option<About> {
    serde_json::from_slice(&fs::read(unit.join("about")).ok()?).ok()
}

impl Cache {
    fn unit_path(&self, id: ObjectId, suffix: &str) -> PathBuf {
        self.root.join(format!("{FOLDER}/{id}{suffix}"))
    }

    /// Explains a failure to make room for, or to write, a unit.
    pub(super) fn cannot_hold(&self, error: io::Error) -> Error {
        let (directory, limit) = (self.directory().display(), units::size(self.limit));
        match error.kind() {
            io::ErrorKind::QuotaExceeded => Error::failed(format!(
                "does not fit in the cache at {directory} ({limit}) beside what is in use, pinned, \
                 stored, or printed in the last ten minutes; raise --cache-size or run `recordfs cache rm`"
            )),
            _ => Error::from(error).at(format_args!("the cache at {directory}")),
        }
    }
}

impl Unit {
    pub(super) fn find(cache: &Arc<Cache>, id: ObjectId, suffix: &str) -> Option<Self> {
        let path = cache.unit_path(id, suffix);
        let folder = File::open(&path).ok()?;
        pin(&folder).map(|_| Self { cache: cache.clone(), path, _pin: folder })
    }

    /// Waits until no one else is making this unit, and gives it, new if need be.
    pub(super) fn claim(
        cache: &Arc<Cache>,
        id: ObjectId,
        suffix: &str,
        about: &About,
    ) -> io::Result<(Self, Turn)> {
        let turn = cache.take_turn(&format!("{id}{suffix}"))?;
        let (path, json) = (cache.unit_path(id, suffix), serde_json::to_vec(about)?);
        let mut books = cache.lock()?;
        if !path.exists() {
            // The folders, `about`, and the marks that may come later.
            books.reserve(2 * charge(1) + charge(json.len() as u64) + 2 * charge(0))?;
            fs::create_dir_all(&path)?;
        }
        let folder = File::open(&path)?;
        folder.lock_shared()?;
        fs::write(path.join("about"), json)?;
        Ok((Self { cache: cache.clone(), path, _pin: folder }, turn))
    }

    pub fn content(&self) -> PathBuf {
        self.path.join("content")
    }

    /// Makes a file or folder within the unit, whose cost is `bytes`, once there is room.
    pub(super) fn make<T>(
        &self,
        bytes: u64,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut books = self.cache.lock()?;
        books.reserve(charge(bytes))?;
        make().inspect_err(|_| books.release(charge(bytes)))
    }

    /// Makes a file of `len` bytes, to be written.
    pub(super) fn make_file(&self, path: &Path, len: u64) -> io::Result<File> {
        self.make(len, || {
            let file = File::options().read(true).write(true).create_new(true).open(path)?;
            file.set_len(len).map(|()| file)
        })
    }

    /// Removes a file or folder within the unit.
    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        let (mut books, cost) = (self.cache.lock()?, charge_tree(path));
        if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        books.release(cost);
        Ok(())
    }

    /// Removes the unit after a failure, unless it has content or someone else holds it.
    pub(super) fn give_up(self) {
        let Self { cache, path, _pin } = self;
        drop(_pin);
        if !path.join("content").exists() {
            cache.lock().and_then(|mut books| books.remove_unless_pinned(&path)).ok();
        }
    }

    /// Starts the time for which a printed path is safe, and pins or unpins it for good.
    pub fn promise(&self, pin: Option<bool>) -> Result<()> {
        // This fails on a read-only cache, from which nothing is evicted either.
        File::create(self.path.join(PRINTED))
            .and_then(|file| file.set_modified(SystemTime::now()))
            .ok();
        let pinned = match pin {
            Some(true) => File::create(self.path.join(PINNED)).map(drop),
            Some(false) if is_pinned(&self.path) => fs::remove_file(self.path.join(PINNED)),
            _ => Ok(()),
        };
        pinned.map_err(|error| self.cache.cannot_hold(error))
    }
}
