//! The columns of `perf script`, which other programs parse.

use std::io::{self, Write};

use trace_perf::{Frame, Metadata, Sample, UNKNOWN};

use super::fields::{Field, Fields};
use crate::perf::Payloads;
use crate::safe::printable;

const COMM_WIDTH: usize = 16;

pub struct Layout {
    /// By event.
    events: Vec<EventLayout>,
    name_width: usize,
    nanoseconds: bool,
}

struct EventLayout {
    fields: Vec<Field>,
    with_stack: bool,
}

impl Layout {
    pub fn new(metadata: &Metadata, choice: &Fields, with_stacks: bool, nanoseconds: bool) -> Self {
        let events = metadata.events.iter().map(|event| {
            let with_stack = event.has_stacks() && with_stacks;
            let fields = choice.for_event(event, with_stack);
            EventLayout { with_stack: with_stack && fields.contains(&Field::Ip), fields }
        });
        let name_width =
            metadata.events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(256);
        Self { events: events.collect(), name_width, nanoseconds }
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
        // A pipe can announce an event after its first samples.
        let event = self.events.get(sample.event_index).unwrap_or(&self.events[0]);
        event.write_task(sample, out)?;
        match sample
            .time_ns
            .filter(|_| event.has(Field::Time))
            .map(|time| (time / 1_000_000_000, time % 1_000_000_000))
        {
            Some((seconds, nanos)) if self.nanoseconds => write!(out, "{seconds:5}.{nanos:09}: ")?,
            Some((seconds, nanos)) => write!(out, "{seconds:5}.{:06}: ", nanos / 1000)?,
            None => {}
        }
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
}

impl EventLayout {
    fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    fn write_task(&self, sample: &Sample<'_>, out: &mut impl Write) -> io::Result<()> {
        if self.has(Field::Comm) {
            write!(
                out,
                "{:>1$} ",
                printable(sample.comm),
                if self.with_stack { 0 } else { COMM_WIDTH }
            )?;
        }
        match (self.has(Field::Pid), self.has(Field::Tid)) {
            (true, true) => write!(out, "{:5}/{:<5} ", sample.pid, sample.tid)?,
            (true, false) => write!(out, "{:5} ", sample.pid)?,
            (false, true) => write!(out, "{:5} ", sample.tid)?,
            (false, false) => {}
        }
        match sample.cpu.filter(|_| self.has(Field::Cpu)) {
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
