//! Gives a script the samples of a perf.data, and the records between them that have hooks.

use std::collections::hash_map::Entry;
use std::io;
use std::ops::Range;
use std::process::ExitStatus;
use std::rc::Rc;

use kernel_tables::Machine;
use kernel_tables::kallsyms::{self, SymbolTable};
use rustc_hash::{FxHashMap, FxHashSet};
use trace_input::perf::SampleFilter;
use trace_perf::{Profile, SideBand, SideBandKind, StatRecord, TRUNCATED, UNKNOWN};
use trace_print::perf::Payloads;

use crate::event_types::{EventType, common_values};
use crate::message::{Binding, Bytes, FieldValue, Frame, Function, Message, Sample, Site};
use crate::runner::{Error, Runner, Script};
use crate::sample_extras;

/// Which samples a script gets, and how.
pub struct Choice<'a> {
    pub filter: &'a SampleFilter,
    pub max_stack: usize,
    /// The list that names the profile's kernel addresses.
    pub kallsyms: Option<Rc<SymbolTable>>,
    /// Whether the samples are recorded as they are read, so that none should wait in a buffer.
    pub is_live: bool,
}

pub fn run_on_profile(
    script: &Script,
    profile: &mut Profile,
    choice: &Choice<'_>,
) -> Result<ExitStatus, Error> {
    script.run(|runner| {
        let machine = profile.metadata().arch.as_deref().and_then(Machine::named);
        runner.send(&Message::system_calls(machine))?;
        let mut feeder = Feeder {
            runner,
            choice,
            machine,
            payloads: Payloads::new(profile.metadata(), None),
            types: FxHashMap::default(),
            sites: FxHashSet::default(),
            new_sites: Vec::new(),
            kernel_mappings: Vec::new(),
            kernel_bindings: None,
            counted_threads: Vec::new(),
            counts: Vec::new(),
        };
        loop {
            while let Some(record) = profile.next_side_band() {
                feeder.follow(&record, profile)?;
            }
            let Some(sample) = profile.next_sample() else { return Ok(()) };
            feeder.runner.check_stop()?;
            if choice.filter.accepts(&sample) {
                let prepared = feeder.prepare(&sample)?;
                feeder.send(prepared, profile)?;
            }
        }
    })
}

/// The function, unless tcmd made its name up.
pub fn name_of(site: &trace_perf::Site) -> Option<&str> {
    site.symbol.as_deref()
}

/// A sample, with the common and the own fields of a tracepoint.
type Prepared = (Sample, Option<([i32; 3], Vec<FieldValue>)>);

struct Feeder<'a, 'r> {
    runner: &'a mut Runner<'r>,
    choice: &'a Choice<'a>,
    machine: Option<Machine>,
    payloads: Payloads,
    /// By event, and whether its samples have fields. A tracepoint that is only counted has none.
    types: FxHashMap<(usize, bool), EventType>,
    sites: FxHashSet<u32>,
    new_sites: Vec<Rc<trace_perf::Site>>,
    kernel_mappings: Vec<Range<u64>>,
    kernel_bindings: Option<FxHashMap<u64, Binding>>,
    /// The threads of `perf stat record`, and its counts since the last round: the event, the
    /// thread's index, the CPU, and the value with its two times.
    counted_threads: Vec<i32>,
    counts: Vec<(usize, u32, i32, [u64; 3])>,
}

