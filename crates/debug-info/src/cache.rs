//! The folder in which perf and tcmd keep the files that were sampled, by build id.
//!
//! A build's files lie in `PATH/ID/`, and the link `.build-id/AB/CDEF…` leads there.

use std::env;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::BuildId;

/// What is kept of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The program or library.
    Code,
    /// Its separate debug file.
    Debug,
    /// The library that the kernel maps into every process.
    Vdso,
    /// The kernel's list of symbols.
    Kallsyms,
}

impl Part {
    /// Its name in a build's folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Code => "elf",
            Self::Debug => "debug",
            Self::Vdso => "vdso",
            Self::Kallsyms => "kallsyms",
        }
    }
}

/// Where one build goes, relative to a cache.
#[derive(Debug)]
pub struct Entry {
    /// The folder of its files.
    pub folder: PathBuf,
    /// The link by which it is found.
    pub link: PathBuf,
}

impl Entry {
    /// For the build `id` of the file that was recorded as `name`.
    pub fn new(name: &str, id: &BuildId) -> Self {
        let name = Path::new(name.strip_suffix(" (deleted)").unwrap_or(name));
        let inside = name.components().filter(|part| matches!(part, Component::Normal(_)));
        Self { folder: inside.collect::<PathBuf>().join(id.to_string()), link: id.link() }
    }

    /// What the link holds.
    pub fn link_target(&self) -> PathBuf {
        Path::new("../..").join(&self.folder)
    }
}

/// A build-id cache. It need not exist yet.
#[derive(Clone, Debug)]
pub struct BuildIdCache(PathBuf);

impl BuildIdCache {
    /// The cache in `folder`.
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// `$PERF_BUILDID_DIR`, or else `~/.debug`.
    pub fn of_user() -> Option<Self> {
        let named = env::var_os("PERF_BUILDID_DIR").filter(|folder| !folder.is_empty());
        named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".debug"))).map(Self)
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where that part of a build is, if it is kept.
    pub fn path(&self, id: &BuildId, part: Part) -> PathBuf {
        self.0.join(id.link()).join(part.file_name())
    }

    /// Keeps `content` as a file of the permissions `mode`, in place of any that is there.
    ///
    /// It is a copy. A hard link would change with the original, when that is overwritten.
    pub fn add(
        &self,
        name: &str,
        id: &BuildId,
        part: Part,
        mut content: impl Read,
        mode: u32,
    ) -> io::Result<()> {
        let path = self.make_folder(&Entry::new(name, id))?.join(part.file_name());
        let draft = path.with_extension(std::process::id().to_string());
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        let copied = io::copy(&mut content, &mut file).and_then(|_| fs::rename(&draft, path));
        copied.inspect_err(|_| drop(fs::remove_file(draft)))
    }

    /// A build that is already kept under another name stays there.
    fn make_folder(&self, entry: &Entry) -> io::Result<PathBuf> {
        let link = self.0.join(&entry.link);
        if link.is_dir() {
            return Ok(link);
        }
        fs::create_dir_all(self.0.join(&entry.folder))?;
        link.parent().map(fs::create_dir_all).transpose()?;
        // Its folder may have been deleted by hand.
        let _ = fs::remove_file(&link);
        match symlink(entry.link_target(), &link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(link),
        }
    }
}
