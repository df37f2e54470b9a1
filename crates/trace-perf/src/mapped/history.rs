//! Names user addresses that were recorded by other means, from what each process had mapped then.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use debug_info::BuildId;
use rustc_hash::FxHashMap;

use super::files::MappedFiles;
use super::{Change, Content, in_time_order, roots};
use crate::record::{Layouts, Mmap};
use crate::symbols::{FromDwarf, Object, Symbols, jit};
use crate::tasks::{AddressSpace, Mapping};
use crate::unwind::Unwinder;
use crate::{EventSpec, Result, Sampler, SamplerOptions, Scope, Site};

const STILL_MAPPED: u64 = u64::MAX;

/// A mapping, and the time in which its process had it.
#[derive(Clone)]
struct Tenure {
    mapping: Mapping<Content>,
    since: u64,
    until: u64,
}

/// Follows the mappings of every process.
pub struct CodeHistory {
    sampler: Sampler,
    layouts: Layouts,
    mapped: MappedFiles,
    processes: FxHashMap<i32, Vec<Tenure>>,
}

impl CodeHistory {
    /// Begins with the processes that run now.
    pub fn start() -> Result<Self> {
        let events = EventSpec::parse_list::<crate::Error>("dummy:u", |_| Ok(Vec::new()))?;
        let options = SamplerOptions { no_kernel_maps: true, ..SamplerOptions::default() };
        let mut sampler = Sampler::open(events, Scope::System, &options)?;
        sampler.start()?;
        let layouts = Layouts::new(sampler.metadata());
        Ok(Self { sampler, layouts, mapped: MappedFiles::new(), processes: FxHashMap::default() })
    }

    /// Waits for up to `timeout`, and takes in what has happened.
    pub fn follow(&mut self, timeout: Duration) -> Result<()> {
        let mut round = Vec::new();
        self.sampler.wait(timeout)?;
        self.sampler.read_round(&mut round);
        for (time, record) in in_time_order(&round, &self.layouts) {
            match Change::of(&record) {
                Some(Change::Map(mmap)) => self.map(mmap, time),
                Some(Change::Exec(pid)) => _ = self.unmap_all(pid, time),
                Some(Change::Fork((pid, _), (parent, _))) if pid != parent => {
                    let tenures = self.processes.get(&parent).into_iter().flatten();
                    let current = tenures.filter(|tenure| tenure.until == STILL_MAPPED);
                    let inherited: Vec<_> =
                        current.map(|tenure| Tenure { since: time, ..tenure.clone() }).collect();
                    self.unmap_all(pid, time).extend(inherited);
                }
                _ => {}
            }
        }
        self.mapped.end_round();
        Ok(())
    }

    /// Whether the kernel dropped records, so that a mapping may be out of date.
    pub fn has_gaps(&self) -> bool {
        self.sampler.lost() > 0 || !self.sampler.missed_cpus().is_empty()
    }

    fn map(&mut self, mmap: Mmap, time: u64) {
        let tenures = self.processes.entry(mmap.pid).or_default();
        let mapping = self.mapped.map(mmap, time != 0);
        for old in tenures.iter_mut().filter(|old| old.until == STILL_MAPPED) {
            let is_inside = mapping.start <= old.mapping.start && old.mapping.end <= mapping.end;
            let is_same = (old.mapping.start, old.mapping.end, old.mapping.object)
                == (mapping.start, mapping.end, mapping.object);
            if is_same && old.mapping.file_offset == mapping.file_offset {
                return;
            }
            if is_inside {
                old.until = time;
            }
        }
        tenures.push(Tenure { mapping, since: time, until: STILL_MAPPED });
    }

    fn unmap_all(&mut self, pid: i32, time: u64) -> &mut Vec<Tenure> {
        let tenures = self.processes.entry(pid).or_default();
        tenures.iter_mut().for_each(|tenure| tenure.until = tenure.until.min(time));
        tenures
    }

    /// Gives a function that tells what a process had at an address throughout some time, by perf's
    /// clock, and whether that code is known to keep no frame pointer. An address that held
    /// different code in that time has no site.
    pub fn namer(&self) -> impl FnMut(i32, u64, RangeInclusive<u64>) -> Option<(Site, bool)> {
        let from_dwarf = FromDwarf { inlined: false, lines: false };
        let symbols = Symbols::new(self.sampler.metadata(), None, None, None, from_dwarf);
        let mut objects = FxHashMap::default();
        move |pid, address, time| {
            let tenures = self.processes.get(&pid)?.iter().filter(|tenure| {
                (tenure.mapping.start..tenure.mapping.end).contains(&address)
                    && tenure.since <= *time.end()
                    && tenure.until > *time.start()
            });
            let mut places = tenures.map(|it| (it.mapping.object, it.mapping.offset_of(address)));
            let (content, offset) = places.next().filter(|&first| places.all(|it| it == first))?;
            let make = || Rc::new(self.object(content, &symbols));
            let object = objects.entry(content).or_insert_with(make).clone();
            let site = object.site(offset, &symbols.finder);
            let mut space = AddressSpace::default();
            space.insert(Mapping { start: address, end: address + 1, file_offset: offset, object });
            let unwinder = Unwinder { space: Some(&space), finder: &symbols.finder };
            Some((site, unwinder.lacks_frame(address)))
        }
    }

    fn object(&self, content: Content, symbols: &Symbols) -> Object {
        const NOT_THE_KERNEL: usize = 1;
        let index = match content {
            Content::File(index) => index,
            Content::Generated(pid) => {
                let mut object = Object::new(NOT_THE_KERNEL, &jit::map_path(pid), None);
                let text = self.mapped.maps.text(pid, &self.mapped.roots);
                object.stored_map = Some(text.unwrap_or_default().into());
                return object;
            }
        };
        let Mmap { path, build_id, .. } = &self.mapped.files[index].mmap;
        let mut opened = self.mapped.open(index);
        let id = build_id.clone().or_else(|| opened.as_mut()?.id());
        let id = id.or_else(|| path.starts_with('/').then(BuildId::unknown));
        let held = opened.iter().map(|opened| roots::path_of(&opened.file)).collect();
        let object = Object::new(NOT_THE_KERNEL, path, id).with_guesses(held);
        // That path lasts only as long as `opened`.
        object.code(&symbols.finder);
        object
    }
}
