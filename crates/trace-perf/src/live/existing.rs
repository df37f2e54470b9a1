//! Records for what was there before sampling began: the kernel reports only changes.

use std::fs::File;
use std::io::Read;

use debug_info::{BuildId, module_name};
use kernel_tables::kallsyms::address_in;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_MMAP_BUILD_ID,
    PERF_RECORD_MISC_MMAP_DATA, PERF_RECORD_MISC_USER,
};
use rustc_hash::FxHashMap;

use super::scope::Scope;
use crate::attr::Attr;
use crate::cursor::Put;
use crate::host::{self, Region};
use crate::metadata::{FileBuildId, KERNEL, Metadata};
use crate::record::{kind, put_record, trailer_words};

/// Made-up records. Their time is 0, so readers take them first.
pub(super) struct Existing<'a> {
    out: &'a mut Vec<u8>,
    trailer_words: u64,
    /// By path and inode.
    build_ids: FxHashMap<(String, String), Option<BuildId>>,
}

impl<'a> Existing<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>, first_event: &Attr) -> Self {
        Self { out, trailer_words: trailer_words(first_event), build_ids: FxHashMap::default() }
    }

    pub(super) fn put(&mut self, kind: u32, misc: u16, fill: impl FnOnce(&mut Vec<u8>)) {
        put_record(self.out, kind, misc, |out| {
            fill(out);
            (0..self.trailer_words).for_each(|_| out.put_u64(0));
        });
    }

    /// The kernel and its modules. False if their addresses are hidden.
    pub(super) fn kernel(&mut self, metadata: &mut Metadata) -> bool {
        let (anchor, start, end) = kernel_text().unwrap_or(("_text", 0, 0));
        self.kernel_mapping(&format!("{KERNEL}{anchor}"), start, end.saturating_sub(start), start);
        let mut note = |path: &str, id| {
            metadata.build_ids.extend(Option::map(id, |id| FileBuildId {
                path: path.to_owned(),
                id,
                kernel: true,
            }))
        };
        note(KERNEL, host::kernel_build_id());
        let folder = format!("/lib/modules/{}", metadata.os_release.as_deref().unwrap_or_default());
        let dependencies = host::read(format!("{folder}/modules.dep")).unwrap_or_default();
        let files = dependencies
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(file, _)| (module_name(file), file));
        let files: FxHashMap<_, _> = files.collect();
        for (address, size, name) in modules() {
            let path = files
                .get(&name)
                .map_or_else(|| format!("[{name}]"), |file| format!("{folder}/{file}"));
            self.kernel_mapping(&path, address, size, 0);
            note(
                &path,
                host::build_id_in_notes(format!("/sys/module/{name}/notes/.note.gnu.build-id")),
            );
        }
        start != 0
    }

    fn kernel_mapping(&mut self, path: &str, start: u64, length: u64, anchor: u64) {
        self.put(kind::MMAP, PERF_RECORD_MISC_KERNEL, |out| {
            [u32::MAX, 0].into_iter().for_each(|id| out.put_u32(id));
            [start, length, anchor].into_iter().for_each(|word| out.put_u64(word));
            out.put_padded(path.as_bytes(), 8);
        });
    }

    pub(super) fn tasks(&mut self, scope: &Scope) {
        match scope {
            Scope::Command(pid) => self.thread(*pid, *pid),
            Scope::Processes(ids) | Scope::Threads(ids) => {
                let mut pids: Vec<_> = ids.iter().filter_map(|&id| process_of(id)).collect();
                pids.sort_unstable();
                pids.dedup();
                pids.into_iter().for_each(|pid| self.process(pid));
            }
            Scope::System | Scope::Cpus(_) => {
                host::ids_in("/proc").into_iter().for_each(|pid| self.process(pid))
            }
        }
    }

    fn process(&mut self, pid: u32) {
        self.thread(pid, pid);
        let regions = host::regions(&pid.to_string());
        let has_code =
            |path: &str| regions.iter().any(|region| region.executable && region.path == path);
        // perf looks for a file's unwind tables in its other mappings.
        for region in regions.iter().filter(|region| {
            region.executable || (!region.path.is_empty() && has_code(&region.path))
        }) {
            self.mapping(pid, region);
        }
        for tid in host::ids_in(format!("/proc/{pid}/task")).into_iter().filter(|&tid| tid != pid) {
            self.put(kind::FORK, PERF_RECORD_MISC_FORK_EXEC, |out| {
                [pid, pid, tid, pid].into_iter().for_each(|id| out.put_u32(id));
                out.put_u64(0);
            });
            self.thread(pid, tid);
        }
    }

    fn thread(&mut self, pid: u32, tid: u32) {
        const LONGEST_NAME: usize = 15;
        let Some(name) = host::read(format!("/proc/{pid}/task/{tid}/comm")) else { return };
        self.put(kind::COMM, 0, |out| {
            [pid, tid].into_iter().for_each(|id| out.put_u32(id));
            out.put_padded(&name.as_bytes()[..name.len().min(LONGEST_NAME)], 8);
        });
    }

    fn mapping(&mut self, pid: u32, region: &Region) {
        let path = if region.path.is_empty() { "//anon" } else { &region.path };
        if path.len() >= libc::PATH_MAX as usize {
            return;
        }
        let build_id = self.build_id(pid, region);
        let (mut misc, mut protection, mut identity) =
            (PERF_RECORD_MISC_USER, libc::PROT_READ, [0; 24]);
        if region.executable {
            protection |= libc::PROT_EXEC;
        } else {
            misc |= PERF_RECORD_MISC_MMAP_DATA;
        }
        if let Some(id) = build_id.as_ref().map(BuildId::as_bytes).filter(|id| id.len() <= 20) {
            misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
            identity[0] = id.len() as u8;
            identity[4..][..id.len()].copy_from_slice(id);
        }
        self.put(kind::MMAP2, misc, |out| {
            [pid, pid].into_iter().for_each(|id| out.put_u32(id));
            [region.start, region.end - region.start, region.file_offset]
                .into_iter()
                .for_each(|word| out.put_u64(word));
            out.extend(identity);
            [protection, libc::MAP_PRIVATE]
                .into_iter()
                .for_each(|flags| out.put_u32(flags.cast_unsigned()));
            out.put_padded(path.as_bytes(), 8);
        });
    }

    /// Asks for the very file that is mapped: its path may be a container's, or a newer build's by now.
    fn build_id(&mut self, pid: u32, region: &Region) -> Option<BuildId> {
        let Region { start, end, path, inode, .. } = region;
        let read = || {
            let ways = [
                format!("/proc/{pid}/map_files/{start:x}-{end:x}"),
                format!("/proc/{pid}/root{path}"),
            ];
            ways.iter().filter(|_| path.starts_with('/')).find_map(|way| host::build_id_of(way))
        };
        self.build_ids.entry((path.clone(), inode.clone())).or_insert_with(read).clone()
    }
}

