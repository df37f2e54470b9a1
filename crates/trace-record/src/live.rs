//! Shows a watcher the events of live buffers: decoded, in order, and with their tasks' names.

mod merge;
mod tables;
mod tap;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use trace_format::page::PageLayout;
use trace_format::{Description, Event, Loss, Metadata, Record, Stream};
use tracefs::Tracefs;

use self::merge::Merge;
pub(crate) use self::tables::LiveTables;
pub(crate) use self::tap::{Tap, Tapped, tap};
use crate::Result;
use crate::ring_buffers::RingBuffers;
use crate::task_names::TaskNames;

/// An event waits for about two of these: one to be read, one to be known to be in order.
pub(crate) const ROUND: Duration = Duration::from_millis(40);

/// Takes live records. An error from it ends the tracing.
pub trait Watcher {
    /// Takes a record and its task's name. True says that it has also taken `next`, the event that
    /// follows on the same CPU, as a call's line takes its return.
    fn take(
        &mut self,
        record: Record<'_>,
        next: Option<Event<'_>>,
        task: Option<&[u8]>,
    ) -> io::Result<bool>;

    /// Called when later records have new symbols, so that what it has looked up is stale.
    fn forget_symbols(&mut self) {}

    /// Called when no more records are due for now.
    fn end_round(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(Record<'_>, Option<&[u8]>)> Watcher for F {
    fn take(
        &mut self,
        record: Record<'_>,
        _: Option<Event<'_>>,
        task: Option<&[u8]>,
    ) -> io::Result<bool> {
        self(record, task);
        Ok(false)
    }
}

pub(crate) struct LiveView<'w> {
    pub merge: Merge,
    watcher: &'w mut dyn Watcher,
    /// In the order of [`RingBuffers::streams`].
    streams: Vec<Stream>,
    task_names: TaskNames,
}

impl<'w> LiveView<'w> {
    /// `shift` is added to each timestamp.
    pub fn new(
        tracefs: &Tracefs,
        rings: &RingBuffers,
        description: &Description,
        shift: u64,
        watcher: &'w mut dyn Watcher,
    ) -> Self {
        let metadata = Arc::new(Metadata::new(description));
        // Parsing the symbols must not delay the first event.
        metadata.symbols().lookup(0);
        let stream = |(index, (buffer, cpu)): (usize, (usize, u32))| {
            let mut stream = Stream::new(Arc::clone(&metadata), &rings.binary[buffer].name, cpu);
            (stream.index, stream.buffer) = (index, buffer);
            stream
        };
        let streams: Vec<_> = rings.streams().enumerate().map(stream).collect();
        Self {
            merge: Merge::new(streams.len(), PageLayout::of(description), shift),
            watcher,
            streams,
            task_names: TaskNames::new(tracefs),
        }
    }

    /// Decodes later events with other tables.
    pub fn describe(&mut self, description: &Description) {
        let metadata = Arc::new(Metadata::new(description));
        self.streams.iter_mut().for_each(|stream| stream.metadata = Arc::clone(&metadata));
        self.watcher.forget_symbols();
    }

    /// Shows the events up to `limit` that are known to be in order.
    pub fn show_due(&mut self, limit: u64) -> Result<()> {
        self.show_until(limit.min(self.merge.complete_until()))
    }

    /// Shows all that waits, once tracing is off.
    pub fn show_rest(&mut self) -> Result<()> {
        self.show_until(u64::MAX)?;
        let timestamp = self.merge.horizon();
        for (index, count) in self.merge.last_losses() {
            let loss = Loss { timestamp, count, stream: &self.streams[index] };
            self.watcher.take(Record::Lost(loss), None, None)?;
        }
        Ok(self.watcher.end_round()?)
    }

    fn show_until(&mut self, limit: u64) -> Result<()> {
        // A task may `exec` at any time, so no name is kept for longer than a round.
        let mut names = FxHashMap::default();
        self.task_names.expire();
        self.merge.release(limit, |index, entry, next| {
            let stream = &self.streams[index];
            if let Some(count) = entry.after_loss {
                let loss = Loss { timestamp: entry.timestamp, count, stream };
                self.watcher.take(Record::Lost(loss), None, None)?;
            }
            let event = Event::new(stream, entry.timestamp, &entry.data);
            let next = next.filter(|next| next.after_loss.is_none());
            let next = next.map(|next| Event::new(stream, next.timestamp, &next.data));
            let pid = event.pid();
            let name = names.entry(pid).or_insert_with(|| self.task_names.current(pid));
            Ok(self.watcher.take(Record::Event(event), next, name.as_deref())?)
        })?;
        Ok(self.watcher.end_round()?)
    }
}
