//! Finds separate debug files, in the places where gdb and perf look.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::cache::{BuildIdCache, Part};
use crate::{BuildId, ElfFile, root};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Where a target system's files are on this machine.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    symfs: Option<PathBuf>,
}

/// The outcome of looking for a debug file.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub file: Option<ElfFile>,
    pub of_other_builds: Vec<PathBuf>,
}

impl DebugSearch {
    /// Looks under `symfs`, a copy of the target's root; without one, on this machine.
    pub fn new(symfs: Option<PathBuf>) -> Self {
        Self { symfs }
    }

    /// Where the target's `target_path` is on this machine.
    pub fn locate(&self, target_path: &Path) -> PathBuf {
        match &self.symfs {
            Some(root) => root.join(unrooted(target_path)),
            None => target_path.to_owned(),
        }
    }

    /// A file with the build id `id`, from the `.build-id` folders or perf's cache.
    pub fn by_build_id(&self, id: &BuildId) -> Option<ElfFile> {
        self.all_by_build_id(id).next()
    }

    /// Every such file: debug files first, which lack the code.
    #[doc(hidden)]
    pub fn all_by_build_id(&self, id: &BuildId) -> impl Iterator<Item = ElfFile> {
        let files = self.build_id_paths(id).into_iter().filter_map(|path| ElfFile::open(path).ok());
        files.filter(|file| file.expect_build_id(id).is_ok())
    }

    /// The build-id caches: the target's, then this user's.
    #[doc(hidden)]
    pub fn caches(&self) -> impl Iterator<Item = BuildIdCache> + use<> {
        let of_target =
            self.symfs.clone().into_iter().map(|root| BuildIdCache::new(root.join(".debug")));
        of_target.chain(BuildIdCache::of_user())
    }

    /// The debug file of `elf`. One with DWARF is preferred to one with only symbols.
    pub(crate) fn debug_file(&self, elf: &ElfFile) -> Found {
        let link = debug_link(elf);
        let mut paths = elf.build_id().map(|id| self.build_id_paths(id)).unwrap_or_default();
        paths.extend(self.named_paths(elf.path(), link.as_ref().map(|(name, _)| name.as_path())));
        if elf.build_id().is_none() && link.is_some() {
            // In a cache, where only its checksum can vouch for it.
            paths.push(elf.path().with_file_name(Part::Debug.file_name()));
        }
        let own_path = root::canonicalize(elf.path()).ok();
        let mut found = Found::default();
        for path in paths {
            let Ok(file) = ElfFile::open(&path) else { continue };
            if root::canonicalize(&path).ok() == own_path {
                continue;
            }
            let same_build = match (elf.build_id(), file.build_id(), &link) {
                (Some(own), Some(other), _) => own.matches(other),
                (_, _, Some((_, crc))) => crc32fast::hash(file.bytes()) == *crc,
                _ => false,
            };
            if !same_build {
                if !found.of_other_builds.contains(&path) {
                    found.of_other_builds.push(path);
                }
            } else if file.has_dwarf() {
                found.file = Some(file);
                break;
            } else if file.section(".symtab").is_some() && elf.section(".symtab").is_none() {
                found.file.get_or_insert(file);
            }
        }
        found
    }

    /// The file into which dwz moved the DWARF that `elf` shares with others.
    pub(crate) fn supplement(&self, elf: &ElfFile) -> Option<ElfFile> {
        let (name, id) = elf.object().ok()?.gnu_debugaltlink().ok()??;
        let (name, id) = (Path::new(OsStr::from_bytes(name)), BuildId::new(id));
        let path = if name.is_absolute() {
            self.locate(name)
        } else {
            root::canonicalize(elf.path()).ok()?.parent()?.join(name)
        };
        let named = ElfFile::open(path).ok().filter(|file| file.expect_build_id(&id).is_ok());
        named.or_else(|| self.by_build_id(&id))
    }

    fn build_id_paths(&self, id: &BuildId) -> Vec<PathBuf> {
        let mut roots = vec![self.locate(Path::new(DEBUG_ROOT))];
        if let Some(symfs) = &self.symfs {
            roots.extend([symfs.clone(), DEBUG_ROOT.into()]);
        }
        let entry = id.link();
        let mut paths: Vec<_> =
            roots.iter().map(|root| root.join(&entry).with_extension("debug")).collect();
        for cache in self.caches() {
            paths.extend([Part::Debug, Part::Code, Part::Vdso].map(|part| cache.path(id, part)));
        }
        paths
    }

    fn named_paths(&self, binary: &Path, link: Option<&Path>) -> Vec<PathBuf> {
        let binary = root::canonicalize(binary).unwrap_or_else(|_| binary.to_owned());
        let (Some(folder), Some(own_name)) = (binary.parent(), binary.file_name()) else {
            return Vec::new();
        };
        let symfs = self.symfs.as_ref().and_then(|symfs| root::canonicalize(symfs).ok());
        let on_target =
            symfs.as_ref().and_then(|root| folder.strip_prefix(root).ok()).unwrap_or(folder);
        let mirror = self.locate(Path::new(DEBUG_ROOT)).join(unrooted(on_target));
        let mut suffixed = own_name.to_owned();
        suffixed.push(".debug");
        let mut paths = vec![
            mirror.join(&suffixed),
            mirror.join(own_name),
            folder.join(".debug").join(own_name),
        ];
        let name = link.unwrap_or(Path::new(&suffixed));
        let mut folders = vec![folder.to_owned(), folder.join(".debug"), mirror];
        if let Some(root) = symfs {
            let twin = root.join(unrooted(on_target));
            folders.extend([twin.join(".debug"), twin, root]);
        }
        paths.splice(..0, folders.iter().map(|folder| folder.join(name)));
        paths
    }
}

fn unrooted(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn debug_link(elf: &ElfFile) -> Option<(PathBuf, u32)> {
    let (name, crc) = elf.object().ok()?.gnu_debuglink().ok()??;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?.into(), crc))
}
