//! A latency trace: the view of its section, then the events that were recorded around it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use anyhow::Context;
use trace_format::Record;

use super::Args;
use crate::exit::{Outcome, UsageError};
use crate::input::{Input, InputFile};
use crate::printer::{Format, Options, Printer};
use crate::{console, latency_view};

/// How many events are shown at each side of each end of the section.
const CONTEXT: usize = 8;

pub fn show(args: &Args, input: &Input, options: Options) -> anyhow::Result<Outcome> {
    let InputFile { path, trace, .. } = &input.files()[0];
    if options.format == Format::Csv {
        return Err(UsageError::new("a latency trace prints as text or JSON, not CSV").into());
    }
    let buffers = trace.buffers().iter();
    let has_events = buffers.flat_map(|buffer| &buffer.cpus).any(|cpu| cpu.size > 0);
    if !has_events && !args.select.is_empty() {
        warn!("the selection flags apply to events, and this trace has only a latency section");
    }
    let view = latency_view::Options {
        json: options.format == Format::Json,
        raw: options.raw && options.format == Format::Text,
        debug_files: &args.debug_files,
        symbols: Some(options.symbols.as_deref().unwrap_or(trace.metadata().symbols())),
    };
    let text = trace.latency_text().context("the latency text cannot be read")?;
    let mut out = console::stdout();
    let outcome = latency_view::show(text, &view, &mut out).map_err(|error| {
        if error.is::<io::Error>() {
            return error;
        }
        // Damage is the likely cause of a text that cannot be read.
        input.warn_of_damage();
        error.context(format!("cannot show the section of {}", path.display()))
    })?;
    if has_events && !view.json && !view.raw {
        show_events_around(input, latency_view::section_times(trace), options, &mut out)?;
    } else if has_events {
        note!("events were recorded too; --events-only prints them");
    }
    out.flush()?;
    Ok(outcome)
}

/// The first and the last few of any number of lines.
struct Excerpt {
    first: Vec<Vec<u8>>,
    last: VecDeque<Vec<u8>>,
    /// How many to keep of the first, and of the last.
    room: (usize, usize),
    count: usize,
}

impl Excerpt {
    fn new(first: usize, last: usize) -> Self {
        Self { first: Vec::new(), last: VecDeque::new(), room: (first, last), count: 0 }
    }

    fn add(&mut self, print: impl FnOnce(&mut Vec<u8>)) {
        self.count += 1;
        if self.first.len() < self.room.0 {
            print(self.first.push_mut(Vec::new()));
        } else if self.room.1 > 0 {
            let is_full = self.last.len() == self.room.1;
            let mut line = self.last.pop_front_if(|_| is_full).unwrap_or_default();
            line.clear();
            print(&mut line);
            self.last.push_back(line);
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.first.iter().try_for_each(|line| out.write_all(line))?;
        let left_out = self.count - self.first.len() - self.last.len();
        if left_out > 0 {
            writeln!(out, "  ... {left_out} more")?;
        }
        self.last.iter().try_for_each(|line| out.write_all(line))
    }
}

fn show_events_around(
    input: &Input,
    section: Option<RangeInclusive<u64>>,
    options: Options,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let mut printer = Printer::new(options);
    let mut before = Excerpt::new(0, CONTEXT);
    let mut during = Excerpt::new(CONTEXT, CONTEXT);
    let mut after = Excerpt::new(CONTEXT, 0);
    input.for_each(|record: Record<'_>| {
        let excerpt = match &section {
            Some(section) if record.timestamp() < *section.start() => &mut before,
            Some(section) if record.timestamp() > *section.end() => &mut after,
            _ => &mut during,
        };
        excerpt.add(|line| _ = printer.print(record, None, None, line));
        Ok(())
    })?;

    let hint = "--events-only prints them all";
    if section.is_none() {
        writeln!(out, "\nEvents recorded with it; the file does not place the section ({hint}):")?;
        return Ok(during.write(out)?);
    }
    writeln!(out, "\nEvents around the section ({hint}):")?;
    before.write(out)?;
    writeln!(out, "  ---- the section starts")?;
    during.write(out)?;
    writeln!(out, "  ---- the section ends")?;
    Ok(after.write(out)?)
}
