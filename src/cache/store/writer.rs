//! A value being written. It is a draft until its last close, and then replaces the old value
//! whole, unless a write failed or its writer was killed.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Store, Value, value_key};
use crate::base::caller::Caller;
use crate::base::units::MIB;
use crate::base::{Error, Result};
use crate::cache::Cache;
use crate::cache::draft::Draft;
use crate::cache::entry::{self, HEADER};
use crate::cache::turns::Turn;

/// How long after a close, which may not be the last, readers wait to see whether it was.
pub const CLOSING: Duration = Duration::from_millis(250);

pub struct Writer {
    store: Arc<Store>,
    /// `None` once it has been removed.
    path: Mutex<Option<PathBuf>>,
    /// `None` once it has been committed.
    state: Mutex<Option<State>>,
    /// The threads that opened it or wrote to it, with their processes.
    authors: Mutex<Vec<(Caller, Option<u32>)>>,
    /// Why it will never be committed. Every later call fails with this.
    abandoned: OnceLock<Error>,
    /// Whether it began empty, so that nothing of the old value is in it.
    pub(super) replaces: bool,
    /// The mark that readers wait on, and how many times it has been set.
    closing: Mutex<(Option<Turn>, u64)>,
}

struct State {
    draft: Draft<Arc<Cache>>,
    size: u64,
    is_changed: bool,
    was_synced: bool,
}

impl State {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset.checked_add(bytes.len() as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        // Room for the checksums is taken now, so that closing cannot run out of space.
        self.draft.grow(entry::file_len(end))?;
        self.draft.file().write_all_at(bytes, HEADER + offset)?;
        (self.size, self.is_changed) = (self.size.max(end), true);
        Ok(())
    }
}

impl Store {
    /// Begins a value at `path`, as a copy of `old` if that is given.
    pub fn write(
        self: &Arc<Self>,
        path: &Path,
        old: Option<Value>,
        caller: Caller,
    ) -> Result<Arc<Writer>> {
        let draft = self.make_root().and_then(|()| Draft::new(self.cache.clone(), HEADER));
        let mut state = State {
            draft: draft.map_err(|error| self.refusal(error))?,
            size: 0,
            is_changed: true,
            was_synced: false,
        };
        let replaces = old.is_none();
        if let Some(old) = old {
            for start in (0..old.size()).step_by(MIB as usize) {
                let bytes = old.read(start..old.size().min(start + MIB))?;
                state.write(start, &bytes).map_err(|error| self.refusal(error))?;
            }
            state.is_changed = false;
        }
        let writer = Arc::new(Writer {
            store: self.clone(),
            path: Mutex::new(Some(path.to_owned())),
            state: Mutex::new(Some(state)),
            authors: Mutex::new(vec![(caller, caller.process())]),
            abandoned: OnceLock::new(),
            replaces,
            closing: Mutex::default(),
        });
        let mut writers = self.writers.lock();
        writers.retain(|writer| writer.strong_count() > 0);
        writers.push(Arc::downgrade(&writer));
        Ok(writer)
    }
}

impl Writer {
    pub fn path(&self) -> Option<PathBuf> {
        self.path.lock().clone()
    }

    /// Moves with a rename or removal of `from`, and says whether it was at or below that.
    pub(super) fn follow(&self, from: &Path, to: Option<&Path>) -> bool {
        let mut path = self.path.lock();
        let Some(rest) = path.as_ref().and_then(|path| path.strip_prefix(from).ok()) else {
            return false;
        };
        *path = to.map(|to| to.components().chain(rest.components()).collect());
        true
    }

    /// Whether `caller`'s process opened it or has written to it.
    pub fn is_by(&self, caller: Caller) -> bool {
        let process = caller.process();
        self.authors
            .lock()
            .iter()
            .any(|author| author.0 == caller || (process.is_some() && author.1 == process))
    }

    /// After a failure the draft is not what its writer meant, so it is never committed.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> io::Result<T>) -> Result<T> {
        self.check()?;
        let mut state = self.state.lock();
        let changed = change(state.as_mut().ok_or_else(|| Error::errno(libc::EBADF))?);
        changed.map_err(|error| self.abandoned.get_or_init(|| self.store.refusal(error)).clone())
    }

    /// Fails if it is known that the value will not be stored.
    pub fn check(&self) -> Result<()> {
        self.abandoned.get().cloned().map_or(Ok(()), Err)
    }

    pub fn size(&self) -> u64 {
        self.state.lock().as_ref().map_or(0, |state| state.size)
    }

    pub fn write(&self, offset: u64, bytes: &[u8], caller: Caller) -> Result<()> {
        if !self.authors.lock().iter().any(|author| author.0 == caller) {
            self.authors.lock().push((caller, caller.process()));
        }
        // The close before this was not the last.
        self.closing.lock().0 = None;
        self.change(|state| state.write(offset, bytes))
    }

    pub fn read(&self, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.change(|state| state.draft.file().read_exact_at(&mut bytes, HEADER + range.start))?;
        Ok(bytes)
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.change(|state| {
            if size < state.size {
                state.draft.resize(HEADER + size)?;
                state.size = size;
            }
            state.write(size, &[])
        })
    }

    pub fn sync(&self) -> Result<()> {
        self.change(|state| {
            state.was_synced = true;
            state.draft.file().sync_data()
        })
    }

    pub fn abandon(&self) {
        self.abandoned.get_or_init(|| {
            Error::failed("a writer ended before closing it, so the old value stays")
        });
    }

    /// Makes readers of this path wait, until [`Self::commit`] or until the number that this
    /// returns is given to [`Self::unmark`].
    pub fn mark(&self) -> u64 {
        let turn = self
            .path()
            .and_then(|path| self.store.cache.mark_closing(path.as_os_str().as_bytes()).ok());
        let mut closing = self.closing.lock();
        *closing = (turn, closing.1 + 1);
        closing.1
    }

    pub fn is_marked(&self) -> bool {
        self.closing.lock().0.is_some()
    }

    pub fn unmark(&self, mark: u64) {
        let mut closing = self.closing.lock();
        if closing.1 == mark {
            closing.0 = None;
        }
    }

    pub fn commit(&self) -> Result<()> {
        let state = self.state.lock().take();
        let state = state.filter(|state| state.is_changed && self.check().is_ok());
        let committed = state.map_or(Ok(()), |mut state| {
            state.draft.resize(entry::file_len(state.size))?;
            entry::seal(&value_key(), state.draft.file(), state.size)?;
            if state.was_synced {
                state.draft.file().sync_data()?;
            }
            let _writers = self.store.writers.lock();
            let Some(path) = self.path().map(|path| self.store.root.join(path)) else {
                return Ok(());
            };
            // Another mount may have moved or removed the folder meanwhile.
            let folder = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(folder)?;
            state.draft.commit(&path)?;
            if state.was_synced { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
        });
        *self.path.lock() = None;
        self.closing.lock().0 = None;
        committed.map_err(|error| {
            Error::failed(format!("the value was not stored: {}", self.store.refusal(error)))
        })
    }
}
