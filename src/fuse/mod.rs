//! The tree as a kernel filesystem. Only this folder names `fuser`.

mod answer;
mod filesystem;
mod handles;
mod second_try;
pub mod table;
#[cfg(test)]
mod tests;
mod vigil;

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fuser::{Config, MountOption, Session, SessionACL};
use rustix::fs::Access;
use rustix::io::Errno;
use tokio::sync::oneshot;

use crate::base::{Context, Error, Result};
use crate::tree::Tree;
use filesystem::Filesystem;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Access")]
#[group(id = "fuse_options")]
pub struct Options {
    /// Let other users read the mount
    #[arg(long)]
    pub allow_other: bool,

    /// Make store/ read-only too
    #[arg(long, alias = "ro")]
    pub read_only: bool,

    /// The user that the files show as their owner [default: yours]
    #[arg(long, value_name = "N")]
    pub uid: Option<u32>,

    /// The group that the files show [default: yours]
    #[arg(long, value_name = "N")]
    pub gid: Option<u32>,

    /// Verify every read of files/, and never let the kernel read a cached file directly
    #[arg(long)]
    pub no_passthrough: bool,
}

pub struct Mounted {
    directory: PathBuf,
    entry: Option<table::Mount>,
    ended: oneshot::Receiver<std::io::Result<()>>,
}

/// Fails with advice if this machine or container cannot mount at all.
pub fn check_available() -> Result<()> {
    match rustix::fs::access("/dev/fuse", Access::READ_OK | Access::WRITE_OK) {
        Err(Errno::NOENT) => Err(Error::failed(format!("/dev/fuse is missing. {NO_FUSE}"))),
        Err(Errno::ACCESS) => {
            Err(Error::failed("/dev/fuse is not open to this user; its mode should be 0666"))
        }
        _ => Ok(()),
    }
}

const NO_FUSE: &str = "In Docker, add `--device /dev/fuse --cap-add SYS_ADMIN`; in Kubernetes, mount \
    from a privileged sidecar; on a host, run `modprobe fuse`. `recordfs cat` and `recordfs serve` \
    give the same files without FUSE";

impl Mounted {
    pub fn new(tree: Arc<Tree>, directory: &Path, options: &Options) -> Result<Self> {
        let mut config = Config::default();
        config.mount_options = vec![
            MountOption::FSName(table::NAME.to_owned()),
            MountOption::Subtype(table::NAME.to_owned()),
            MountOption::NoAtime,
            MountOption::NoDev,
            MountOption::NoSuid,
        ];
        config.mount_options.extend(options.read_only.then_some(MountOption::RO));
        config.acl = if options.allow_other { SessionACL::All } else { SessionACL::Owner };
        // Nothing blocks on this thread. With only one, a batch that is closed unread is back in
        // the queue before the next open is answered.
        config.n_threads = Some(1);
        let filesystem = Filesystem::new(tree, options);
        let (handles, vigil) = (filesystem.handles(), filesystem.vigil());
        let session = Session::new(filesystem, directory, &config).map_err(|error| {
            let advice = match error.kind() {
                std::io::ErrorKind::NotFound => "Install fuse3, which has fusermount3",
                _ => NO_FUSE,
            };
            let problem = Error::from(error).to_string();
            Error::failed(format!("cannot mount: {}. {advice}", problem.trim()))
                .at(directory.display())
        })?;
        handles.notifier.get_or_init(|| session.notifier());
        vigil.device.set(session.as_fd().try_clone_to_owned()?).ok();
        let (end, ended) = oneshot::channel();
        let thread = std::thread::Builder::new().name("fuse".to_owned());
        thread.spawn(move || end.send(session.run())).at("starting a thread")?;
        Ok(Self { directory: directory.to_owned(), entry: table::at(directory)?, ended })
    }

    /// Waits until it has been unmounted from outside.
    pub async fn ended(&mut self) -> Result<()> {
        (&mut self.ended)
            .await
            .unwrap_or_else(|_| Err(std::io::Error::other("the FUSE thread died")))
            .at("serving")
    }

    /// Takes the mount away even if it is busy, unless another has replaced it.
    pub fn detach(&self) -> Result<()> {
        match table::at(&self.directory)? {
            Some(mount) if Some(&mount) == self.entry.as_ref() => {
                // Requests are answered in order, so after this one every close has been seen.
                mount.is_dead();
                mount.unmount(true)
            }
            _ => Ok(()),
        }
    }
}
