//! Prints live events as `report` would, with the names that their tasks have now.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use trace_format::{Description, Event, Loss, Metadata, Record, Stream};
use tracefs::Tracefs;

use super::merge::Entry;
use crate::printer::{Options, Printer};
use crate::recorder::{Sources, TaskNames};

const WRITE_SIZE: usize = 64 * 1024;

pub struct Output {
    printer: Printer,
    /// One for each lane.
    streams: Vec<Stream>,
    task_names: TaskNames,
    /// The names of this round's tasks. A task may `exec` at any time, so none is kept longer.
    names: FxHashMap<i32, Option<Vec<u8>>>,
    text: Vec<u8>,
}

impl Output {
    pub fn new(
        tracefs: &Tracefs,
        sources: &Sources,
        description: Description,
        options: Options,
    ) -> Self {
        let metadata = Arc::new(Metadata::new(&description));
        // Parsing the symbols must not delay the first event.
        metadata.symbols().lookup(0);
        let stream = |(index, (buffer, cpu)): (usize, (usize, u32))| {
            let mut stream = Stream::new(Arc::clone(&metadata), &sources.binary[buffer].name, cpu);
            (stream.index, stream.buffer) = (index, buffer);
            stream
        };
        let printer = Printer::new(options);
        let mut text = Vec::new();
        printer.header(&mut text);
        Self {
            printer,
            streams: sources.lanes().enumerate().map(stream).collect(),
            task_names: TaskNames::new(tracefs),
            names: FxHashMap::default(),
            text,
        }
    }

    /// Prints `entry`; true if `next`, from the same lane, was folded into its line.
    pub fn print(&mut self, lane: usize, entry: &Entry, next: Option<&Entry>) -> Result<bool> {
        let stream = &self.streams[lane];
        if let Some(count) = entry.after_loss {
            let loss = Record::Lost(Loss { timestamp: entry.timestamp, count, stream });
            self.printer.print(loss, None, None, &mut self.text);
        }
        let event = Event::new(stream, entry.timestamp, &entry.data);
        let next = next.filter(|next| next.after_loss.is_none());
        let next = next.map(|next| Event::new(stream, next.timestamp, &next.data));
        let pid = event.pid();
        let name = self.names.entry(pid).or_insert_with(|| self.task_names.current(pid));
        let folded =
            self.printer.print(Record::Event(event), next, name.as_deref(), &mut self.text);
        if self.text.len() >= WRITE_SIZE {
            self.write()?;
        }
        Ok(folded)
    }

    /// Ends a round.
    pub fn flush(&mut self) -> Result<()> {
        self.names.clear();
        self.task_names.expire();
        self.write()
    }

    fn write(&mut self) -> Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(&self.text)?;
        self.text.clear();
        Ok(stdout.flush()?)
    }
}
