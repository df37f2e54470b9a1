//! Merges the CPUs of one or more traces by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use super::cursor::Cursor;
use super::prefetch::Pool;
use super::{Batch, Event, Record, Selection, Stream};
use crate::Trace;

/// The memory for all CPUs' blocks together.
const BLOCK_BUDGET: usize = 16 << 20;
/// Large enough to make handing it over cheap, small enough to stay in the cache.
const LARGEST_BLOCK: usize = 256 << 10;
/// Less data than this is not worth a thread.
const SMALL_DATA: u64 = 32 << 10;

/// Events and losses in time order; equal times come by file, buffer and CPU.
///
/// It never fails. What is broken is skipped, and shows in [`Trace::damage`].
pub struct Records {
    streams: Arc<[Stream]>,
    cursors: Vec<Cursor>,
    /// The time and index of each cursor that has something; `None` before the first batch.
    queue: Option<BinaryHeap<Reverse<(u64, u32)>>>,
    pool: Pool,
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
        let is_small = sizes.fold(0, u64::saturating_add) < SMALL_DATA;
        let avoids_threads = inputs.iter().any(|(_, selection)| selection.avoids_threads);
        let pool =
            if is_small || avoids_threads { Pool::default() } else { Pool::for_streams(busy) };
        let block_size = (BLOCK_BUDGET / 2 / busy.max(1)).min(LARGEST_BLOCK);
        let cursors = places.into_iter().map(|(trace, buffer, data, selection)| {
            Cursor::new(trace, buffer, data, selection, block_size, &pool)
                .with_trimmed_start(trace, buffer, data)
        });
        let streams: Arc<[Stream]> = streams.into();
        let (cursors, lent) = (cursors.collect(), Batch::empty(streams.clone()));
        Self { streams, cursors, queue: None, pool, lent, next_lent: 0 }
    }

    /// One stream for each selected CPU of each buffer of each file.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// The next event or loss. It is borrowed until the next call.
    #[inline]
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
        (!batch.is_empty()).then_some(batch)
    }

    /// The place in `lent` of the next record.
    #[inline]
    fn advance(&mut self) -> Option<usize> {
        if self.next_lent == self.lent.len() {
            self.lent = self.next_batch()?;
        }
        self.next_lent += 1;
        Some(self.next_lent - 1)
    }

    /// The earliest cursor stays out of the heap while it leads, so that a run of one CPU's
    /// events costs one comparison each.
    fn refill(&mut self, batch: &mut Batch) {
        let Self { cursors, queue, pool, .. } = self;
        let queue = queue.get_or_insert_with(|| {
            let started = cursors.iter_mut().zip(0..).filter_map(|(cursor, index)| {
                cursor.start(pool).then_some(Reverse((cursor.time, index)))
            });
            started.collect()
        });
        let Some(Reverse((_, mut leader))) = queue.pop() else { return };
        batch.reset();
        loop {
            let cursor = &mut cursors[leader as usize];
            let rival = queue.peek().map_or((u64::MAX, u32::MAX), |rival| rival.0);
            let has_more = loop {
                let has_more = cursor.deliver(leader, batch, pool);
                if !has_more || (cursor.time, leader) > rival || batch.is_full() {
                    break has_more;
                }
            };
            let place = Reverse((cursor.time, leader));
            if batch.is_full() {
                return queue.extend(has_more.then_some(place));
            }
            let next = if has_more {
                queue.peek_mut().map(|mut top| std::mem::replace(&mut *top, place))
            } else {
                queue.pop()
            };
            let Some(Reverse((_, index))) = next else { return };
            leader = index;
        }
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Records").field("streams", &self.streams).finish_non_exhaustive()
    }
}
