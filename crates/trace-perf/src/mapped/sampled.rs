//! Finds out which files a recording's samples lead into, and keeps those in a build-id cache.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use debug_info::cache::{BuildIdCache, Part};
use debug_info::{Binary, BuildId, DebugSearch, ElfFile};
use kernel_tables::kallsyms::addresses_hidden;
use linux_perf_event_reader::constants::PERF_RECORD_MISC_KERNEL;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::MappedFiles;
use super::notes::{FileNotes, USUAL};
use super::roots::{self, Roots};
use super::{Change, Content, in_time_order};
use crate::attr::Attr;
use crate::host;
use crate::metadata::{KERNEL, Metadata};
use crate::raw_sample::RawSample;
use crate::record::{Layouts, Mmap, Record, kind};
use crate::tasks::Tasks;

/// The cache never takes the last of a disk.
const LEFT_FREE: u64 = 64 << 20;

/// Follows the rounds of a [`Sampler`](crate::Sampler).
pub struct SampledFiles {
    layouts: Layouts,
    attrs: Vec<Attr>,
    mapped: MappedFiles,
    tasks: Tasks<Content>,
    hit: FxHashSet<Content>,
    /// The processes all of whose code counts as hit.
    unwound: FxHashSet<i32>,
    is_kernel_hit: bool,
    /// For each path that the kernel gave no build id: its first file, and the mappings of others.
    without_id: FxHashMap<String, Vec<(MappedAt, usize)>>,
}

/// A process, and an address in it.
type MappedAt = (i32, u64);

impl SampledFiles {
    /// For the rounds of the sampler that `metadata` describes.
    pub fn new(metadata: &Metadata) -> Self {
        let (tasks, hit, unwound, without_id) = Default::default();
        Self {
            layouts: Layouts::new(metadata),
            attrs: metadata.events.iter().map(|event| event.attr).collect(),
            mapped: MappedFiles::new(),
            tasks,
            hit,
            unwound,
            is_kernel_hit: false,
            without_id,
        }
    }

    /// Takes a round as soon as it has been read, while most of its processes still run.
    pub fn observe(&mut self, round: &[u8]) {
        for (time, record) in in_time_order(round, &self.layouts) {
            match Change::of(&record) {
                Some(Change::Map(mmap)) => self.map(mmap, time != 0),
                Some(Change::Fork(child, parent)) => {
                    self.unwound.remove(&child.0);
                    self.tasks.fork(child, parent, true);
                }
                Some(Change::Exit(tid)) => self.tasks.exit(tid),
                None if record.kind == kind::SAMPLE => _ = self.sample(&record),
                _ => {}
            }
        }
        self.unwound.retain(|&pid| self.tasks.space(pid).is_some());
        self.mapped.end_round();
    }

    fn map(&mut self, mmap: Mmap, is_new: bool) {
        let (pid, path) = (mmap.pid, mmap.build_id.is_none().then(|| mmap.path.clone()));
        let mapping = self.mapped.map(mmap, is_new);
        if let (Some(path), Content::File(file)) = (path, mapping.object)
            && path.starts_with('/')
        {
            let files = self.without_id.entry(path).or_insert_with(|| vec![(USUAL, file)]);
            files.extend((files[0].1 != file).then_some(((pid, mapping.start), file)));
        }
        self.unwound.remove(&pid);
        self.tasks.map(pid, mapping);
    }

    fn sample(&mut self, record: &Record<'_>) -> Option<()> {
        let sample = RawSample::parse(record.body, &self.attrs[self.layouts.event_of(record)?])?;
        self.is_kernel_hit |= record.cpu_mode() == PERF_RECORD_MISC_KERNEL;
        let space = self.tasks.space(sample.pid)?;
        let mut chain = sample.callchain;
        let addresses = [sample.ip].into_iter().chain(std::iter::from_fn(|| chain.as_mut()?.u64()));
        // Where a copied stack leads is known only once it has been unwound.
        let is_copied = !sample.stack.is_empty() && self.unwound.insert(sample.pid);
        let all = space.within(0, if is_copied { u64::MAX } else { 0 });
        for mapping in addresses.filter_map(|address| space.find(address)).chain(all) {
            if let (true, Content::File(file)) = (self.hit.insert(mapping.object), mapping.object) {
                self.mapped.hold(file);
            }
        }
        Some(())
    }

    /// What the file has to say about its code, after the last round.
    pub fn notes(&self) -> FileNotes {
        let mut notes = FileNotes::default();
        let mut ids = FxHashMap::default();
        let is_hit = |file| self.hit.contains(&Content::File(file));
        let id_of = |file| is_hit(file).then(|| self.mapped.open(file)?.id()).flatten();
        for (path, files) in &self.without_id {
            if files.iter().any(|&(_, file)| is_hit(file)) {
                let noted = files.iter().map(|&(mapping, file)| {
                    let id = ids.entry(file).or_insert_with(|| id_of(file));
                    (mapping, id.clone().unwrap_or_else(BuildId::unknown))
                });
                notes.ids.insert(path.clone(), noted.collect());
            }
        }
        for content in &self.hit {
            if let &Content::Generated(pid) = content
                && let Some(text) = self.mapped.maps.text(pid, &self.mapped.roots)
            {
                notes.maps.insert(pid, text.into());
            }
        }
        notes
    }

