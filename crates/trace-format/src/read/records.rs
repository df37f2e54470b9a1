//! Merges the CPUs of one or more traces by time.

use std::fmt;
use std::sync::Arc;

use super::batch::longest_run;
use super::cursor::Cursor;
use super::prefetch::{Helper, Pool};
use super::tournament::Tournament;
use super::{Batch, Event, Record, Selection, Stream};
use crate::Trace;

/// The memory for all CPUs' blocks together.
const BLOCK_BUDGET: usize = 16 << 20;
/// Large enough to make handing it over cheap, small enough to stay in the cache.
const LARGEST_BLOCK: usize = 256 << 10;
/// Less data than this is not worth a thread.
const SMALL_DATA: u64 = 32 << 10;

/// Is told how many of an input's bytes have been read, and how many there are.
pub type Progress = fn(done: u64, total: u64);

/// Events and losses in time order; equal times come by file, buffer and CPU.
///
/// It never fails. What is broken is skipped, and shows in [`Trace::damage`].
pub struct Records {
    streams: Arc<[Stream]>,
    /// From the first batch on, only those that had something.
    cursors: Vec<Cursor>,
    /// `None` before the first batch.
    tournament: Option<Tournament>,
    pool: Pool,
    /// With the size of all the streams' data.
    progress: Option<(Progress, u64)>,
    /// What `next_record` lends from.
    lent: Batch,
    next_lent: usize,
}

impl Records {
    /// Merges several traces, each with its own selection.
    pub fn merge(inputs: impl IntoIterator<Item = (Trace, Selection)>) -> Self {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let mut streams = Vec::new();
        let mut places = Vec::new();
        for (file, (trace, selection)) in inputs.iter().enumerate() {
            for (index, buffer) in trace.buffers().iter().enumerate() {
                for data in buffer.cpus.iter().filter(|data| selection.takes(index, data.cpu)) {
                    let stream = Stream::new(trace.metadata().clone(), &buffer.name, data.cpu);
                    streams.push(Stream { index: streams.len(), file, buffer: index, ..stream });
                    places.push((trace, buffer, data, selection));
                }
            }
        }
        let sizes = places.iter().map(|place| place.2.size).filter(|&size| size > 0);
        let busy = sizes.clone().count();
        let size = sizes.fold(0, u64::saturating_add);
        let progress = inputs.iter().find_map(|(trace, _)| Some((*trace.0.progress.get()?, size)));
        let avoids_threads = inputs.iter().any(|(_, selection)| selection.avoids_threads);
        let pool = if size < SMALL_DATA || avoids_threads {
            Pool::default()
        } else {
            Pool::for_streams(busy)
        };
        let block_size = (BLOCK_BUDGET / 2 / busy.max(1)).min(LARGEST_BLOCK);
        let cursors =
            places.into_iter().zip(0..).map(|((trace, buffer, data, selection), stream)| {
                Cursor::new(trace, buffer, data, selection, block_size, longest_run(busy), &pool)
                    .of_stream(stream)
                    .with_trimmed_start(trace, buffer, data)
            });
        let streams: Arc<[Stream]> = streams.into();
        let (cursors, lent) = (cursors.collect(), Batch::empty(streams.clone()));
        Self { streams, cursors, tournament: None, pool, progress, lent, next_lent: 0 }
    }

    /// One stream for each selected CPU of each buffer of each file.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// For a caller that has threads of its own, each of which then decompresses in its turn. Call
    /// it before reading, or other threads are started for that.
    #[doc(hidden)]
    pub fn helper(&mut self) -> Helper {
        self.pool.helper()
    }

    /// The next event or loss. It is borrowed until the next call.
    #[inline(always)]
    pub fn next_record(&mut self) -> Option<Record<'_>> {
        let index = self.advance()?;
        self.lent.get(index)
    }

    /// The next event, passing over losses.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event<'_>> {
        loop {
            let index = self.advance()?;
            if self.lent.is_event(index) {
                return self.lent.get(index)?.event();
            }
        }
    }

    /// The next few thousand records, to be handed to another thread.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let empty = self.empty_batch();
        let mut batch = std::mem::replace(&mut self.lent, empty);
        batch.drop_first(std::mem::take(&mut self.next_lent));
        if batch.is_empty() {
            batch.reset();
            self.add_to(&mut batch);
        }
        (!batch.is_empty()).then_some(batch)
    }

    /// A batch for [`Self::add_to`].
    #[doc(hidden)]
    pub fn empty_batch(&self) -> Batch {
        Batch::empty(self.streams.clone())
    }

    /// Adds the next records to a batch that the caller uses again and again; false if none are
    /// left. It is not for a reading that takes single records too.
    #[doc(hidden)]
    pub fn add_to(&mut self, batch: &mut Batch) -> bool {
        let before = batch.len();
        self.refill(batch);
        if let Some((progress, size)) = self.progress {
            let left = self.cursors.iter().map(Cursor::bytes_left).fold(0, u64::saturating_add);
            progress(size.saturating_sub(left), size);
        }
        batch.len() > before
    }

    /// The place in `lent` of the next record.
    #[inline(always)]
    fn advance(&mut self) -> Option<usize> {
        if self.next_lent == self.lent.len() {
            self.lend_next_batch()?;
        }
        self.next_lent += 1;
        Some(self.next_lent - 1)
    }

    #[cold]
    fn lend_next_batch(&mut self) -> Option<()> {
        self.lent = self.next_batch()?;
        Some(())
    }

    #[inline(never)]
    fn refill(&mut self, batch: &mut Batch) {
        let Self { cursors, tournament, pool, .. } = self;
        let tournament = tournament.get_or_insert_with(|| {
            pool.start_threads();
            cursors.retain_mut(|cursor| cursor.advance(pool));
            Tournament::new(&Vec::from_iter(cursors.iter().map(|cursor| cursor.time)))
        });
        let cursors = &mut cursors[..];
        cursors.iter_mut().for_each(Cursor::leave_batch);
        let Some(mut leader) = tournament.leader() else { return };
        loop {
            match tournament.replay(leader, cursors[leader].deliver(batch, pool)) {
                Some(next) if !batch.is_full() => leader = next,
                _ => return,
            }
        }
    }
}

/// A pass that stops early is over all the same.
impl Drop for Records {
    fn drop(&mut self) {
        if let Some((progress, size)) = self.progress {
            progress(size, size);
        }
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Records").field("streams", &self.streams).finish_non_exhaustive()
    }
}
