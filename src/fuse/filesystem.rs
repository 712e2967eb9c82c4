//! Translates the kernel's requests into calls on the tree.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileAttr, FileHandle, FileType, FopenFlags, Generation,
    INodeNo, InitFlags, KernelConfig, LockOwner, Notifier, OpenFlags, Owner, RenameFlags,
    ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen,
    ReplyStatfs, Request, RequestId, TimeOrNow,
};
use parking_lot::Mutex;

use super::Options;
use super::answer::{Answers, OnSignal, Subject};
use crate::tree::{Attr, Caching, DirEntry, Ino, OpenFile, Tree};

/// What is stable never changes while the mount lives.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
/// Pushing a small record into the page cache as it is opened saves the reader two round trips.
const LARGEST_PREFILL: usize = 128 << 10;
/// The kernel's default of 12 lets a few stalled read-aheads hold up every close.
const BACKGROUND_REQUESTS: u16 = 1024;
/// The least that an entry takes in a reply to `readdir`.
const DIRENT: usize = 32;
/// The offsets of `.` and `..` come before the tree's own.
const DOTS: u64 = 2;

#[derive(Default)]
struct Handles {
    files: HashMap<u64, Arc<OpenFile>>,
    /// How many each inode has.
    per_inode: HashMap<Ino, u32>,
    last: u64,
}

/// What replies that are sent later need too.
struct Shared {
    tree: Arc<Tree>,
    handles: Mutex<Handles>,
    notifier: Arc<OnceLock<Notifier>>,
    owner: (u32, u32),
}

pub struct Filesystem {
    shared: Arc<Shared>,
    answers: Answers,
}

fn ttl(is_stable: bool) -> Duration {
    if is_stable { FOREVER } else { Duration::ZERO }
}

fn kind(is_directory: bool) -> FileType {
    if is_directory { FileType::Directory } else { FileType::RegularFile }
}

impl Shared {
    fn attr(&self, ino: Ino, attr: &Attr) -> FileAttr {
        let time = attr.modified;
        FileAttr {
            ino: INodeNo(ino.0),
            size: attr.size,
            blocks: attr.size.div_ceil(512),
            atime: time,
            mtime: time,
            ctime: time,
            crtime: time,
            kind: kind(attr.is_directory),
            perm: if attr.is_directory { 0o555 } else { 0o444 },
            // For a folder, 1 tells `find` that the count of subfolders is unknown.
            nlink: 1,
            uid: self.owner.0,
            gid: self.owner.1,
            rdev: 0,
            // C and Python size their buffers by this.
            blksize: 128 << 10,
            flags: 0,
        }
    }

    fn send_entry(&self, reply: ReplyEntry, attr: Attr) {
        // A generated file's attributes must be asked for again, to get its shown inode and size.
        let (name, own) = (ttl(attr.name_is_stable), ttl(attr.name_is_stable && attr.is_stable));
        reply.entry_with_ttls(&own, &name, &self.attr(attr.ino, &attr), Generation(0));
    }

    fn send_open(&self, reply: ReplyOpen, ino: Ino, file: OpenFile) {
        let caching = file.caching();
        let mut handles = self.handles.lock();
        handles.last += 1;
        let handle = handles.last;
        handles.files.insert(handle, Arc::new(file));
        let others = handles.per_inode.entry(ino).or_default();
        // Storing waits for the page's lock. Another handle's pending read could hold that, and
        // would wait for this thread in turn.
        if let (Caching::Prefill(bytes), 0, Some(notifier)) =
            (&caching, *others, self.notifier.get())
            && bytes.len() <= LARGEST_PREFILL
        {
            notifier.store(INodeNo(ino.0), 0, bytes).ok();
        }
        *others += 1;
        drop(handles);
        let flags = match caching {
            Caching::Never => FopenFlags::FOPEN_DIRECT_IO,
            Caching::Keep | Caching::Prefill(_) => FopenFlags::FOPEN_KEEP_CACHE,
        };
        reply.opened(FileHandle(handle), flags | FopenFlags::FOPEN_NOFLUSH);
    }
}

impl Filesystem {
    pub fn new(tree: Arc<Tree>, options: &Options) -> Self {
        let owner = (
            options.uid.unwrap_or(rustix::process::geteuid().as_raw()),
            options.gid.unwrap_or(rustix::process::getegid().as_raw()),
        );
        let shared = Shared {
            tree: tree.clone(),
            handles: Mutex::default(),
            notifier: Arc::default(),
            owner,
        };
        Self { shared: Arc::new(shared), answers: Answers::new(tree) }
    }

    /// To be filled once there is a session.
    pub fn notifier(&self) -> Arc<OnceLock<Notifier>> {
        self.shared.notifier.clone()
    }

    fn tree(&self) -> Arc<Tree> {
        self.shared.tree.clone()
    }
}

