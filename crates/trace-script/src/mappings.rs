//! The mappings that a profile does not keep, since no code is sampled in them: those of data.
//! The kernel's are here too, for their bounds.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_perf::SideBandKind;

const KERNEL: i32 = -1;

#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub path: Rc<str>,
}

impl Mapping {
    /// For memory without a file, the address.
    pub fn offset_of(&self, address: u64) -> u64 {
        let is_file = self.path.starts_with('/') && !self.path.starts_with("//");
        if is_file {
            (address - self.addresses.start).wrapping_add(self.file_offset)
        } else {
            address
        }
    }
}

pub struct Mappings {
    /// By process, oldest first. A later one hides what it covers.
    by_process: FxHashMap<i32, Vec<Mapping>>,
    keeps_processes: bool,
}

impl Mappings {
    pub fn new(keeps_processes: bool) -> Self {
        Self { by_process: FxHashMap::default(), keeps_processes }
    }

    pub fn follow(&mut self, record: &SideBandKind) {
        match *record {
            SideBandKind::Mmap { pid, start, length, file_offset, ref path, .. }
                if pid == KERNEL || self.keeps_processes =>
            {
                let addresses = start..start.saturating_add(length);
                let list = self.by_process.entry(pid).or_default();
                list.retain(|old| old.addresses.start < start || old.addresses.end > addresses.end);
                list.push(Mapping { addresses, file_offset, path: path.as_str().into() });
            }
            SideBandKind::Fork { pid, ppid, .. } if pid != ppid && self.keeps_processes => {
                let inherited = self.by_process.get(&ppid).cloned().unwrap_or_default();
                self.by_process.insert(pid, inherited);
            }
            SideBandKind::Comm { pid, exec: true, .. } => _ = self.by_process.remove(&pid),
            _ => {}
        }
    }

    pub fn in_process(&self, pid: i32, address: u64) -> Option<&Mapping> {
        self.by_process.get(&pid)?.iter().rfind(|mapping| mapping.addresses.contains(&address))
    }

    pub fn in_kernel(&self, address: u64) -> Option<&Mapping> {
        self.in_process(KERNEL, address)
    }
}
