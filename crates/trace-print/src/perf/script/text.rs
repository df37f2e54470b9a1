//! The columns of `perf script`, which other programs parse.

use std::cell::Cell;
use std::io::{self, Write};

use trace_perf::{Frame, Metadata, Sample, SideBand, UNKNOWN};

use super::fields::{Field, Fields};
use super::side_band;
use crate::perf::Payloads;
use crate::safe::printable;

const COMM_WIDTH: usize = 16;

pub struct Layout {
    /// By event.
    events: Vec<EventLayout>,
    name_width: usize,
    nanoseconds: bool,
    origin: TimeOrigin,
    /// The time of the line that `origin` refers to, once there is one.
    origin_ns: Cell<Option<u64>>,
}

/// What printed times count from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeOrigin {
    Clock,
    FirstLine,
    LineBefore,
}

struct EventLayout {
    fields: Vec<Field>,
    with_stack: bool,
    has_cpus: bool,
    has_times: bool,
}

impl Layout {
    pub fn new(metadata: &Metadata, choice: &Fields, with_stacks: bool, nanoseconds: bool) -> Self {
        let events = metadata.events.iter().map(|event| {
            let with_stack = event.has_stacks() && with_stacks;
            let fields = choice.for_event(event, with_stack);
            EventLayout {
                with_stack: with_stack && fields.contains(&Field::Ip),
                has_cpus: event.has_cpus(),
                has_times: event.has_times(),
                fields,
            }
        });
        let name_width =
            metadata.events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(256);
        let (origin, origin_ns) = (TimeOrigin::Clock, Cell::new(None));
        Self { events: events.collect(), name_width, nanoseconds, origin, origin_ns }
    }

    pub fn with_origin(self, origin: TimeOrigin) -> Self {
        Self { origin, ..self }
    }

    pub fn shows(&self, field: Field) -> bool {
        self.events.iter().any(|event| event.has(field))
    }

    pub fn write(
        &self,
        sample: &Sample<'_>,
        payloads: &mut Payloads,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let event = self.event(sample.event_index);
        event.write_task(sample.comm, (sample.pid, sample.tid), sample.cpu, out)?;
        self.write_time(sample.time_ns.filter(|_| event.has(Field::Time)), out)?;
        if event.has(Field::Period) {
            write!(out, "{:10} ", sample.period)?;
        }
        if event.has(Field::Event) {
            write!(out, "{:>1$}: ", printable(&sample.event.name), self.name_width)?;
        }
        if event.has(Field::Trace) {
            write!(out, "{}", payloads.text(sample))?;
        }
        if let Some(address) = sample.data_address.filter(|_| event.has(Field::Addr)) {
            write!(out, "{address:16x}")?;
        }
        if event.with_stack {
            writeln!(out)?;
            sample.stack.iter().try_for_each(|frame| event.write_frame(frame, out))?;
        } else if event.has(Field::Ip) {
            write!(out, " {:16x}", sample.frame.address)?;
            event.write_place(sample.frame, None, out)?;
        }
        writeln!(out)
    }

    /// What was there before the recording began has the time 0, and CPU 0.
    pub fn write_side_band(&self, record: &SideBand, out: &mut impl Write) -> io::Result<()> {
        let event = self.event(record.event_index);
        let cpu = event.has_cpus.then(|| record.cpu.unwrap_or(0));
        event.write_task(&record.comm, (record.pid, record.tid), cpu, out)?;
        let shows_time = event.has_times && event.has(Field::Time);
        self.write_time(shows_time.then(|| record.time_ns.unwrap_or(0)), out)?;
        side_band::write_body(&record.kind, out)
    }

    fn event(&self, index: usize) -> &EventLayout {
        // A pipe can announce an event after its first samples.
        self.events.get(index).unwrap_or(&self.events[0])
    }

    fn write_time(&self, time: Option<u64>, out: &mut impl Write) -> io::Result<()> {
        let Some(mut time) = time else { return Ok(()) };
        if self.origin != TimeOrigin::Clock && time != 0 {
            let origin = self.origin_ns.get().unwrap_or(time);
            let next_origin = if self.origin == TimeOrigin::FirstLine { origin } else { time };
            self.origin_ns.set(Some(next_origin));
            time = time.saturating_sub(origin);
        }
        let (seconds, nanos) = (time / 1_000_000_000, time % 1_000_000_000);
        if self.nanoseconds {
            write!(out, "{seconds:5}.{nanos:09}: ")
        } else {
            write!(out, "{seconds:5}.{:06}: ", nanos / 1000)
        }
    }
}

impl EventLayout {
    fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    fn write_task(
        &self,
        comm: &str,
        (pid, tid): (i32, i32),
        cpu: Option<u32>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.has(Field::Comm) {
            write!(out, "{:>1$} ", printable(comm), if self.with_stack { 0 } else { COMM_WIDTH })?;
        }
        match (self.has(Field::Pid), self.has(Field::Tid)) {
            (true, true) => write!(out, "{pid:5}/{tid:<5} ")?,
            (true, false) => write!(out, "{pid:5} ")?,
            (false, true) => write!(out, "{tid:5} ")?,
            (false, false) => {}
        }
        match cpu.filter(|_| self.has(Field::Cpu)) {
            Some(cpu) => write!(out, "[{cpu:03}] "),
            None => Ok(()),
        }
    }

    /// A line for each inlined function, then one for the real one.
    fn write_frame(&self, frame: &Frame, out: &mut impl Write) -> io::Result<()> {
        let address = frame.site.offset.wrapping_add(frame.is_return_address.into());
        for inlined in frame.site.inlined.iter().map(|name| Some(&**name)).chain([None]) {
            write!(out, "\t{address:16x}")?;
            self.write_place(frame, inlined, out)?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn write_place(
        &self,
        frame: &Frame,
        inlined: Option<&str>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let site = &frame.site;
        if self.has(Field::Sym) {
            let name = inlined.or(site.symbol.as_deref());
            write!(out, " {}", printable(name.unwrap_or(UNKNOWN)))?;
            if name.is_some() && self.has(Field::Symoff) && frame.address != 0 {
                write!(out, "+{:#x}", site.symbol_offset + u64::from(frame.is_return_address))?;
            }
        }
        if inlined.is_some() {
            write!(out, " (inlined)")?;
        } else if self.has(Field::Dso) {
            write!(out, " ({})", printable(&site.object))?;
        }
        // The line is that of the innermost function.
        let is_innermost = !self.with_stack || inlined == site.inlined.first().map(|name| &**name);
        match (&site.file, site.line) {
            (Some(file), Some(line)) if self.has(Field::Srcline) && is_innermost => {
                write!(out, "\n  {}:{line}", printable(file.rsplit('/').next().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }
}
