//! Opens the very file that a mapping is of.

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use debug_info::{BuildId, ElfFile};
use rustc_hash::FxHashMap;

use super::Content;
use super::maps::PerfMaps;
use super::roots::{self, Roots};
use crate::host;
use crate::record::Mmap;
use crate::symbols::jit;
use crate::tasks::Mapping;

/// Leaves descriptors to spare under the usual limit of 1,024. Further files are opened when needed.
const MOST_HELD: usize = 512;

pub(super) struct MappedFile {
    /// Its first mapping, as the kernel described it.
    pub mmap: Mmap,
    /// The root of the process that mapped it first.
    pub root: Option<usize>,
    held: Option<Opened>,
}

/// A file that has been checked against its mapping.
pub(super) struct Opened {
    pub file: File,
    build_id: Option<BuildId>,
    modified: Option<SystemTime>,
}

pub(super) struct MappedFiles {
    pub files: Vec<MappedFile>,
    pub roots: Roots,
    pub maps: PerfMaps,
    by_identity: FxHashMap<(String, Option<BuildId>, Option<u64>), usize>,
    held: usize,
    /// The latest process, with its root.
    asked: Option<(i32, Option<usize>)>,
}

impl MappedFiles {
    pub(super) fn new() -> Self {
        let (files, by_identity, maps) = Default::default();
        Self { files, roots: Roots::new(), maps, by_identity, held: 0, asked: None }
    }

    /// The file of a process that ran before the start is left closed: most are never needed.
    pub(super) fn map(&mut self, mut mmap: Mmap, is_new: bool) -> Mapping<Content> {
        let Mmap { pid, start, length, file_offset, .. } = mmap;
        let end = start.saturating_add(length);
        let known = self.asked.filter(|(asked, _)| *asked == pid);
        let (_, root) = *self.asked.insert(known.unwrap_or_else(|| (pid, self.roots.of(pid))));
        if jit::is_anonymous(&mmap.path) {
            self.maps.expect(pid, root, is_new);
            return Mapping { start, end, file_offset: start, object: Content::Generated(pid) };
        }
        if mmap.build_id.is_none() && mmap.inode.is_none() {
            let regions = host::regions(&pid.to_string());
            let region = regions.iter().find(|region| region.start == start);
            mmap.inode = region.and_then(|region| region.inode.parse().ok());
        }
        let identity = (mmap.path.clone(), mmap.build_id.clone(), mmap.inode);
        let index = *self.by_identity.entry(identity).or_insert(self.files.len());
        if index == self.files.len() {
            self.files.push(MappedFile { mmap, root, held: None });
        } else if self.files[index].held.is_none() && root.is_some() {
            self.files[index] = MappedFile { mmap, root, held: None };
        }
        if is_new {
            self.hold(index);
        }
        Mapping { start, end, file_offset, object: Content::File(index) }
    }

    pub(super) fn end_round(&mut self) {
        self.asked = None;
        self.maps.look(&self.roots);
    }

    pub(super) fn hold(&mut self, index: usize) {
        if self.files[index].held.is_none() && self.held < MOST_HELD {
            self.files[index].held = self.find(&self.files[index]);
            self.held += usize::from(self.files[index].held.is_some());
        }
    }

    /// The file at its start, unless it is gone or has been overwritten.
    pub(super) fn open(&self, index: usize) -> Option<Opened> {
        let Some(Opened { file, build_id, modified }) = &self.files[index].held else {
            return self.find(&self.files[index]);
        };
        let opened = Opened::new(File::open(roots::path_of(file)).ok()?)?;
        let is_same = opened.build_id == *build_id;
        (is_same && (build_id.is_some() || opened.modified == *modified)).then_some(opened)
    }

    fn find(&self, MappedFile { mmap, root, .. }: &MappedFile) -> Option<Opened> {
        let Mmap { pid, start, length, path, .. } = mmap;
        if !path.starts_with('/') {
            return None;
        }
        let process = Path::new("/proc").join(pid.to_string());
        let range = format!("map_files/{start:x}-{:x}", start.wrapping_add(*length));
        let is_it = |file: File| {
            let inode = file.metadata().ok()?.ino();
            let has_inode = mmap.inode.is_some_and(|it| host::is_same_inode(it, inode));
            let opened = (has_inode || mmap.build_id.is_some()).then(|| Opened::new(file))??;
            let has_id = |id| opened.build_id.as_ref().is_some_and(|own| own.matches(id));
            mmap.build_id.as_ref().is_none_or(has_id).then_some(opened)
        };
        let in_process = |link: &str| is_it(roots::open_regular(&process.join(link))?);
        let mut roots = root.iter().copied().chain(self.roots.all());
        in_process(&range)
            .or_else(|| is_it(roots::open_in(&process.join("root"), path)?))
            .or_else(|| roots.find_map(|root| is_it(self.roots.open(root, path)?)))
            .or_else(|| in_process("exe"))
    }
}

impl Opened {
    fn new(file: File) -> Option<Self> {
        let build_id = ElfFile::open(roots::path_of(&file)).ok()?.build_id().cloned();
        Some(Self { modified: file.metadata().ok()?.modified().ok(), build_id, file })
    }

    /// Its build id, or what stands in for one.
    pub(super) fn id(&mut self) -> Option<BuildId> {
        self.build_id.clone().or_else(|| {
            let id = BuildId::of_content(&self.file).ok();
            self.file.rewind().ok().and(id)
        })
    }
}