impl fuser::Filesystem for Filesystem {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Without parallel lookups, one that stalls blocks all others in its folder, unkillably.
        // An older kernel may lack either; it then only loses that.
        config.add_capabilities(InitFlags::FUSE_PARALLEL_DIROPS).ok();
        config.add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP).ok();
        config.set_max_background(BACKGROUND_REQUESTS).ok();
        Ok(())
    }

    fn interrupt(&self, _: &Request, id: RequestId) -> Result<(), Errno> {
        self.answers.interrupt(id)
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let Some(name) = name.to_str().map(Arc::<str>::from) else {
            return reply.error(Errno::ENOENT);
        };
        let (parent, tree, shared) = (Ino(parent.0), self.tree(), self.shared.clone());
        let subject = Subject { ino: parent, name: Some(name.clone()) };
        let work = async move { tree.lookup(parent, &name).await };
        self.answers.answer(
            (request, subject, OnSignal::Linger),
            reply,
            work,
            move |reply, attr| shared.send_entry(reply, attr),
        );
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.shared.tree.forget(Ino(ino.0), lookups);
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let (ino, tree, shared) = (Ino(ino.0), self.tree(), self.shared.clone());
        let work = async move { tree.attr(ino).await };
        self.answers.answer(
            (request, ino.into(), OnSignal::Linger),
            reply,
            work,
            move |reply, attr| {
                reply.attr(&ttl(attr.is_stable), &shared.attr(attr.shown_ino, &attr));
            },
        );
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        if flags.0 & (libc::O_ACCMODE | libc::O_TRUNC) != libc::O_RDONLY {
            return reply.error(Errno::EROFS);
        }
        let (ino, tree, shared) = (Ino(ino.0), self.tree(), self.shared.clone());
        let on_signal = if tree.is_queue(ino) { OnSignal::Cancel } else { OnSignal::Linger };
        self.answers.tally();
        let work = async move { tree.open(ino).await };
        self.answers.answer((request, ino.into(), on_signal), reply, work, move |reply, file| {
            shared.send_open(reply, ino, file)
        });
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let Some(file) = self.shared.handles.lock().files.get(&handle.0).cloned() else {
            return reply.error(Errno::EBADF);
        };
        let work = async move { file.read(offset, size.into()).await };
        self.answers.answer(
            (request, Ino(ino.0).into(), OnSignal::Linger),
            reply,
            work,
            |reply, bytes| reply.data(&bytes),
        );
    }

    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _runtime = self.answers.runtime().enter();
        let mut handles = self.shared.handles.lock();
        let file = handles.files.remove(&handle.0);
        if let Some(left) = handles.per_inode.remove(&Ino(ino.0)).filter(|&had| had > 1) {
            handles.per_inode.insert(Ino(ino.0), left - 1);
        }
        drop((handles, file));
        reply.ok();
    }

    fn readdir(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        reply: ReplyDirectory,
    ) {
        let (ino, tree, most) = (Ino(ino.0), self.tree(), reply.remaining_capacity() / DIRENT + 1);
        let work = async move { tree.list(ino, offset.saturating_sub(DOTS), most).await };
        self.answers.answer(
            (request, ino.into(), OnSignal::Linger),
            reply,
            work,
            move |mut reply, entries| {
                let dots = [".", ".."].into_iter().zip(1..).skip(offset as usize);
                let dots = dots.map(|(name, next)| DirEntry {
                    name: name.to_owned(),
                    ino,
                    is_directory: true,
                    next,
                });
                let entries =
                    entries.into_iter().map(|entry| DirEntry { next: entry.next + DOTS, ..entry });
                dots.chain(entries).any(|entry| {
                    reply.add(
                        INodeNo(entry.ino.0),
                        entry.next,
                        kind(entry.is_directory),
                        entry.name,
                    )
                });
                reply.ok();
            },
        );
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (parent, name, tree) =
            (Ino(parent.0), Arc::<str>::from(name.to_string_lossy()), self.tree());
        let subject = Subject { ino: parent, name: Some(name.clone()) };
        let work = async move { tree.remove_directory(parent, &name) };
        self.answers
            .answer((request, subject, OnSignal::Finish), reply, work, |reply, ()| reply.ok());
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        const BLOCK: u32 = 4096;
        /// The longest name that the kernel passes on; a session's can be long.
        const NAME_MAX: u32 = 1024;
        let cache = self.shared.tree.cache();
        let [all, free] = [cache.limit(), cache.limit().saturating_sub(cache.used())]
            .map(|bytes| bytes / u64::from(BLOCK));
        reply.statfs(all, free, free, 0, 0, BLOCK, NAME_MAX, BLOCK);
    }

    fn access(&self, _: &Request, _: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        if mask.contains(AccessFlags::W_OK) { reply.error(Errno::EROFS) } else { reply.ok() }
    }

    fn setattr(
        &self,
        _: &Request,
        _: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        reply.error(Errno::EROFS);
    }

    fn create(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        reply.error(Errno::EROFS);
    }

    fn mknod(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        reply.error(Errno::EROFS);
    }

    fn mkdir(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        reply.error(Errno::EROFS);
    }

    fn unlink(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EROFS);
    }

    fn symlink(&self, _: &Request, _: INodeNo, _: &OsStr, _: &Path, _: Owner, reply: ReplyEntry) {
        reply.error(Errno::EROFS);
    }

    fn link(&self, _: &Request, _: INodeNo, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.error(Errno::EROFS);
    }

    fn rename(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: INodeNo,
        _: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        reply.error(Errno::EROFS);
    }
}
