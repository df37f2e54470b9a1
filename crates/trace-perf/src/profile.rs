//! Replays a recording's records in time order, and hands out its samples with names and stacks.

use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER,
};

use crate::cursor::Cursor;
use crate::error::{Damage, Warning};
use crate::file::{self, PerfFile, Records};
use crate::metadata::Metadata;
use crate::order::Order;
use crate::record::{Layouts, Mmap, RawSample, Record, kind};
use crate::sample::{Frame, Sample, Site};
use crate::stack::StackBuilder;
use crate::symbols::{FromDwarf, KernelSymbols, Symbols};
use crate::tasks::Tasks;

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
    /// The parts of the file that could not be read.
    pub damage: Vec<Damage>,
    /// Why names are missing.
    pub warnings: Vec<Warning>,
}

/// The samples of a file or of a live [`Sampler`](crate::Sampler).
pub struct Profile {
    metadata: Metadata,
    records: Option<Records>,
    layouts: Layouts,
    order: Order,
    machine: Machine,
    stacks: Option<StackBuilder>,
    /// What the latest sample borrows.
    current: Option<(Bytes, Rc<str>, Frame)>,
    counts: Summary,
    /// Recent perfs state each loss twice, in records of both kinds.
    lost_samples: u64,
    bad_records: u64,
}

/// The recorded machine at the time of the latest record.
pub(crate) struct Machine {
    pub tasks: Tasks,
    pub symbols: Symbols,
}

impl Profile {
    /// Starts at the file's first sample.
    pub fn new(file: PerfFile, options: ProfileOptions) -> Self {
        Self { records: Some(file.records), ..Self::live(file.metadata, options) }
    }

    /// Starts empty, to be given a sampler's rounds through [`Profile::feed`].
    pub fn live(metadata: Metadata, options: ProfileOptions) -> Self {
        let ProfileOptions { symfs, vmlinux, kallsyms, stacks, inlined, lines } = options;
        let symbols =
            Symbols::new(&metadata, symfs, vmlinux, kallsyms, FromDwarf { inlined, lines });
        Self {
            records: None,
            layouts: Layouts::new(&metadata),
            order: Order::default(),
            machine: Machine { tasks: Tasks::default(), symbols },
            stacks: stacks.then(|| StackBuilder::new(&metadata)),
            metadata,
            current: None,
            counts: Summary::default(),
            lost_samples: 0,
            bad_records: 0,
        }
    }

    /// The recorded machine and events.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Takes one round of records. Its samples come out after the next round, which may be empty.
    pub fn feed(&mut self, round: Vec<u8>) {
        let mut round = Bytes::from(round);
        if round.is_empty() {
            self.order.end_round();
        }
        loop {
            let mut cursor = Cursor::new(&round, self.metadata.big_endian);
            let Some(_) = Record::parse(&mut cursor) else { return };
            let size = round.len() - cursor.rest().len();
            self.enqueue(round.split_to(size));
        }
    }

    /// Says that the last round has been fed, so that all samples come out.
    pub fn finish_feeding(&mut self) {
        self.order.finish();
    }

    /// The counts and complaints so far.
    pub fn summary(&self) -> Summary {
        let mut summary = self.counts.clone();
        summary.lost = summary.lost.max(self.lost_samples);
        summary.damage.extend(self.records.iter().flat_map(Records::damage).cloned());
        summary.damage.extend((self.bad_records > 0).then_some(Damage::Records(self.bad_records)));
        summary.warnings.extend(self.machine.symbols.warnings());
        summary
    }

    /// The ELF file in which a site of this profile lies, and the site's address in it.
    #[doc(hidden)]
    pub fn code_at(&self, site: &Site) -> Option<(&debug_info::Binary, u64)> {
        let (object, address) = site.code?;
        Some((self.machine.symbols.binary(object)?, address))
    }

