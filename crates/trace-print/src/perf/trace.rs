//! System calls with their results, and tracepoints, a line each.

mod arguments;
mod calls;

use std::io::{self, Write};

use trace_perf::{Loss, Sample};

use super::Payloads;
use crate::safe::printable;
use calls::Call;
pub use calls::{Calls, ENTER, EXIT};

/// Begins the names of the events that are paired into calls, so that `-e raw_syscalls:*` can still
/// show the same tracepoints plainly.
pub const PAIRED: char = '@';

/// Begins the names of the events that bring a call's strings.
pub const STRINGS: char = '"';

pub struct Options {
    /// Only the calls that fail.
    pub failure: bool,
    /// Only the calls that take more nanoseconds than this.
    pub longer_than: Option<u64>,
    /// Only the table of calls.
    pub summary: bool,
    /// The lines, and then the table.
    pub with_summary: bool,
    /// Whether times are the kernel's, and not counted from the first event.
    pub kernel_clock: bool,
    /// The most frames that are printed of a call stack.
    pub max_stack: Option<usize>,
}

pub struct Printer<W> {
    options: Options,
    payloads: Payloads,
    calls: Calls,
    first_ns: Option<u64>,
    has_lost: bool,
    out: W,
}

impl<W: Write> Printer<W> {
    pub fn new(options: Options, payloads: Payloads, calls: Calls, out: W) -> Self {
        Self { options, payloads, calls, first_ns: None, has_lost: false, out }
    }

    /// `losses` are those that followed the last sample.
    pub fn end_round(&mut self, losses: &[Loss]) -> io::Result<()> {
        self.show_losses(losses)?;
        self.out.flush()
    }

    /// An open call's exit may be among the lost, and the next exit another call's.
    fn show_losses(&mut self, losses: &[Loss]) -> io::Result<()> {
        for loss in losses {
            self.has_lost = true;
            self.calls.take_unfinished().iter().try_for_each(|call| self.show_call(call))?;
            match loss.count {
                Some(count) => writeln!(self.out, "LOST {count} events")?,
                None => writeln!(self.out, "LOST all events of CPU {}", loss.cpu.unwrap_or(0))?,
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.calls.take_unfinished().iter().try_for_each(|call| self.show_call(call))?;
        if self.options.summary || self.options.with_summary {
            self.calls.write_summary(&mut self.out)?;
            if self.has_lost {
                writeln!(
                    self.out,
                    "Events were lost: counts, totals and maxima are lower bounds."
                )?;
            }
        }
        self.out.flush()
    }

    pub fn show(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.show_losses(sample.losses)?;
        let time = sample.time_ns.unwrap_or(0);
        self.first_ns.get_or_insert(time);
        if sample.event.name.starts_with(STRINGS) {
            self.payloads
                .format_of(sample)
                .and_then(|format| self.calls.note_string(sample, format));
            return Ok(());
        }
        if sample.event.name.starts_with(PAIRED) {
            // The kernel's frames are the same for every call.
            let stack = self.stack(sample, false);
            let call = self
                .payloads
                .format_of(sample)
                .and_then(|format| self.calls.observe(sample, format, stack));
            return call.map_or(Ok(()), |call| self.show_call(&call));
        }
        if !self.options.summary {
            let (time, fields) = (self.milliseconds(time), self.payloads.text(sample));
            writeln!(
                self.out,
                "{time:10.3} {:14} {}/{} {}({fields})",
                "",
                printable(sample.comm),
                sample.tid,
                sample.event.name
            )?;
            write!(self.out, "{}", self.stack(sample, true))?;
        }
        Ok(())
    }

    fn stack(&self, sample: &Sample<'_>, with_kernel: bool) -> String {
        let frames = sample.stack.iter().filter(|_| sample.event.has_stacks());
        let sites = frames.map(|frame| &frame.site).filter(|site| with_kernel || !site.kernel);
        let mut text = String::new();
        for site in sites.take(self.options.max_stack.unwrap_or(usize::MAX)) {
            let name = site
                .symbol
                .as_deref()
                .map_or_else(|| format!("[{:#x}]", site.offset), str::to_owned);
            let inlined = site.inlined.iter().map(|name| (&**name, "inlined"));
            for (name, object) in inlined.chain([(name.as_str(), &*site.object)]) {
                text += &format!("{:39}{} ({})\n", "", printable(name), printable(object));
            }
        }
        text
    }

    fn show_call(&mut self, call: &Call) -> io::Result<()> {
        let is_too_short = self
            .options
            .longer_than
            .is_some_and(|least| call.duration_ns.is_none_or(|time| time <= least));
        if self.options.summary || is_too_short || (self.options.failure && call.error().is_none())
        {
            return Ok(());
        }
        let duration =
            call.duration_ns.map(|time| format!("{:.3} ms", time as f64 / 1e6)).unwrap_or_default();
        let (time, text) = (self.milliseconds(call.time_ns), self.calls.describe(call));
        write!(
            self.out,
            "{time:10.3} ({duration:>11}): {}/{} {text}\n{}",
            printable(&call.comm),
            call.tid,
            call.stack
        )
    }

    fn milliseconds(&self, time_ns: u64) -> f64 {
        time_ns.saturating_sub(self.first_ns.filter(|_| !self.options.kernel_clock).unwrap_or(0))
            as f64
            / 1e6
    }
}
