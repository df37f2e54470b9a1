//! Events as lines: trace-cmd's text layout, JSON or CSV.
//!
//! Printing has two steps. A [`History`] sees the events in time order and notes the little that
//! depends on earlier ones. A [`Renderer`] then needs only the event and its notes, so several can
//! work at once. [`Printer`] does both, for callers that have one event at a time.

mod address_cache;
mod columns;
mod flags;
mod heads;
mod history;
pub mod json_fields;
mod options;
mod renderer;
mod style;

use std::sync::Arc;

use regex::bytes::RegexBuilder;
use trace_format::{Event, Record, Stream};
use trace_input::Input;
use trace_input::request::{Grep, LineWriter};

pub use columns::{TimeUnit, timestamp};
pub use history::{History, Notes, Timing};
pub use options::{BufferLabel, Format, Options, StyleOptions};
pub use renderer::{Line, Renderer};

/// Prints one record at a time. Feed it in time order.
pub struct Printer {
    history: History,
    renderer: Renderer,
    /// Live streams have no index of their own, so each is numbered when it is first seen.
    streams: Vec<(usize, String, u32)>,
}

impl Default for Printer {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Printer {
    pub fn new(options: Options) -> Self {
        let history = History::new(Arc::new(options));
        Self { renderer: history.renderer(), history, streams: Vec::new() }
    }

    /// Appends what precedes the first record: the column names, for CSV.
    pub fn header(&self, out: &mut Vec<u8>) {
        self.renderer.header(out);
    }

    /// Appends `record` and its newline.
    ///
    /// `comm` overrides the task's name. The result is true when `next`, the event that follows,
    /// was the return of the same call and is part of this line.
    pub fn print(
        &mut self,
        record: Record<'_>,
        next: Option<Event<'_>>,
        comm: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> bool {
        let event = match record {
            Record::Event(event) => event,
            Record::Lost(loss) => {
                self.renderer.loss(&loss, out);
                return false;
            }
        };
        let slot = self.slot(event.stream());
        let (notes, exit) = self.history.note(event, slot, || next);
        let timing = Some(&self.history.mark_shown(event, None));
        self.renderer.line(&Line { event, exit, slot, notes, timing, comm }, out);
        exit.is_some()
    }

    /// Appends only the text that follows the event's name.
    pub fn body(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        self.renderer.body(event, out);
    }

    fn slot(&mut self, stream: &Stream) -> usize {
        let known = self.streams.iter().position(|(file, instance, cpu)| {
            *cpu == stream.cpu && *file == stream.file && *instance == stream.instance
        });
        known.unwrap_or_else(|| {
            self.streams.push((stream.file, stream.instance.clone(), stream.cpu));
            self.streams.len() - 1
        })
    }
}

/// Selects the events whose line in a plain report matches `pattern`.
pub fn grep(pattern: &str) -> Result<Grep, regex::Error> {
    Ok(Grep { pattern: RegexBuilder::new(pattern).multi_line(true).build()?, line_writer })
}

fn line_writer(input: &Input) -> LineWriter {
    let mut history = History::new(Arc::new(Options::for_input(input)));
    let mut renderer = history.renderer();
    Box::new(move |event, out| {
        let (notes, _) = history.note(event, event.stream().index, || None);
        renderer.line(&Line::alone(event, notes), out);
    })
}
