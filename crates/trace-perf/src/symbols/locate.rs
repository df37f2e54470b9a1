//! Finds the very file that was mapped: at its path, in its process's root, or in a build-id cache.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use debug_info::{BuildId, ElfFile, Machine, root};

use super::jit::{self, PerfMap};
use super::{Finder, Object};
use crate::error::Warning;
use crate::host::{self, Region};

/// The first mapping of an object.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub pid: i32,
    pub start: u64,
    pub inode: Option<u64>,
}

impl Object {
    pub(super) fn find(&self, finder: &Finder) -> Option<ElfFile> {
        if jit::is_map(&self.path) {
            return None;
        }
        let open = |path: &PathBuf| {
            let elf = ElfFile::open(path).map_err(|error| error.to_string())?;
            self.check(elf, finder)
        };
        let reject = |reason| finder.warn(Warning::Rejected(reason));
        // Opening a FIFO or a device that a file names could block.
        let mut guesses = self.guesses.iter().filter(|path| path.is_file());
        if let Some(elf) = guesses.find_map(|path| open(path).map_err(reject).ok()) {
            return Some(elf);
        }
        // What now has the name of a deleted file is the same only if its build id says so.
        let path = self.path.strip_suffix(" (deleted)").filter(|_| self.build_id.is_some());
        let path = path.unwrap_or(&self.path);
        let recorded = path.starts_with('/').then(|| finder.search.locate(Path::new(path)));
        let at_path = recorded.as_ref().filter(|path| path.is_file());
        let problem = match at_path.map(|path| self.check_inode(path, finder).and(open(path))) {
            Some(Ok(elf)) => return Some(elf),
            Some(Err(reason)) => Some(Warning::Rejected(reason)),
            None => recorded.map(Warning::Missing),
        };
        let in_process = || self.ways_through_process(finder)?.find_map(|path| open(&path).ok());
        let found = self.find_by_build(finder).or_else(in_process);
        problem.filter(|_| found.is_none()).into_iter().for_each(|problem| finder.warn(problem));
        found
    }

    /// The names of generated code. Most processes have none.
    pub(super) fn find_map(&self, finder: &Finder) -> PerfMap {
        if let Some(text) = &self.stored_map {
            return PerfMap::parse(text);
        }
        // A process in a container names the file by the pid that it has there.
        let path = match self.running_process(finder) {
            Some((pid, _)) => {
                let name = jit::map_path(host::status(pid, "NSpid:").unwrap_or(pid as u32));
                root::resolve(format!("/proc/{pid}/root").as_ref(), name.as_ref()).ok()
            }
            None => Some(finder.search.locate(Path::new(&*self.path))),
        };
        let bytes = path.filter(|path| path.is_file()).and_then(|path| std::fs::read(path).ok());
        PerfMap::parse(&String::from_utf8_lossy(&bytes.unwrap_or_default()))
    }

    /// The process that mapped this, with the mapping, if it still runs here.
    fn running_process(&self, finder: &Finder) -> Option<(i32, Region)> {
        let Origin { pid, start, inode } = self.origin.filter(|_| finder.is_local)?;
        // Seen from outside, a path in a chroot is longer.
        let is_same = |region: &Region| {
            let has_inode =
                |inode| region.inode.parse().is_ok_and(|it| host::is_same_inode(it, inode));
            let has_path = region.path.trim_end_matches(" (deleted)").ends_with(&*self.path);
            jit::is_map(&self.path) || inode.map_or(has_path, has_inode)
        };
        let mut regions = host::regions(&pid.to_string()).into_iter();
        let region = regions.find(|region| (region.start..region.end).contains(&start))?;
        is_same(&region).then_some((pid, region))
    }

    fn ways_through_process(&self, finder: &Finder) -> Option<impl Iterator<Item = PathBuf>> {
        let (pid, Region { start, end, .. }) = self.running_process(finder)?;
        let in_root = root::resolve(format!("/proc/{pid}/root").as_ref(), Path::new(&*self.path));
        let in_root = in_root.ok().filter(|path| self.check_inode(path, finder).is_ok());
        // Only root may use the second, which leads even to a deleted file.
        Some(in_root.into_iter().chain([format!("/proc/{pid}/map_files/{start:x}-{end:x}").into()]))
    }

    fn find_by_build(&self, finder: &Finder) -> Option<ElfFile> {
        if &*self.path == host::VDSO {
            let stored =
                finder.vdso.clone().and_then(|image| ElfFile::from_bytes(host::VDSO, image).ok());
            let own =
                || host::vdso().filter(|_| self.build_id.is_some() || finder.is_running_kernel);
            if let Some(elf) = stored.or_else(own).and_then(|elf| self.check(elf, finder).ok()) {
                return Some(elf);
            }
        }
        // File offsets mean nothing in a debug file that lacks the code; the kernel has none.
        let has_code = |elf: &ElfFile| {
            let mut sections = elf.sections().iter();
            sections.any(|section| section.executable && section.file_offset.is_some())
        };
        let id = self.build_id.as_ref().filter(|id| **id != BuildId::unknown())?;
        finder.search.all_by_build_id(id).find(|elf| self.number == 0 || has_code(elf))
    }

    /// Without a build id, only the inode tells a container's file or an older build from this one.
    fn check_inode(&self, path: &Path, finder: &Finder) -> Result<(), String> {
        let applies = finder.is_local && self.build_id.is_none();
        match (self.origin.and_then(|origin| origin.inode).filter(|_| applies), path.metadata()) {
            (Some(inode), Ok(file)) if !host::is_same_inode(inode, file.ino()) => {
                Err(debug_info::Error::Changed(path.to_owned()).to_string())
            }
            _ => Ok(()),
        }
    }

    fn check(&self, elf: ElfFile, finder: &Finder) -> Result<ElfFile, String> {
        if let Some(id) = &self.build_id {
            elf.expect_build_id(id).map_err(|error| error.to_string())?;
        }
        match &finder.arch {
            Some(arch) if !runs_on(elf.machine(), arch) => {
                Err(format!("{} is not built for {arch}", elf.path().display()))
            }
            _ => Ok(elf),
        }
    }
}

fn runs_on(machine: Machine, arch: &str) -> bool {
    let is_x86 = arch.starts_with("x86") || arch.ends_with("86");
    let is_arm = arch.starts_with("arm") || arch.starts_with("aarch64");
    match machine {
        Machine::X86_64 | Machine::X86 => !is_arm,
        Machine::Arm | Machine::Arm64 => !is_x86,
        _ => !is_arm && !is_x86,
    }
}
