//! Samples the time that threads spend off their CPUs, without BPF.
//!
//! The kernel samples a thread's stack as it leaves its CPU, and notes its return. The sample is
//! held until then, and written with the time in between as its period.

use linux_perf_event_reader::constants::{PERF_RECORD_MISC_SWITCH_OUT, PERF_TYPE_SOFTWARE};
use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};
use rustc_hash::FxHashMap;

use super::sleepers::{self, Stamp};
use crate::attr::Attr;
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN};
use crate::live::scope::Scope;
use crate::live::spec::EventSpec;
use crate::metadata::{Event, Metadata};
use crate::raw_sample::RawSample;
use crate::record::{Layouts, Record, kind, trailer_words};

/// As perf names the same measure.
const NAME: &str = "offcpu-time";
const CONTEXT_SWITCHES: u64 = 3;

#[doc(hidden)]
impl EventSpec {
    /// The event whose periods are the times that threads were off their CPUs.
    pub fn off_cpu() -> Self {
        let mut event = Self::new(NAME, PERF_TYPE_SOFTWARE, CONTEXT_SWITCHES);
        event.attr.sample_type = Part::PERIOD | Part::CPU;
        event.attr.flags = AttrFlags::CONTEXT_SWITCH;
        event.at_every_hit()
    }
}

#[doc(hidden)]
impl Event {
    /// Whether periods are nanoseconds off a CPU.
    pub fn is_off_cpu_time(&self) -> bool {
        self.name == NAME
    }
}

enum Switch {
    /// With the sample's record.
    Out(Vec<u8>),
    In {
        cpu: u32,
    },
}

pub(super) struct OffCpuTimer {
    event: usize,
    attr: Attr,
    /// Each with its time and thread. Another CPU's next round may yet hold an earlier one.
    unsettled: Vec<(u64, i32, Switch)>,
    /// The threads that are off their CPUs: since when, if since after the start, and the sample.
    absent: FxHashMap<i32, (Option<u64>, Vec<u8>)>,
    /// The earliest time of any record, and the latest.
    span: Option<(u64, u64)>,
}

impl OffCpuTimer {
    /// `None` unless the event is recorded. Call it once the events are enabled.
    pub(super) fn start(metadata: &Metadata, scope: &Scope) -> Option<Self> {
        let is_it = |event: &Event| {
            event.is_off_cpu_time() && event.attr.flags.contains(AttrFlags::CONTEXT_SWITCH)
        };
        let event = metadata.events.iter().position(is_it)?;
        // Of a whole machine's threads, most sleep throughout and would hide the others.
        let sleepers = if scope.is_by_cpu() { Vec::new() } else { sleepers::find(scope) };
        let held = sleepers
            .iter()
            .map(|it| (it.tid.cast_signed(), (None, it.sample(&metadata.events[event], 0))));
        let absent = held.collect();
        Some(Self {
            event,
            attr: metadata.events[event].attr,
            unsettled: Vec::new(),
            absent,
            span: None,
        })
    }

    /// Takes the event's records out of the round that begins at `start`, and appends the samples
    /// of the threads that have come back.
    pub(super) fn rewrite(&mut self, out: &mut Vec<u8>, start: usize, layouts: &Layouts) {
        let settled = self.span.map_or(0, |(_, latest)| latest);
        let round = out.split_off(start);
        let mut records = Cursor::new(&round, NATIVE_BIG_ENDIAN);
        loop {
            let rest = records.rest();
            let Some(record) = Record::parse(&mut records) else { break };
            let bytes = &rest[..rest.len() - records.rest().len()];
            if self.take(&record, bytes, layouts).is_none() {
                out.extend_from_slice(bytes);
            }
        }
        self.settle(settled, out);
    }

    /// Appends the samples of the threads that are still away.
    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        self.settle(u64::MAX, out);
        let end = self.span.map_or(0, |(_, latest)| latest);
        for (since, sample) in std::mem::take(&mut self.absent).into_values() {
            self.put(sample, since, end, None, out);
        }
    }

    /// `None` for a record that stays as it is.
    fn take(&mut self, record: &Record<'_>, bytes: &[u8], layouts: &Layouts) -> Option<()> {
        let time = layouts.time_of(record)?;
        let (earliest, latest) = self.span.unwrap_or((time, time));
        self.span = Some((earliest.min(time), latest.max(time)));
        layouts.event_of(record).filter(|&event| event == self.event)?;
        match record.kind {
            kind::SAMPLE => {
                let tid = RawSample::parse(record.body, &self.attr)?.tid;
                // The idle task's absence is the others' work.
                self.unsettled.extend((tid > 0).then(|| (time, tid, Switch::Out(bytes.to_vec()))));
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE
                if record.misc & PERF_RECORD_MISC_SWITCH_OUT == 0 =>
            {
                let trailer =
                    (record.body.rest().len() as u64).checked_sub(8 * trailer_words(&self.attr))?;
                let (tid, cpu) = (record.body.at(trailer + 4)?.i32()?, layouts.cpu_of(record)?);
                self.unsettled.push((time, tid, Switch::In { cpu }));
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE => {}
            _ => return None,
        }
        Some(())
    }

    fn settle(&mut self, until: u64, out: &mut Vec<u8>) {
        self.unsettled.sort_by_key(|&(time, ..)| time);
        let later =
            self.unsettled.split_off(self.unsettled.partition_point(|&(time, ..)| time <= until));
        for (time, tid, switch) in std::mem::replace(&mut self.unsettled, later) {
            match switch {
                Switch::Out(sample) => _ = self.absent.insert(tid, (Some(time), sample)),
                Switch::In { cpu } => {
                    if let Some((since, sample)) = self.absent.remove(&tid) {
                        self.put(sample, since, time, Some(cpu), out);
                    }
                }
            }
        }
    }

    /// The sample takes the time of the return, since readers have gone past that of the departure.
    fn put(
        &self,
        mut sample: Vec<u8>,
        since: Option<u64>,
        until: u64,
        cpu: Option<u32>,
        out: &mut Vec<u8>,
    ) {
        let since = since.or(self.span.map(|(earliest, _)| earliest)).unwrap_or(until);
        Stamp { time: until, cpu, period: until.saturating_sub(since) }
            .apply(&mut sample, &self.attr);
        out.append(&mut sample);
    }
}
