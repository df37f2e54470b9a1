//! Gives a script the samples of a perf.data, and the records between them that have hooks.

use std::collections::hash_map::Entry;
use std::io;
use std::ops::Range;
use std::process::ExitStatus;
use std::rc::Rc;

use kernel_tables::Machine;
use kernel_tables::kallsyms::SymbolTable;
use rustc_hash::FxHashMap;
use trace_input::perf::SampleFilter;
use trace_perf::{Event, Profile, SideBand, SideBandKind, TRUNCATED};
use trace_print::perf::Payloads;

use crate::event_types::{EventType, common_values};
use crate::mappings::Mappings;
use crate::message::{Bytes, FieldValue, Frame, Message, Sample};
use crate::runner::{Error, Runner, Script};
use crate::sample_extras;
use crate::sites::Sites;
use crate::stat::Rounds;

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
            sites: Sites::new(choice.kallsyms.clone()),
            mappings: Mappings::new(
                profile.metadata().events.iter().any(Event::has_fault_addresses),
            ),
            rounds: Rounds::default(),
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

/// What is taken from a sample before the profile can be asked for the rest.
struct Prepared {
    sample: Sample,
    /// The common and the own fields of a tracepoint.
    fields: Option<([i32; 3], Vec<FieldValue>)>,
    fault_address: Option<u64>,
}

struct Feeder<'a, 'r> {
    runner: &'a mut Runner<'r>,
    choice: &'a Choice<'a>,
    machine: Option<Machine>,
    payloads: Payloads,
    /// By event, and whether its samples have fields. A tracepoint that is only counted has none.
    types: FxHashMap<(usize, bool), EventType>,
    sites: Sites,
    mappings: Mappings,
    rounds: Rounds,
}

impl Feeder<'_, '_> {
    fn prepare(&mut self, sample: &trace_perf::Sample<'_>) -> io::Result<Prepared> {
        let callers =
            if sample.event.has_stacks() && self.choice.max_stack > 0 { sample.stack } else { &[] };
        let is_real = |frame: &&trace_perf::Frame| frame.site.symbol.as_deref() != Some(TRUNCATED);
        let stack = callers.iter().filter(is_real).take(self.choice.max_stack).map(|frame| {
            // perf looks for inlined functions only where it unwinds.
            let lists_inlined = sample.event.copies_stacks() && !frame.site.kernel;
            Frame(
                frame.address,
                self.sites.number_of(frame),
                frame.is_return_address.into(),
                lists_inlined,
            )
        });
        let mut message = Sample {
            stack: stack.collect(),
            time: sample.time_ns.unwrap_or(u64::MAX),
            cpu: cpu_number(sample.cpu),
            task: (sample.pid, sample.tid),
            comm: sample.comm.to_owned(),
            period: sample.period,
            ip: sample.frame.address,
            site: self.sites.number_of(sample.frame),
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
        let fault_address = sample.data_address.filter(|_| sample.event.has_fault_addresses());
        Ok(Prepared { sample: message, fields, fault_address })
    }

    fn send(&mut self, prepared: Prepared, profile: &mut Profile) -> io::Result<()> {
        let Prepared { mut sample, fields, fault_address } = prepared;
        let mut extras = profile.latest_extras().unwrap_or_default();
        if let Some(address) = fault_address {
            self.add_fault(&mut sample, address, extras.touched_code.take());
        }
        let in_kernel = || Some(self.mappings.in_kernel(sample.ip)?.addresses.clone());
        extras.mapping = extras.mapping.or_else(in_kernel);
        sample_extras::add(&mut sample, extras, self.machine);
        self.sites.send_new(profile, self.runner)?;
        self.runner.send(&match &fields {
            Some((common, values)) => Message::Tracepoint(&sample, *common, values),
            None => Message::Sample(&sample),
        })?;
        if self.choice.is_live { self.runner.flush() } else { Ok(()) }
    }

    /// Says where the address of a page fault lies.
    fn add_fault(&mut self, sample: &mut Sample, address: u64, code: Option<trace_perf::Frame>) {
        let fault = self.mappings.in_process(sample.task.0, address).map(|mapping| {
            let site = code.map(|frame| self.sites.number_of(&frame));
            let Range { start, end } = mapping.addresses;
            (&*mapping.path, start, end, mapping.offset_of(address), site)
        });
        sample.inner.insert("fault".into(), serde_json::json!(fault));
    }

    fn follow(&mut self, record: &SideBand, profile: &Profile) -> io::Result<()> {
        let (time, cpu) = (record.time_ns.unwrap_or(0), cpu_number(record.cpu));
        let cpus = self.choice.filter.cpus.as_ref();
        let is_chosen = cpus.zip(record.cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu));
        self.mappings.follow(&record.kind);
        match record.kind {
            SideBandKind::Comm { pid, tid, ref name, exec } => {
                self.runner.send(&Message::Comm(pid, tid, name, time, exec))
            }
            SideBandKind::Fork { pid, tid, ptid, .. } => {
                self.runner.send(&Message::Fork(pid, tid, ptid, time))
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
            SideBandKind::Stat(ref record) => {
                self.rounds.follow(record, profile.metadata(), self.runner)
            }
            _ => Ok(()),
        }
    }
}

fn cpu_number(cpu: Option<u32>) -> i64 {
    cpu.map_or(-1, i64::from)
}
