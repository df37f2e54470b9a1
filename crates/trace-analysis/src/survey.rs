//! Finds every time in which a CPU's events may be missing.

use std::ops::Range;

use trace_format::format::Field;
use trace_format::{Event, Record, RecordSource};

use crate::LossWindows;
use crate::per_cpu::PerCpu;
use crate::type_table::{TypeTable, grown_to};

#[derive(Clone, Copy)]
struct FileSpan {
    first: u64,
    last: u64,
    longest_pause: u64,
}

/// Takes a first pass over the records.
#[derive(Default)]
pub struct Survey {
    windows: LossWindows,
    /// The time of each CPU's latest record.
    latest: PerCpu<Option<u64>>,
    files: Vec<Option<FileSpan>>,
    /// For each event type, the field that names the CPU to which a task is sent.
    destinations: TypeTable<Option<Field>>,
    is_destination: PerCpu<bool>,
}

impl Survey {
    #[inline(always)]
    pub fn observe(&mut self, record: &Record<'_>) {
        let (ts, stream) = (record.timestamp(), record.stream());
        let before = self.latest.at(stream.cpu).replace(ts);
        if matches!(record, Record::Lost(_)) {
            self.windows.add(stream.cpu, before.unwrap_or(0), ts);
        }
        if let Some(event) = record.event()
            && let Some(field) = self.destinations.get(event, move || destination(event))
            && let Some(cpu) = field.u64(event.data()).and_then(|cpu| u16::try_from(cpu).ok())
        {
            *self.is_destination.at(cpu.into()) = true;
        }
        let span = grown_to(&mut self.files, stream.file);
        let span = span.get_or_insert(FileSpan { first: ts, last: ts, longest_pause: 0 });
        span.longest_pause = span.longest_pause.max(ts.saturating_sub(span.last));
        span.last = ts;
    }

    /// Whether the trace has marked no loss so far.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.windows.is_empty()
    }

    /// In a damaged file, the time after each CPU's last event: its data may have been cut there.
    pub fn doubtful_ends(&self, source: &impl RecordSource) -> Vec<(u32, Range<u64>)> {
        let ends = || self.latest.iter().filter_map(|(cpu, last)| Some((cpu, (*last)?)));
        let end = ends().map(|(_, last)| last).max().filter(|_| source.is_damaged()).unwrap_or(0);
        ends().filter(|(_, last)| *last < end).map(|(cpu, last)| (cpu, last..end)).collect()
    }

    /// The CPUs to which tasks were sent, and of which the trace has no event.
    pub fn unrecorded_cpus(&self) -> Vec<u32> {
        let is_silent = |cpu| self.latest.get(cpu).is_none_or(Option::is_none);
        self.is_destination
            .iter()
            .filter(|&(cpu, &is_sent)| is_sent && is_silent(cpu))
            .map(|(cpu, _)| cpu)
            .collect()
    }

    pub fn finish(mut self, source: &impl RecordSource) -> LossWindows {
        for (cpu, time) in self.doubtful_ends(source) {
            self.windows.add(cpu, time.start, time.end);
        }
        for time in self.unrecorded() {
            self.latest.iter().for_each(|(cpu, _)| self.windows.add(cpu, time.start, time.end));
        }
        self.windows
    }

    /// The times between one file's end and the next one's start. The parts of a split recording
    /// also have such a time, but one that is no longer than the pauses within them.
    fn unrecorded(&self) -> Vec<Range<u64>> {
        let mut files: Vec<_> = self.files.iter().flatten().collect();
        files.sort_by_key(|file| file.first);
        let longest_pause = files.iter().map(|file| file.longest_pause).max().unwrap_or(0);
        let mut end = files.first().map_or(0, |file| file.last);
        let before_each = files.iter().map(|file| {
            let later_end = end.max(file.last);
            std::mem::replace(&mut end, later_end)..file.first
        });
        before_each.filter(|time| time.end.saturating_sub(time.start) > longest_pause).collect()
    }
}

fn destination(event: Event<'_>) -> Option<Field> {
    let format = event.format().filter(|format| format.system() == "sched")?;
    format.field("target_cpu").or(format.field("dest_cpu")).cloned()
}