    /// The next sample in time. Damage ends the samples early, and shows in [`Profile::summary`].
    pub fn next_sample(&mut self) -> Option<Sample<'_>> {
        let (event_index, cut_short) = loop {
            let bytes = self.next_record()?;
            let record = Record::parse(&mut Cursor::new(&bytes, self.metadata.big_endian))?;
            let understood = match record.kind {
                kind::SAMPLE => self.resolve(&record, &bytes).map(Some),
                _ => self.apply(&record).map(|()| None),
            };
            match understood {
                Some(Some(sample)) => break sample,
                Some(None) => {}
                None => self.bad_records += 1,
            }
        };
        self.current_sample(event_index, cut_short)
    }

    fn current_sample(&self, event_index: usize, cut_short: bool) -> Option<Sample<'_>> {
        let (bytes, comm, frame) = self.current.as_ref()?;
        let event = &self.metadata.events[event_index];
        let raw = RawSample::parse(
            Record::parse(&mut Cursor::new(bytes, self.metadata.big_endian))?.body,
            &event.attr,
        )?;
        let fixed_period =
            if event.attr.flags.contains(AttrFlags::FREQ) { 1 } else { event.attr.rate };
        let built = self.stacks.as_ref().filter(|_| event.has_stacks()).map(StackBuilder::frames);
        Some(Sample {
            event,
            event_index,
            time_ns: raw.time,
            pid: raw.pid,
            tid: raw.tid,
            comm,
            cpu: raw.cpu,
            period: raw.period.unwrap_or(fixed_period),
            data_address: raw.data_address,
            is_32_bit: raw.registers.map(|registers| registers.is_32_bit),
            raw: raw.raw,
            kallsyms_slide: if event.is_tracepoint() {
                self.machine.symbols.kallsyms_slide()
            } else {
                0
            },
            frame,
            stack: built.filter(|frames| !frames.is_empty()).unwrap_or(std::slice::from_ref(frame)),
            cut_short,
        })
    }

    fn next_record(&mut self) -> Option<Bytes> {
        loop {
            if let Some(record) = self.order.pop() {
                return Some(record);
            }
            let Some(record) = self.records.as_mut()?.next() else {
                self.order.finish();
                return self.order.pop();
            };
            self.enqueue(record);
        }
    }

    fn enqueue(&mut self, bytes: Bytes) {
        let Some(record) = Record::parse(&mut Cursor::new(&bytes, self.metadata.big_endian)) else {
            return;
        };
        match record.kind {
            ..kind::ATTR => self.order.push(self.layouts.time_of(&record), bytes),
            kind::FINISHED_ROUND => self.order.end_round(),
            kind::AUXTRACE => self.counts.warnings = vec![Warning::HardwareTrace],
            _ => {
                self.bad_records +=
                    u64::from(file::describe(&mut self.metadata, &record, &bytes).is_none());
                if record.kind == kind::ATTR {
                    self.layouts = Layouts::new(&self.metadata);
                }
            }
        }
    }

    /// Makes a sample the current one. Gives its event, and whether its stack is cut short.
    fn resolve(&mut self, record: &Record<'_>, bytes: &Bytes) -> Option<(usize, bool)> {
        let event_index = self.layouts.event_of(record)?;
        let event = &self.metadata.events[event_index];
        let raw = RawSample::parse(record.body, &event.attr)?;
        let comm = self.machine.tasks.name(raw.pid, raw.tid);
        let frame = self.machine.frame(record.cpu_mode(), raw.pid, raw.ip, false);
        let mut cut_short = false;
        if let Some(stacks) = self.stacks.as_mut().filter(|_| event.has_stacks()) {
            let quality = stacks.build(&mut self.machine, &raw, record.cpu_mode(), &event.attr);
            cut_short = quality.cut_short;
            self.counts.cut_short += u64::from(quality.cut_short);
            self.counts.frameless += u64::from(quality.frameless);
        }
        self.counts.samples += 1;
        self.current = Some((bytes.clone(), comm, frame));
        Some((event_index, cut_short))
    }

    /// Follows a record that is not a sample; `None` if it is too short.
    fn apply(&mut self, record: &Record<'_>) -> Option<()> {
        let Machine { tasks, symbols } = &mut self.machine;
        let mut body = record.body;
        match record.kind {
            kind::MMAP | kind::MMAP2 => {
                let mmap = Mmap::parse(record)?;
                match record.cpu_mode() {
                    PERF_RECORD_MISC_KERNEL => symbols.map_kernel(mmap, &self.metadata),
                    _ if record.maps_user_code() => {
                        tasks.map(mmap.pid, symbols.mapping(mmap, &self.metadata))
                    }
                    _ => {}
                }
            }
            kind::COMM => tasks.rename(body.i32()?, body.i32()?, body.c_string().into()),
            kind::FORK => {
                let (pid, parent_pid, tid, parent_tid) =
                    (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
                tasks.fork(
                    (pid, tid),
                    (parent_pid, parent_tid),
                    record.misc & PERF_RECORD_MISC_FORK_EXEC == 0,
                );
            }
            kind::EXIT => tasks.exit(body.at(8)?.i32()?),
            kind::LOST => self.counts.lost = self.counts.lost.saturating_add(body.at(8)?.u64()?),
            kind::LOST_SAMPLES => self.lost_samples = self.lost_samples.saturating_add(body.u64()?),
            kind::THROTTLE => self.counts.throttled += 1,
            kind::KSYMBOL => {
                symbols.add_kernel_symbol(body.u64()?, body.u32()?, body.at(4)?.c_string())
            }
            _ => {}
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