    /// Copies the sampled files into `cache`, and gives a warning for each kind of failure.
    pub fn keep(&self, cache: &BuildIdCache) -> Vec<String> {
        let (mut gone, mut failure) = (BTreeSet::new(), None);
        for (index, file) in self.mapped.files.iter().enumerate() {
            if self.hit.contains(&Content::File(index)) {
                match self.keep_file(index, cache) {
                    Ok(is_kept) => gone.extend((!is_kept).then_some(&file.mmap.path)),
                    Err(error) => failure = Some(error),
                }
            }
        }
        failure = failure.or_else(|| self.keep_kernel(cache).err());
        let failure = failure.map(|error| {
            format!(
                "not all sampled files could be kept in {}: {error}\n  they lose their names once they change; \
                 set PERF_BUILDID_DIR to another folder, or record with -N",
                cache.folder().display()
            )
        });
        let gone = gone.first().map(|first| {
            let others = gone.len() - 1;
            let more = if others == 0 { String::new() } else { format!(" and {others} more") };
            format!(
                "{first}{more} could not be read while recording, and may get no names\n  \
                 give a copy of the process's files with --symfs when reading"
            )
        });
        failure.into_iter().chain(gone).collect()
    }

    /// False if the file is out of reach.
    fn keep_file(&self, index: usize, cache: &BuildIdCache) -> io::Result<bool> {
        let Mmap { path, build_id, .. } = &self.mapped.files[index].mmap;
        if !path.starts_with('/') {
            return Ok(true);
        }
        let Some((id, opened)) = self.mapped.open(index).and_then(|mut it| Some((it.id()?, it)))
        else {
            return Ok(build_id.as_ref().is_some_and(|id| cache.path(id, Part::Code).exists()));
        };
        add(cache, path, &id, Part::Code, &opened.file)?;
        if let Some(debug_file) = self.debug_file(index, &id) {
            add(cache, path, &id, Part::Debug, &debug_file)?;
        }
        Ok(true)
    }

    /// Leaves out the debug files of this machine's packages, which are large and can be had again.
    fn debug_file(&self, index: usize, id: &BuildId) -> Option<File> {
        let file = &self.mapped.files[index];
        let root = self.mapped.roots.path(file.root.unwrap_or(Roots::OWN))?;
        let path = debug_info::root::resolve(&root, file.mmap.path.as_ref()).ok()?;
        let elf = ElfFile::open(path).ok().filter(|elf| elf.expect_build_id(id).is_ok())?;
        let binary = Binary::new(elf, &DebugSearch::new(Some(root)));
        let path = binary.debug_elf().path();
        let found = roots::open_regular(path).filter(|_| path != binary.elf().path())?;
        let identity = |it: fs::Metadata| (it.dev(), it.ino());
        let here = roots::path_of(&found).canonicalize().ok();
        let is_packaged =
            here.filter(|path| path.starts_with("/usr/lib/debug")).is_some_and(|path| {
                path.metadata().map(identity).ok() == found.metadata().map(identity).ok()
            });
        (!is_packaged).then_some(found)
    }

    fn keep_kernel(&self, cache: &BuildIdCache) -> io::Result<()> {
        let lacks = |id: &BuildId, part| !cache.path(id, part).exists();
        if let Some(id) = host::kernel_build_id().filter(|_| self.is_kernel_hit)
            && lacks(&id, Part::Kallsyms)
            && let Ok(list) = fs::read("/proc/kallsyms")
            && !addresses_hidden(&list)
        {
            make_room(cache.folder(), list.len() as u64)?;
            // It shows where the kernel lies, which the kernel hides from other users.
            cache.add(KERNEL, &id, Part::Kallsyms, &*list, 0o600)?;
        }
        if let Some(vdso) = host::vdso()
            && let Some(id) = vdso.build_id().filter(|id| lacks(id, Part::Vdso))
        {
            cache.add(host::VDSO, id, Part::Vdso, vdso.bytes(), 0o644)?;
        }
        Ok(())
    }
}

fn add(cache: &BuildIdCache, name: &str, id: &BuildId, part: Part, file: &File) -> io::Result<()> {
    let about = file.metadata()?;
    // A stripped copy has the same id, and one of perf's hard links may have been overwritten.
    let is_as_good = |kept: ElfFile| {
        kept.bytes().len() as u64 >= about.len()
            && (id.is_of_content() || kept.expect_build_id(id).is_ok())
    };
    if ElfFile::open(cache.path(id, part)).is_ok_and(is_as_good) {
        return Ok(());
    }
    make_room(cache.folder(), about.len())?;
    cache.add(name, id, part, file, 0o600 | (about.mode() & 0o004))
}

#[allow(clippy::useless_conversion, reason = "the counts are 32 bits wide on some targets")]
fn make_room(folder: &Path, size: u64) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let disk = nix::sys::statvfs::statvfs(folder)?;
    let free = u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size().into());
    if disk.blocks() != 0 && free < size + LEFT_FREE {
        let reason = format!("less than {} MiB would be left free", LEFT_FREE >> 20);
        return Err(io::Error::new(ErrorKind::StorageFull, reason));
    }
    Ok(())
}
