//! Merges the CPUs of one or more traces by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use super::batch::longest_run;
use super::cursor::Cursor;
use super::prefetch::{Helper, Pool};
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
    cursors: Vec<Cursor>,
    /// The time and index of each cursor that has something; `None` before the first batch.
    queue: Option<BinaryHeap<Reverse<(u64, u32)>>>,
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
        let cursors = places.into_iter().map(|(trace, buffer, data, selection)| {
            Cursor::new(trace, buffer, data, selection, block_size, longest_run(busy), &pool)
                .with_trimmed_start(trace, buffer, data)
        });
        let streams: Arc<[Stream]> = streams.into();
        let (cursors, lent) = (cursors.collect(), Batch::empty(streams.clone()));
        Self { streams, cursors, queue: None, pool, progress, lent, next_lent: 0 }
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
        let mut batch = std::mem::replace(&mut self.lent, Batch::empty(self.streams.clone()));
        batch.drop_first(std::mem::take(&mut self.next_lent));
        if batch.is_empty() {
            self.refill(&mut batch);
        }
        if let Some((progress, size)) = self.progress {
            let left = self.cursors.iter().map(Cursor::bytes_left).fold(0, u64::saturating_add);
            progress(size.saturating_sub(left), size);
        }
        (!batch.is_empty()).then_some(batch)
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

    /// The earliest cursor stays out of the heap while it leads.
    #[inline(never)]
    fn refill(&mut self, batch: &mut Batch) {
        let Self { cursors, queue, pool, .. } = self;
        let queue = queue.get_or_insert_with(|| {
            pool.start_threads();
            let started = cursors.iter_mut().zip(0..).filter_map(|(cursor, index)| {
                cursor.advance(index, pool).then_some(Reverse((cursor.time, index)))
            });
            started.collect()
        });
        let Some(Reverse((_, mut leader))) = queue.pop() else { return };
        batch.reset();
        cursors.iter_mut().for_each(Cursor::leave_batch);
        loop {
            let cursor = &mut cursors[leader as usize];
            let (rival_time, rival) = queue.peek().map_or((u64::MAX, u32::MAX), |rival| rival.0);
            // Of equal times, the lower index comes first.
            let last = rival_time - u64::from(rival < leader);
            let has_more = cursor.deliver(leader, last, batch, pool);
            let place = Reverse((cursor.time, leader));
            if batch.is_full() {
                return queue.extend(has_more.then_some(place));
            }
            let next = match has_more {
                true if cursor.time <= last => continue,
                true => queue.peek_mut().map(|mut top| std::mem::replace(&mut *top, place)),
                false => queue.pop(),
            };
            let Some(Reverse((_, index))) = next else { return };
            leader = index;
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
