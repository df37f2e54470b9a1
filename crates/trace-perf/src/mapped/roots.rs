//! The root folders of processes, held open. One may outlive its processes, and serves those that
//! end too soon to be asked for theirs.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use debug_info::root;

const MOST_ROOTS: usize = 64;

/// A folder's device and inode, and the mount namespace that it is seen in.
type Identity = [u64; 3];

/// The first is this process's own.
pub(super) struct Roots(Vec<(Identity, File)>);

impl Roots {
    pub(super) const OWN: usize = 0;

    pub(super) fn new() -> Self {
        let mut roots = Self(Vec::new());
        roots.of("self");
        roots
    }

    /// `None` if the process has ended, or is another user's.
    pub(super) fn of(&mut self, process: impl std::fmt::Display) -> Option<usize> {
        let folder = File::open(format!("/proc/{process}/root")).ok()?;
        let namespace = Path::new(&format!("/proc/{process}/ns/mnt")).metadata().ok()?.ino();
        let identity = folder.metadata().map(|it| [it.dev(), it.ino(), namespace]).ok()?;
        self.0.iter().position(|(known, _)| *known == identity).or_else(|| {
            (self.0.len() < MOST_ROOTS).then(|| {
                self.0.push((identity, folder));
                self.0.len() - 1
            })
        })
    }

    pub(super) fn all(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }

    /// A path that leads to the root for as long as it is held.
    pub(super) fn path(&self, root: usize) -> Option<PathBuf> {
        Some(path_of(&self.0.get(root)?.1))
    }

    pub(super) fn open(&self, root: usize, path: &str) -> Option<File> {
        open_in(&self.path(root)?, path)
    }
}

/// Opens `path` as a process with that root would.
pub(super) fn open_in(root: &Path, path: &str) -> Option<File> {
    open_regular(&root::resolve(root, path.as_ref()).ok()?)
}

/// Opening a FIFO could block, and opening a device could start it.
pub(super) fn open_regular(path: &Path) -> Option<File> {
    let open = || OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok();
    path.is_file().then(open)?.filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
}

pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
