//! An object as one real file in the cache.
//!
//! Beside the file is `sums`: a checksum for each mebibyte, zero until that has been written,
//! which is what lets a download resume; and then a stamp of the file's state when it was last
//! known to be right. Programs read the file directly, so it is checked in full only if that has
//! changed, and by `cache verify`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use twox_hash::XxHash3_64;

use super::draft::Draft;
use super::object::About;
use super::turns::Turn;
use super::unit::Unit;
use super::{BLOCK, Cache, CachedObject, ObjectId, Part};
use crate::base::task::{self, blocking};
use crate::base::{Context, Error, Result};

const SUM: u64 = 8;
/// Blocks in one request. With [`REQUESTS_AT_ONCE`] that fills a fast link at 100 ms.
const RUN: u64 = 4;
const REQUESTS_AT_ONCE: usize = 16;

pub struct Whole {
    pub unit: Unit,
    pub path: PathBuf,
    pub file: File,
    sums: File,
    size: u64,
}

fn checksum(block: u64, bytes: &[u8]) -> [u8; SUM as usize] {
    (XxHash3_64::oneshot_with_seed(block, bytes) | 1).to_le_bytes()
}

/// Changes when the file is written to, and at each boot: a power cut may have torn it.
fn stamp(file: &File) -> io::Result<[u8; SUM as usize]> {
    let (metadata, boot) =
        (file.metadata()?, fs::read_to_string("/proc/sys/kernel/random/boot_id")?);
    let state = format!("{} {} {boot}", metadata.mtime(), metadata.mtime_nsec());
    Ok(XxHash3_64::oneshot(state.as_bytes()).to_le_bytes())
}

/// A name that keeps the extension, which many loaders go by.
fn file_name(key: &str) -> &str {
    const LONGEST: usize = 255;
    let name = key
        .rsplit('/')
        .next()
        .filter(|name| !matches!(*name, "" | "." | "..") && !name.contains('\0'));
    name.map_or("file", |name| &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST))..])
}

impl Whole {
    fn blocks(&self) -> u64 {
        self.size.div_ceil(BLOCK)
    }

    fn word(&self, at: u64) -> Option<[u8; SUM as usize]> {
        let mut word = [0; SUM as usize];
        self.sums.read_exact_at(&mut word, at * SUM).ok().map(|()| word)
    }

    fn block(&self, block: u64) -> Option<Vec<u8>> {
        let sum = self.word(block).filter(|sum| *sum != [0; SUM as usize])?;
        let mut bytes = vec![0; BLOCK.min(self.size - block * BLOCK) as usize];
        self.file.read_exact_at(&mut bytes, block * BLOCK).ok()?;
        (checksum(block, &bytes) == sum).then_some(bytes)
    }

