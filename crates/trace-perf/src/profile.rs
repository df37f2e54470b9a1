//! Replays a recording's records in time order, and hands out its samples with names and stacks.

pub(crate) mod census;
mod extras;
pub(crate) mod objects;
mod records;
pub(crate) mod side_band;
mod source_lines;
mod stat_records;
mod touches;
mod watchpoint;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::error::{Damage, Warning};
use crate::file::PerfFile;
use crate::metadata::Metadata;
use crate::raw_sample::RawSample;
use crate::record::{Record, kind};
use crate::sample::{Frame, Loss, Sample, Site};
use crate::stack::{Quality, StackBuilder};
use crate::symbols::{FromDwarf, KernelSymbols, Symbols};
use crate::tasks::Tasks;
pub use extras::{Branch, Extras};
use records::OrderedRecords;
pub use source_lines::SourceLines;
pub use stat_records::StatRecord;
use watchpoint::LateAccesses;

/// Where names come from, and how much is worked out for each sample.
#[non_exhaustive]
pub struct ProfileOptions {
    /// The folder that holds the recorded machine's files.
    pub symfs: Option<PathBuf>,
    /// The recorded kernel's ELF file.
    pub vmlinux: Option<PathBuf>,
    /// The recorded kernel's symbols, from this boot or another.
    pub kallsyms: Option<Box<dyn KernelSymbols>>,
    /// Whether to build call stacks. On by default.
    pub stacks: bool,
    /// Whether to find inlined functions in DWARF. On by default.
    pub inlined: bool,
    /// Whether to find source lines in DWARF. On by default.
    pub lines: bool,
    /// Whether symbols get their C++ and Rust names. On by default.
    pub demangle: bool,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self {
            symfs: None,
            vmlinux: None,
            kallsyms: None,
            stacks: true,
            inlined: true,
            lines: true,
            demangle: true,
        }
    }
}

/// What has been read so far, and all that was amiss.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The samples handed out.
    pub samples: u64,
    /// The records, nearly all of them samples, that the kernel had to drop.
    pub lost: u64,
    /// How often the kernel paused an event because it fired too fast.
    pub throttled: u64,
    /// The stacks that lack their outer callers.
    pub cut_short: u64,
    /// The frame-pointer stacks that start in a function without a frame, whose callers may be false.
    pub frameless: u64,
    /// The CPUs that came online while recording, and were not sampled from then on.
    pub missed_cpus: Vec<u32>,
    /// The parts of the file that could not be read.
    pub damage: Vec<Damage>,
    /// Why names are missing, and what was passed over.
    pub warnings: Vec<Warning>,
}

/// The samples of a file or of a live [`Sampler`](crate::Sampler).
pub struct Profile {
    records: OrderedRecords,
    machine: Machine,
    stacks: Option<StackBuilder>,
    late_accesses: Option<LateAccesses>,
    current: Option<Current>,
    /// The events, with their periods, for which the current record has yet to give a sample.
    pending: VecDeque<(usize, u64)>,
    /// The latest value of each counter that samples read, by its id and thread.
    counters: FxHashMap<(u64, i32), u64>,
    losses: Vec<Loss>,
    has_shown_losses: bool,
    counts: Summary,
    /// Recent perfs restate their losses at the end.
    restated_losses: u64,
}

/// The latest sample's record, and what samples borrow.
struct Current {
    bytes: Bytes,
    /// The event that was sampled, and whose layout the record has.
    leader: usize,
    time: Option<u64>,
    comm: Rc<str>,
    frame: Frame,
    quality: Quality,
}

/// The recorded machine at the time of the latest record.
pub(crate) struct Machine {
    pub tasks: Tasks,
    pub symbols: Symbols,
}

impl Profile {
    /// Starts at the file's first sample.
    pub fn new(file: PerfFile, options: ProfileOptions) -> Self {
        Self::of(OrderedRecords::new(file.metadata, Some(file.records)), options)
    }

    /// Starts empty, to be given a sampler's rounds through [`Profile::feed`].
    pub fn live(metadata: Metadata, options: ProfileOptions) -> Self {
        Self::of(OrderedRecords::new(metadata, None), options)
    }

