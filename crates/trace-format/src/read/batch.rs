//! A run of records that owns its bytes.

use std::ops::Range;
use std::sync::Arc;

use super::{Event, Loss, Record, Stream};
use crate::Lost;

const MOST_RECORDS: usize = 2048;
const MOST_BYTES: usize = 80 << 10;
const LONGEST_RUN: usize = 4096;

/// The most bytes of one stream that are added at once, unless one event has more. Those of events
/// that end up in the next batch are wasted, so all streams' runs together must be far from filling it.
pub(super) fn longest_run(streams: usize) -> usize {
    (MOST_BYTES / 4 / streams.max(1)).min(LONGEST_RUN)
}

/// A record, and the place of its bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    pub timestamp: u64,
    pub start: u32,
    /// 0 for a loss, whose `start` is its place among the losses.
    pub size: u32,
    pub stream: u32,
    pub pid: i32,
    pub id: u16,
}

impl Entry {
    #[inline(always)]
    pub fn new(stream: u32, timestamp: u64, place: Range<usize>, (id, pid): (u16, i32)) -> Self {
        let (start, size) = (place.start as u32, (place.end - place.start) as u32);
        Self { timestamp, start, size, stream, pid, id }
    }
}

/// Consecutive records, which can be sent to another thread.
#[derive(Debug, Clone)]
pub struct Batch {
    streams: Arc<[Stream]>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    losses: Vec<Lost>,
}

impl Batch {
    /// The number of records.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The record at `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Record<'_>> {
        Some(self.record(self.entries.get(index)?))
    }

    /// The records in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> + ExactSizeIterator + Clone {
        self.entries.iter().map(|entry| self.record(entry))
    }

    #[inline(always)]
    fn record(&self, entry: &Entry) -> Record<'_> {
        let Entry { timestamp, pid, id, .. } = *entry;
        let (stream, start) = (&self.streams[entry.stream as usize], entry.start as usize);
        debug_assert!(entry.size == 0 || start + entry.size as usize <= self.bytes.len());
        match entry.size as usize {
            0 => Record::Lost(Loss { timestamp, count: self.losses[start], stream }),
            size => Record::Event(Event {
                stream,
                timestamp,
                // Without a panic, a caller that needs no bytes is spared the test.
                data: self.bytes.get(start..start + size).unwrap_or_default(),
                id,
                pid,
            }),
        }
    }

    /// Replaces its records with those of `other` from `first` on.
    #[doc(hidden)]
    pub fn copy_from(&mut self, other: &Self, first: usize) {
        self.reset();
        for entry in &other.entries[first..] {
            match other.record(entry) {
                Record::Lost(loss) => self.push_loss(entry.stream, loss.timestamp, loss.count),
                Record::Event(event) => {
                    let start = self.push_bytes(event.data);
                    self.push_event(Entry { start, ..*entry });
                }
            }
        }
    }

    pub(super) fn empty(streams: Arc<[Stream]>) -> Self {
        Self { streams, entries: Vec::new(), bytes: Vec::new(), losses: Vec::new() }
    }

    /// Empties the batch, and makes room for a full one.
    pub(super) fn reset(&mut self) {
        self.entries.clear();
        self.entries.reserve(MOST_RECORDS + LONGEST_RUN / 8);
        self.losses.clear();
        self.bytes.clear();
        self.bytes.reserve(MOST_BYTES + LONGEST_RUN);
    }

    pub(super) fn drop_first(&mut self, count: usize) {
        self.entries.drain(..count);
    }

    #[inline]
    pub(super) fn is_event(&self, index: usize) -> bool {
        self.entries[index].size > 0
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.entries.len() >= MOST_RECORDS || self.bytes.len() >= MOST_BYTES
    }

    /// Gives their place.
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) -> u32 {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u32
    }

    #[inline(always)]
    pub(super) fn push_event(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub(super) fn push_loss(&mut self, stream: u32, timestamp: u64, lost: Lost) {
        let start = self.losses.len() as u32;
        self.entries.push(Entry { timestamp, stream, start, ..Entry::default() });
        self.losses.push(lost);
    }
}