    fn write(&self, first: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, first * BLOCK)?;
        let sums: Vec<u8> = bytes
            .chunks(BLOCK as usize)
            .zip(first..)
            .flat_map(|(bytes, n)| checksum(n, bytes))
            .collect();
        self.sums.write_all_at(&sums, first * SUM)
    }

    /// The bytes of `range`, which lies within the file, if they are right. This blocks.
    pub fn read(&self, range: Range<u64>) -> Option<Bytes> {
        let (first, mut bytes) = (range.start / BLOCK, Vec::new());
        for block in first..range.end.div_ceil(BLOCK) {
            let block = self.block(block)?;
            if bytes.is_empty() { bytes = block } else { bytes.extend(block) }
        }
        let skip = (range.start - first * BLOCK) as usize;
        Some(Bytes::from(bytes).slice(skip..skip + (range.end - range.start) as usize))
    }

    pub(super) fn is_right(&self) -> bool {
        (0..self.blocks()).all(|block| self.block(block).is_some())
    }

    /// The finished file of a unit, unchecked.
    pub(super) fn open(unit: Unit) -> Option<Self> {
        let path = fs::read_dir(unit.content()).ok()?.next()?.ok()?.path();
        let (file, sums) = (File::open(&path).ok()?, File::open(unit.path.join("sums")).ok()?);
        let size = super::unit::about(&unit.path)?.size;
        (file.metadata().ok()?.len() == size).then_some(Self { unit, path, file, sums, size })
    }

    /// The whole file of an object, if the cache has it and it has not been written to. This blocks.
    pub fn find(cache: &Arc<Cache>, id: ObjectId) -> Option<Self> {
        let whole = Self::open(Unit::find(cache, id, "")?)?;
        let stamp = stamp(&whole.file).ok()?;
        if whole.word(whole.blocks()) != Some(stamp) {
            whole.is_right().then_some(())?;
            // On a read-only cache it is checked each time.
            let sums = File::options().write(true).open(whole.unit.path.join("sums"));
            sums.and_then(|sums| sums.write_all_at(&stamp, whole.blocks() * SUM)).ok();
        }
        Some(whole)
    }

    /// Opens what an earlier try left of the file, or makes room for it.
    fn resume(unit: Unit, size: u64) -> io::Result<Self> {
        let (path, sums) = (unit.path.join("partial"), unit.path.join("sums"));
        // A finished file that is here is damaged, and its good blocks are worth keeping.
        if let Some(damaged) = fs::read_dir(unit.content()).into_iter().flatten().flatten().next() {
            fs::set_permissions(damaged.path(), fs::Permissions::from_mode(0o644))?;
            fs::rename(damaged.path(), &path)?;
        }
        unit.remove(&unit.content())?;
        let open = |path: &Path, len: u64| match File::options().read(true).write(true).open(path) {
            Ok(file) if file.metadata()?.len() == len => Ok(file),
            _ => unit.remove(path).and_then(|()| unit.make_file(path, len)),
        };
        let files = open(&path, size)
            .and_then(|file| Ok((file, open(&sums, (size.div_ceil(BLOCK) + 1) * SUM)?)));
        match files {
            Ok((file, sums)) => Ok(Self { unit, path, file, sums, size }),
            Err(error) => {
                unit.give_up();
                Err(error)
            }
        }
    }

    fn finish(mut self, name: &str, _turn: Turn) -> io::Result<Self> {
        self.file.set_permissions(fs::Permissions::from_mode(0o444))?;
        self.sums.write_all_at(&stamp(&self.file)?, self.blocks() * SUM)?;
        let content = self.unit.content();
        let _books = self.unit.cache.lock()?;
        fs::create_dir_all(&content)?;
        fs::rename(&self.path, content.join(name))?;
        drop(_books);
        self.path = content.join(name);
        self.file = File::open(&self.path)?;
        Ok(self)
    }

    /// The whole file of a remote object. One process fetches it while others wait, taking what it
    /// can from an earlier try and from the object's blocks. `done` counts bytes.
    pub async fn fetch(object: &Arc<CachedObject>, done: Arc<AtomicU64>) -> Result<Self> {
        let this = object.clone();
        let begun = blocking(move || {
            let (cache, size) = (&this.cache, this.size());
            if let Some(whole) = Self::find(cache, this.id) {
                return Ok(Ok(whole));
            }
            let about = About { url: this.url(), version: this.object.version.clone(), size };
            let begun = Unit::claim(cache, this.id, "", &about).and_then(|(unit, turn)| {
                match Self::find(cache, this.id) {
                    Some(whole) => Ok(Ok(whole)),
                    None => Ok(Err((Self::resume(unit, size)?, turn))),
                }
            });
            begun.map_err(|error| cache.cannot_hold(error).at(this.url()))
        });
        let (partial, turn) = match begun.await? {
            Ok(whole) => return Ok(whole),
            Err((partial, turn)) => (Arc::new(partial), turn),
        };
        let runs = (0..partial.blocks())
            .step_by(RUN as usize)
            .map(|first| first..partial.blocks().min(first + RUN));
        let fills = futures::stream::iter(runs)
            .map(|run| task::spawn(fill(partial.clone(), object.clone(), run, done.clone())));
        fills.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        let object = object.clone();
        blocking(move || {
            let partial = Arc::into_inner(partial)
                .ok_or_else(|| Error::failed("a download outlived its end"))?;
            let whole = partial
                .finish(file_name(&object.object.key), turn)
                .map_err(|error| object.cache.cannot_hold(error))?;
            // The file now stands in for its blocks.
            for block in 0..whole.blocks() {
                let path = object.cache.path(&object.key(Part::Block(block as u32)));
                if path.exists() {
                    object
                        .cache
                        .lock()
                        .and_then(|mut books| books.remove_unless_pinned(&path))
                        .ok();
                }
            }
            Ok(whole)
        })
        .await
    }

    /// The kept output of the command that `name` and `version` stand for. If there is none, this
    /// calls `run`, while others who ask wait, and keeps what it writes if it succeeds. It blocks.
    pub fn compute(
        cache: &Arc<Cache>,
        (name, version): (&str, &str),
        run: impl FnOnce(&mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let mut about = About { url: format!("run:{name}"), version: version.to_owned(), size: 0 };
        let (id, failed) = (ObjectId::new(&about.url, version), |error| cache.cannot_hold(error));
        if let Some(whole) = Self::find(cache, id) {
            return Ok(whole);
        }
        let _running = cache.take_turn(&format!("{id}.run")).map_err(failed)?;
        if let Some(whole) = Self::find(cache, id) {
            return Ok(whole);
        }
        let (mut draft, mut sums) = (Draft::new(&**cache, 0).map_err(failed)?, Vec::new());
        run(&mut |output| loop {
            let mut block = Vec::new();
            if output.take(BLOCK).read_to_end(&mut block).at("reading the output")? == 0 {
                return Ok(());
            }
            let written = draft
                .grow(about.size + block.len() as u64)
                .and_then(|()| draft.file().write_all_at(&block, about.size));
            written.map_err(|error| failed(error).at("the output"))?;
            sums.extend(checksum(about.size / BLOCK, &block));
            about.size += block.len() as u64;
        })?;
        let keep = || {
            draft.resize(about.size)?;
            let (unit, turn) = Unit::claim(cache, id, "", &about)?;
            unit.remove(&unit.content())?;
            draft.commit(&unit.path.join("partial"))?;
            let partial = Self::resume(unit, about.size)?;
            partial.sums.write_all_at(&sums, 0)?;
            partial.finish(file_name(name), turn)
        };
        keep().map_err(failed)
    }
}

/// Writes the blocks of `run` that are not there yet.
async fn fill(
    partial: Arc<Whole>,
    object: Arc<CachedObject>,
    run: Range<u64>,
    done: Arc<AtomicU64>,
) -> Result<()> {
    let span = |blocks: &Range<u64>| blocks.start * BLOCK..object.size().min(blocks.end * BLOCK);
    let (this, blocks) = (partial.clone(), run.clone());
    let missing = blocking(move || {
        Ok(blocks.filter(|&block| this.block(block).is_none()).collect::<Vec<_>>())
    })
    .await?;
    let is_cached = |block: u64| object.cache.contains(&object.key(Part::Block(block as u32)));
    for blocks in missing.chunk_by(|&a, &b| a + 1 == b && is_cached(a) == is_cached(b)) {
        let (first, partial) = (blocks[0], partial.clone());
        let bytes = object.peek(span(&(first..first + blocks.len() as u64))).await?;
        blocking(move || {
            partial.write(first, &bytes).map_err(|error| partial.unit.cache.cannot_hold(error))
        })
        .await?;
    }
    done.fetch_add(span(&run).end - span(&run).start, Relaxed);
    Ok(())
}