pub(super) fn process_of(thread: u32) -> Option<u32> {
    let status = host::read(format!("/proc/{thread}/status"))?;
    status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
}

/// The symbol at the start of the kernel's text, its address, and the text's end.
fn kernel_text() -> Option<(&'static str, u64, u64)> {
    const PIECE: u64 = 64 << 10;
    // The kernel is slow to print the list, so it is read only as far as needed.
    let (file, mut text) = (File::open("/proc/kallsyms").ok()?, Vec::new());
    let mut end = None;
    while end.is_none() {
        let last_line = memchr::memrchr(b'\n', &text).unwrap_or(0);
        if (&file).take(PIECE).read_to_end(&mut text).ok()? == 0 {
            break;
        }
        end = address_in(&text[last_line..], "_etext");
    }
    let mut anchors = ["_text", "_stext"].into_iter();
    let (name, start) = anchors.find_map(|name| Some((name, address_in(&text, name)?)))?;
    Some((name, start, end.unwrap_or(start)))
}

/// Each module's address, size and name. A size includes data that may lie elsewhere, so they are
/// sorted: a module then covers what the one before claims beyond its text.
fn modules() -> Vec<(u64, u64, String)> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let address = u64::from_str_radix(words.get(5)?.trim_start_matches("0x"), 16).ok()?;
        (address != 0).then_some((address, words[1].parse().ok()?, words[0].to_owned()))
    };
    let mut modules: Vec<_> =
        host::read("/proc/modules").unwrap_or_default().lines().filter_map(parse).collect();
    modules.sort();
    modules
}