    fn of(records: OrderedRecords, options: ProfileOptions) -> Self {
        let ProfileOptions { symfs, vmlinux, kallsyms, stacks, inlined, lines, demangle } = options;
        let metadata = &records.metadata;
        let mut symbols =
            Symbols::new(metadata, symfs, vmlinux, kallsyms, FromDwarf { inlined, lines });
        symbols.finder.demangles = demangle;
        Self {
            machine: Machine { tasks: Tasks::default(), symbols },
            stacks: stacks.then(|| StackBuilder::new(metadata)),
            late_accesses: LateAccesses::on(metadata),
            records,
            current: None,
            pending: VecDeque::new(),
            counters: FxHashMap::default(),
            losses: Vec::new(),
            has_shown_losses: false,
            counts: Summary::default(),
            restated_losses: 0,
        }
    }

    /// The recorded machine and events.
    pub fn metadata(&self) -> &Metadata {
        &self.records.metadata
    }

    /// Takes one round of records. Its samples come out after the next round, which may be empty.
    pub fn feed(&mut self, round: Vec<u8>) {
        self.records.feed(round.into());
    }

    /// Says that the last round has been fed, so that all samples come out.
    pub fn finish_feeding(&mut self) {
        self.records.finish();
    }

    /// The counts and complaints so far.
    pub fn summary(&self) -> Summary {
        let mut summary = self.counts.clone();
        summary.lost = summary.lost.max(self.restated_losses);
        summary.damage = self.records.damage();
        summary.warnings = self.records.warnings();
        summary.warnings.extend(self.machine.symbols.warnings());
        summary
    }

    /// The ELF file in which a site of this profile lies, and the site's address in it.
    #[doc(hidden)]
    pub fn code_at(&self, site: &Site) -> Option<(&debug_info::Binary, u64)> {
        let (object, address) = site.code?;
        Some((self.machine.symbols.binary(object)?, address))
    }

    /// The time of the sample that comes next.
    #[doc(hidden)]
    pub fn next_time(&mut self) -> Option<u64> {
        self.advance()?;
        self.current.as_ref()?.time
    }

