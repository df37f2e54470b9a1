//! Prints live events as `report` would, with the names that their tasks have now.

use std::io::{self, Stdout};
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use rustc_hash::FxHashMap;
use trace_format::{Description, Event, Loss, Metadata, Record, Stream};
use tracefs::Tracefs;

use super::merge::Entry;
use crate::printer::{Options, Printer};
use crate::recorder::{Sources, TaskNames};
use crate::workload::stop_requested;

const WRITE_SIZE: usize = 64 * 1024;
const READER_PATIENCE_MS: u16 = 2000;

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
        let stdout = io::stdout();
        let mut rest = &self.text[..];
        while !rest.is_empty() {
            await_reader(&stdout)?;
            // A pipe that polls as writable takes this much without blocking.
            match nix::unistd::write(&stdout, &rest[..rest.len().min(libc::PIPE_BUF)]) {
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                written => rest = &rest[written.map_err(io::Error::from)?..],
            }
        }
        self.text.clear();
        Ok(())
    }
}

/// A reader that has stalled must not keep tracing on after Ctrl-C.
fn await_reader(stdout: &Stdout) -> Result<()> {
    loop {
        let is_stopping = stop_requested();
        match poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)], READER_PATIENCE_MS) {
            Ok(0) if is_stopping => bail!("nothing reads the output, so the last events are lost"),
            Ok(0) | Err(Errno::EINTR) => {}
            _ => return Ok(()),
        }
    }
}
