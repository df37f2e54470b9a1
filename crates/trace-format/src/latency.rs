//! The text of the latency tracers: irqsoff, preemptoff, preemptirqsoff and the wakeup family.
//!
//! These tracers keep their worst section in a buffer that the kernel gives out only as text.
//! [`LatencyReader`] reads that text as a stream, from a trace.dat or from a file that someone
//! saved: a prompt above it, a serial console's line ends, a logger's prefixes, wrapped lines, and
//! lines left out with `[...]` are all accepted.
//!
//! ```
//! use trace_format::latency::{Entry, LatencyReader};
//!
//! let text = "# tracer: irqsoff\n\
//!             ## latency: 40 us, #1/1, CPU#0 | (M:preempt VP:0, KP:0, SP:0 HP:0 #P:2)\n\
//!             ##    | task: sh-7 (uid:0 nice:0 policy:0 rt_prio:0)\n\
//!             sh-7  0d..1  2us+: spin <-work\n";
//! let mut reader = LatencyReader::new(text.as_bytes())?;
//! assert_eq!(reader.header().latency_us, 40);
//! assert!(matches!(reader.next_entry()?, Some(Entry::Step(step)) if step.time_us == 2));
//! # Ok::<(), trace_format::latency::LatencyError>(())
//! ```

mod entry;
mod function_layout;
mod graph_layout;
mod header;
mod lines;
mod place;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead};

pub use entry::{Action, Clock, Context, Entry, Step, TaskChange};
pub use header::{Header, Tracer};
pub use place::Place;

use header::HeaderLines;
use lines::Lines;

/// Why a text could not be read as a latency trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LatencyError {
    /// The text could not be read.
    #[error("cannot read the latency trace: {0}")]
    Io(#[from] io::Error),
    /// No line names a latency tracer.
    #[error("the text has no header of a latency tracer, such as `# tracer: irqsoff`")]
    NoHeader,
    /// The tracer was on, but measured nothing.
    #[error("the {0} tracer recorded no section")]
    NoSection(Tracer),
    /// The header lacks a line that every latency trace has.
    #[error("the header of this {tracer} trace has no readable `{line}` line")]
    IncompleteHeader {
        /// The tracer that the header names.
        tracer: Tracer,
        /// How the missing line begins.
        line: &'static str,
    },
}

/// Whether `head`, the first bytes of a file, holds the header of a latency tracer.
pub fn looks_like_latency_text(head: &[u8]) -> bool {
    let mut lines = Lines::new(head);
    while let Ok(true) = lines.advance() {
        if header::tracer_named_in(lines.current()).is_some() {
            return true;
        }
    }
    false
}

/// Reads a latency trace one line at a time, in constant memory.
#[derive(Debug)]
pub struct LatencyReader<R> {
    lines: Lines<R>,
    header: Header,
}

impl<R: BufRead> LatencyReader<R> {
    /// Reads up to the end of the first header that has a section.
    pub fn new(text: R) -> Result<Self, LatencyError> {
        let mut lines = Lines::new(text);
        let header = read_header(&mut lines)?;
        Ok(Self { lines, header })
    }

    /// What the kernel says about the section as a whole.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next line of this trace that carries meaning, or `None` at the trace's end.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, LatencyError> {
        loop {
            if !self.lines.advance()? {
                return Ok(None);
            }
            if header::tracer_named_in(self.lines.current()).is_some() {
                self.lines.put_back();
                return Ok(None);
            }
            if !entry::is_decoration(self.lines.current()) {
                let line = self.lines.current();
                return Ok(Some(match entry::parse(line) {
                    Entry::Foreign(_) if self.lines.may_be_wrapped() => Entry::Broken(line),
                    Entry::Frame(frame) if !self.lines.is_ended() && !entry::ends_stack(frame) => {
                        Entry::Broken(line)
                    }
                    entry => entry,
                }));
            }
        }
    }

    /// Moves to the next trace of a log that holds several. Returns whether there is one.
    pub fn next_trace(&mut self) -> Result<bool, LatencyError> {
        match read_header(&mut self.lines) {
            Ok(header) => {
                self.header = header;
                Ok(true)
            }
            Err(LatencyError::NoHeader | LatencyError::NoSection(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

fn read_header<R: BufRead>(lines: &mut Lines<R>) -> Result<Header, LatencyError> {
    let mut found: Option<HeaderLines> = None;
    while lines.advance()? {
        if let Some(tracer) = header::tracer_named_in(lines.current()) {
            if found.as_ref().is_some_and(HeaderLines::has_latency) {
                lines.put_back();
                break;
            }
            found = Some(HeaderLines::new(tracer));
        }
        let Some(header) = &mut found else { continue };
        let line = lines.current();
        if !header.take(line) && entry::is_body(line) {
            lines.put_back();
            return found.ok_or(LatencyError::NoHeader)?.finish(true);
        }
    }
    found.ok_or(LatencyError::NoHeader)?.finish(false)
}