    /// Once [`Self::next_sample`] has given `None`, the losses that followed the last sample.
    #[doc(hidden)]
    pub fn last_losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The next sample in time. Damage ends the samples early, and shows in [`Profile::summary`].
    ///
    /// A sample that read its group's counters gives one for each event that has counted since.
    pub fn next_sample(&mut self) -> Option<Sample<'_>> {
        self.advance();
        self.has_shown_losses = true;
        let (event_index, period) = self.pending.pop_front()?;
        let Current { bytes, leader, comm, frame, quality, .. } = self.current.as_ref()?;
        self.counts.samples += 1;
        self.counts.cut_short += u64::from(quality.cut_short);
        self.counts.frameless += u64::from(quality.frameless);
        let Metadata { events, big_endian, .. } = &self.records.metadata;
        let record = Record::parse(&mut Cursor::new(bytes, *big_endian))?;
        let raw = RawSample::parse(record.body, &events[*leader].attr)?;
        let built = self.stacks.as_ref().filter(|_| events[*leader].has_stacks());
        let built = built.map(StackBuilder::frames).filter(|frames| !frames.is_empty());
        let event = &events[event_index];
        Some(Sample {
            event,
            event_index,
            time_ns: raw.time,
            pid: raw.pid,
            tid: raw.tid,
            comm,
            cpu: raw.cpu,
            period,
            data_address: raw.data_address,
            is_32_bit: raw.registers.map(|registers| registers.is_32_bit),
            raw: if event_index == *leader { raw.raw } else { &[] },
            kallsyms_slide: if event.is_tracepoint() {
                self.machine.symbols.kallsyms_slide()
            } else {
                0
            },
            frame,
            stack: built.unwrap_or(std::slice::from_ref(frame)),
            cut_short: quality.cut_short,
            losses: &self.losses,
        })
    }

    /// Replays records until a sample is pending.
    fn advance(&mut self) -> Option<()> {
        self.forget_shown_losses();
        while self.pending.is_empty() {
            self.replay_one()?;
        }
        Some(())
    }

    fn forget_shown_losses(&mut self) {
        if std::mem::take(&mut self.has_shown_losses) {
            self.losses.clear();
        }
    }

    fn replay_one(&mut self) -> Option<Bytes> {
        let bytes = self.records.next()?;
        let record = Record::parse(&mut Cursor::new(&bytes, self.metadata().big_endian))?;
        let understood = match record.kind {
            kind::SAMPLE => self.resolve(&record, &bytes),
            _ => self.apply(&record),
        };
        self.records.bad_records += u64::from(understood.is_none());
        Some(bytes)
    }

    /// Makes a sample's record the current one; `None` if it is too short.
    fn resolve(&mut self, record: &Record<'_>, bytes: &Bytes) -> Option<()> {
        let leader = self.records.layouts.event_of(record)?;
        let event = &self.records.metadata.events[leader];
        let (attr, has_stacks, is_watchpoint) =
            (event.attr, event.has_stacks(), event.is_watchpoint());
        let raw = RawSample::parse(record.body, &attr)?;
        // An event that has no raw data gives four bytes of padding.
        if raw.raw.len() > 4 && !event.is_tracepoint() {
            self.records.pass_over("raw data".into());
        }
        let cpu_mode = record.cpu_mode();
        if cpu_mode > PERF_RECORD_MISC_USER {
            self.records.pass_over("addresses in a hypervisor or a virtual machine".into());
        }
        let comm = self.machine.tasks.name(raw.pid, raw.tid);
        let mut frame = self.machine.frame(cpu_mode, raw.pid, raw.ip, false);
        let mut quality = Quality::default();
        if let Some(stacks) = self.stacks.as_mut().filter(|_| has_stacks) {
            let deferred = raw.deferred_cookie().and_then(|cookie| self.records.deferred(cookie));
            quality = stacks.build(&mut self.machine, &raw, deferred.as_deref(), cpu_mode, &attr);
        }
        if let Some(accesses) = self.late_accesses.as_mut().filter(|_| is_watchpoint) {
            accesses.move_back(&mut frame, &mut self.machine, cpu_mode, raw.pid);
            self.stacks.iter_mut().for_each(|stacks| stacks.restate_first(&frame));
        }
        self.current =
            Some(Current { bytes: bytes.clone(), leader, time: raw.time, comm, frame, quality });
        let Some(counts) = raw.counts.filter(|_| attr.samples_counts()) else {
            let fixed_period = if attr.flags.contains(AttrFlags::FREQ) { 1 } else { attr.rate };
            self.pending.push_back((leader, raw.period.unwrap_or(fixed_period)));
            return Some(());
        };
        // Each thread that inherited a counter counts from 0, under the same id.
        let thread = if attr.flags.contains(AttrFlags::INHERIT) { raw.tid } else { 0 };
        for (id, value) in counts.iter() {
            let event = self.records.layouts.event_with_id(id)?;
            let before = self.counters.insert((id, thread), value).unwrap_or(0);
            let period = value.checked_sub(before).unwrap_or(value);
            self.pending.extend((period > 0).then_some((event, period)));
        }
        Some(())
    }
}

impl Machine {
    /// The frame at `address` in the kernel or in process `pid`, as `cpu_mode` says.
    pub(crate) fn frame(
        &mut self,
        cpu_mode: u16,
        pid: i32,
        address: u64,
        is_return_address: bool,
    ) -> Frame {
        // A broken chain of frame pointers often ends in 0.
        let is_return_address = is_return_address && address != 0;
        let inside = address - u64::from(is_return_address);
        let site = match cpu_mode {
            PERF_RECORD_MISC_KERNEL => self.symbols.kernel_site(inside),
            PERF_RECORD_MISC_USER => self.symbols.user_site(self.tasks.space(pid), inside),
            _ => self.symbols.user_site(None, inside),
        };
        Frame { address, is_return_address, site }
    }
}
