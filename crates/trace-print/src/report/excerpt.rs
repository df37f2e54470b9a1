//! The events that were recorded around a latency tracer's section.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use trace_format::RecordSource;
use trace_input::Input;

use crate::line::{Options, Printer};

/// How many events are shown at each side of each end of the section.
const CONTEXT: usize = 8;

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

pub fn write(
    input: &Input,
    section: Option<RangeInclusive<u64>>,
    options: Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut printer = Printer::new(options);
    let mut before = Excerpt::new(0, CONTEXT);
    let mut during = Excerpt::new(CONTEXT, CONTEXT);
    let mut after = Excerpt::new(CONTEXT, 0);
    input.read(|record| {
        let excerpt = match &section {
            Some(section) if record.timestamp() < *section.start() => &mut before,
            Some(section) if record.timestamp() > *section.end() => &mut after,
            _ => &mut during,
        };
        excerpt.add(|line| _ = printer.print(record, None, None, line));
    });

    let hint = "--events-only prints them all";
    if section.is_none() {
        writeln!(out, "\nEvents recorded with it; the file does not place the section ({hint}):")?;
        return during.write(out);
    }
    writeln!(out, "\nEvents around the section ({hint}):")?;
    before.write(out)?;
    writeln!(out, "  ---- the section starts")?;
    during.write(out)?;
    writeln!(out, "  ---- the section ends")?;
    after.write(out)
}
