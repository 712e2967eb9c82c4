//! The count of bytes in the cache, in a file whose lock every change to the cache is made under.
//!
//! The lock is the kernel's, so it dies with its holder. The holder marks the ledger while it
//! works, and whoever finds that mark, or a damaged ledger, counts the files again.
//!
//! Lock order: the `Ledger` mutex, the ledger file, then other files, which are only ever tried.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Cache;
use super::evict::Victims;

pub const DATA: &str = "data";
/// Files being written, and files that were removed while a reader held them.
pub const TMP: &str = "tmp";
const NAME: &str = "ledger";

/// The cache's own folders and the ledger, with room to spare.
pub const OVERHEAD: u64 = 64 << 10;
/// A holder that takes longer is probably stopped. Reads then go on without the cache.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a file or folder of `len` bytes costs: whole disk blocks, and its name.
pub fn charge(len: u64) -> u64 {
    len.next_multiple_of(4096) + 256
}

/// What everything at and below `path` costs.
pub fn charge_tree(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            charge(metadata.len()) + entries.map(|entry| charge_tree(&entry.path())).sum::<u64>()
        }
        Ok(metadata) => charge(metadata.len()),
        Err(_) => 0,
    }
}

#[derive(Default)]
pub struct Ledger {
    file: Option<File>,
    was_stuck: bool,
    is_closed: bool,
    pub victims: Victims,
}

/// The count, and its complement if it can be trusted.
fn read(file: &File) -> Option<(u64, bool)> {
    let mut words = [[0; 8]; 2];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    let [used, check] = words.map(u64::from_le_bytes);
    Some((used, check == !used))
}

fn write(file: &File, used: u64, is_settled: bool) -> io::Result<()> {
    let check = if is_settled { !used } else { used };
    file.write_all_at([used, check].map(u64::to_le_bytes).as_flattened(), 0)
}

pub fn peek(root: &Path) -> u64 {
    File::open(root.join(NAME)).ok().and_then(|file| read(&file)).map_or(0, |(used, _)| used)
}

fn acquire(file: &File, patience: Duration) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < patience => {
                std::thread::sleep((began.elapsed() / 4).max(Duration::from_micros(20)));
            }
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another process holds its lock"));
            }
            result => return Ok(result?),
        }
    }
}

/// The ledger, locked.
pub struct Books<'a> {
    pub cache: &'a Cache,
    pub ledger: MutexGuard<'a, Ledger>,
    file: Option<File>,
    used: u64,
}

impl Cache {
    pub(super) fn lock(&self) -> io::Result<Books<'_>> {
        self.lock_within(self.ledger.lock(), PATIENCE)
    }

    /// For the threads that answer requests, which must not wait.
    pub(super) fn lock_if_free(&self) -> Option<Books<'_>> {
        self.lock_within(self.ledger.try_lock()?, Duration::ZERO).ok()
    }

    fn lock_within<'a>(
        &'a self,
        mut ledger: MutexGuard<'a, Ledger>,
        patience: Duration,
    ) -> io::Result<Books<'a>> {
        if ledger.is_closed {
            return Err(io::Error::other("recordfs is shutting down"));
        }
        // Someone may have deleted the cache since it was last used.
        let file = match ledger.file.take() {
            Some(file) if file.metadata()?.nlink() > 0 => file,
            _ => {
                self.make_folders()?;
                let mut options = File::options();
                options.read(true).write(true).create(true).open(self.root.join(NAME))?
            }
        };
        let locked = acquire(&file, if ledger.was_stuck { Duration::ZERO } else { patience });
        ledger.was_stuck = locked.is_err() && (ledger.was_stuck || !patience.is_zero());
        locked?;
        let found = read(&file);
        write(&file, found.map_or(0, |(used, _)| used), false)?;
        let mut books = Books { cache: self, ledger, file: Some(file), used: 0 };
        match found {
            Some((used, true)) => books.used = used,
            _ if patience.is_zero() => {
                // Closing the file unlocks it, and leaves the count to one who has the time.
                books.file = None;
                return Err(io::ErrorKind::WouldBlock.into());
            }
            _ => books.recount(),
        }
        Ok(books)
    }

    /// Only their owner may look inside: they hold the data.
    pub(super) fn make_folders(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        [DATA, TMP].iter().try_for_each(|name| fs::create_dir_all(self.root.join(name)))
    }

    /// Ends this process's writing, and removes the drafts that it will now never finish.
    pub fn close(&self) {
        self.distrust();
        let Ok(mut books) = self.lock() else { return };
        for entry in fs::read_dir(self.root.join(TMP)).into_iter().flatten().flatten() {
            let (path, cost) = (entry.path(), charge_tree(&entry.path()));
            if path.extension() == Some(self.draft_mark.as_ref()) && fs::remove_file(path).is_ok() {
                books.release(cost);
            }
        }
        books.sweep().ok();
        books.ledger.is_closed = true;
    }

    /// A name in `tmp/` that nothing else has.
    pub(super) fn temporary_path(&self) -> PathBuf {
        self.root.join(format!("{TMP}/{}-{:016x}", std::process::id(), fastrand::u64(..)))
    }
}

impl Books<'_> {
    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn set_used(&mut self, used: u64) {
        self.used = used;
    }

    pub fn release(&mut self, bytes: u64) {
        self.used = self.used.saturating_sub(bytes);
    }

    pub fn recount(&mut self) {
        self.used = OVERHEAD + charge_tree(&self.cache.root);
    }

    /// Takes `bytes` of the limit, evicting as much as that needs.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let room = self.cache.limit.checked_sub(bytes);
        if !room.is_some_and(|room| self.used <= room || self.evict_down_to(room)) {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.used += bytes;
        Ok(())
    }

    /// Removes a file or folder unless it is in use, and says whether it did.
    pub fn remove_unless_pinned(&mut self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        if file.try_lock().is_err() {
            return Ok(false);
        }
        let cost = charge_tree(path);
        if file.metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        self.release(cost);
        Ok(true)
    }

    /// Takes a file from its place. One that is in use still takes space, so it waits in `tmp/`.
    pub fn retire(&mut self, path: &Path) -> io::Result<()> {
        match self.remove_unless_pinned(path) {
            Ok(false) => fs::rename(path, self.cache.temporary_path()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Removes what is in `tmp/` and held by no one, such as the drafts of a killed process.
    pub fn sweep(&mut self) -> io::Result<()> {
        for entry in fs::read_dir(self.cache.root.join(TMP))? {
            self.remove_unless_pinned(&entry?.path()).ok();
        }
        Ok(())
    }
}

impl Drop for Books<'_> {
    fn drop(&mut self) {
        // If either step fails the file is closed, which unlocks it, and the mark stays.
        let settle =
            |file: &File| write(file, self.used, true).and_then(|()| file.unlock()).is_ok();
        self.ledger.file =
            self.file.take().filter(|file| !std::thread::panicking() && settle(file));
    }
}