impl Feeder<'_, '_> {
    fn prepare(&mut self, sample: &trace_perf::Sample<'_>) -> io::Result<Prepared> {
        let callers =
            if sample.event.has_stacks() && self.choice.max_stack > 0 { sample.stack } else { &[] };
        let is_real = |frame: &&trace_perf::Frame| frame.site.symbol.as_deref() != Some(TRUNCATED);
        let stack = callers.iter().filter(is_real).take(self.choice.max_stack).map(|frame| {
            // perf looks for inlined functions only where it unwinds.
            let lists_inlined = sample.event.copies_stacks() && !frame.site.kernel;
            Frame(frame.address, self.site(frame), frame.is_return_address.into(), lists_inlined)
        });
        let mut message = Sample {
            stack: stack.collect(),
            time: sample.time_ns.unwrap_or(u64::MAX),
            cpu: cpu_number(sample.cpu),
            task: (sample.pid, sample.tid),
            comm: sample.comm.to_owned(),
            period: sample.period,
            ip: sample.frame.address,
            site: self.site(sample.frame),
            raw: Bytes(sample.raw.to_vec()),
            ..Sample::default()
        };
        message.inner.extend(sample.data_address.map(|address| ("addr".into(), address.into())));
        if sample.cut_short {
            message.outer.insert("cut_short".into(), true.into());
        }
        let format = self.payloads.format_of(sample).filter(|_| sample.event.is_tracepoint());
        let number = self.types.len();
        let event_type = match self.types.entry((sample.event_index, format.is_some())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let (name, attr) = (&sample.event.name, sample.event.attr_bytes());
                vacant.insert(EventType::announce(number, name, attr, format, self.runner)?)
            }
        };
        message.event = event_type.number;
        let fields = format.map(|format| {
            (common_values(format, sample.raw), event_type.values(format, sample.raw))
        });
        Ok((message, fields))
    }

    fn site(&mut self, frame: &trace_perf::Frame) -> u32 {
        if self.sites.insert(frame.site.id) {
            self.new_sites.push(frame.site.clone());
        }
        frame.site.id
    }

    fn send(&mut self, (mut sample, fields): Prepared, profile: &mut Profile) -> io::Result<()> {
        for site in std::mem::take(&mut self.new_sites) {
            let site = self.describe(&site, profile);
            self.runner.send(&Message::Site(site))?;
        }
        sample_extras::add(&mut sample, profile.latest_extras().unwrap_or_default(), self.machine);
        if sample.mapping.is_none() {
            let found = self.kernel_mappings.iter().rfind(|range| range.contains(&sample.ip));
            sample.mapping = found.map(|range| (range.start, range.end));
        }
        self.runner.send(&match &fields {
            Some((common, values)) => Message::Tracepoint(&sample, *common, values),
            None => Message::Sample(&sample),
        })?;
        if self.choice.is_live { self.runner.flush() } else { Ok(()) }
    }

    fn describe<'s>(&mut self, site: &'s trace_perf::Site, profile: &Profile) -> Site<'s> {
        let start = site.offset.wrapping_sub(site.symbol_offset);
        let function = name_of(site).map(|name| {
            let found = extent_in_file(site, profile)
                .or_else(|| site.kernel.then(|| self.extent_in_kallsyms(start, profile))?);
            let (size, binding) = found.unwrap_or((0, Binding::Global));
            Function { name, start, size, binding }
        });
        Site {
            number: site.id,
            object: (&*site.object != UNKNOWN).then(|| (&*site.object).into()),
            build_id: profile.build_id_at(site).map(ToString::to_string).unwrap_or_default(),
            offset: site.offset,
            function,
            inlined: site.inlined.iter().map(|name| &**name).collect(),
            file: site.file.as_deref(),
            line: site.line.unwrap_or(0),
        }
    }

    fn extent_in_kallsyms(&mut self, start: u64, profile: &Profile) -> Option<(u64, Binding)> {
        let list = self.choice.kallsyms.as_deref()?;
        let start = start.wrapping_sub(profile.kallsyms_slide());
        let symbol = list.lookup(start).filter(|symbol| symbol.address == start)?;
        let bindings = self.kernel_bindings.get_or_insert_with(|| {
            let binding = |letter: u8| match letter {
                b'W' => Binding::Weak,
                b'A'..=b'Z' => Binding::Global,
                _ => Binding::Local,
            };
            let text = String::from_utf8_lossy(list.text());
            kallsyms::lines(&text).map(|line| (line.address, binding(line.kind))).collect()
        });
        Some((symbol.size, *bindings.get(&start)?))
    }

    fn follow(&mut self, record: &SideBand, profile: &Profile) -> io::Result<()> {
        let (time, cpu) = (record.time_ns.unwrap_or(0), cpu_number(record.cpu));
        let cpus = self.choice.filter.cpus.as_ref();
        let is_chosen = cpus.zip(record.cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu));
        match record.kind {
            SideBandKind::Comm { pid, tid, ref name, exec } => {
                self.runner.send(&Message::Comm(pid, tid, name, time, exec))
            }
            SideBandKind::Fork { pid, tid, ptid, .. } => {
                self.runner.send(&Message::Fork(pid, tid, ptid, time))
            }
            SideBandKind::Mmap { pid: -1, start, length, .. } => {
                self.kernel_mappings.push(start..start.saturating_add(length));
                Ok(())
            }
            SideBandKind::Switch { out, preempted, other } if is_chosen => {
                let task = (record.pid, record.tid);
                self.runner.send(&Message::Switch(time, cpu, task, other, out, out && preempted))
            }
            SideBandKind::Throttle { throttled, id, stream_id } => {
                let ids = [time, id, stream_id].map(i128::from);
                let place = [cpu, record.pid.into(), record.tid.into()].map(i128::from);
                let hook = if throttled { "throttle" } else { "unthrottle" };
                self.runner.send(&Message::Hook(hook, &[ids, place].concat()))
            }
            SideBandKind::Stat(ref record) => self.follow_counts(record, profile),
            _ => Ok(()),
        }
    }

    fn follow_counts(&mut self, record: &StatRecord, profile: &Profile) -> io::Result<()> {
        match *record {
            StatRecord::Threads(ref threads) => self.counted_threads.clone_from(threads),
            StatRecord::Count { event_index, cpu, thread_index, value, enabled_ns, running_ns } => {
                self.counts.push((event_index, thread_index, cpu, [value, enabled_ns, running_ns]));
            }
            StatRecord::Round { time_ns } => {
                self.counts.sort_unstable();
                for (event, thread, cpu, values) in self.counts.drain(..) {
                    let name = profile.metadata().events[event].name.replace(':', "_");
                    let thread = self.counted_threads.get(thread as usize).copied().unwrap_or(-1);
                    let place = [cpu.into(), thread.into(), time_ns.into()];
                    let arguments = [place, values.map(i128::from)].concat();
                    self.runner.send(&Message::Hook(&format!("stat__{name}"), &arguments))?;
                }
                self.runner.send(&Message::Hook("stat__interval", &[time_ns.into()]))?;
                self.runner.flush()?;
            }
        }
        Ok(())
    }
}

fn extent_in_file(site: &trace_perf::Site, profile: &Profile) -> Option<(u64, Binding)> {
    let (binary, address) = profile.code_at(site)?;
    let symbol = binary.symbols().function_at(address)?;
    let binding = match (symbol.weak, symbol.global) {
        (true, _) => Binding::Weak,
        (false, true) => Binding::Global,
        (false, false) => Binding::Local,
    };
    (address - symbol.address == site.symbol_offset).then_some((symbol.size, binding))
}

fn cpu_number(cpu: Option<u32>) -> i64 {
    cpu.map_or(-1, i64::from)
}
