//! A run of records that owns its bytes.

use std::sync::Arc;

use super::{Event, Loss, Record, Stream};
use crate::Lost;

const MOST_RECORDS: usize = 4096;
const MOST_BYTES: usize = 120 << 10;

/// A record's place in the batch's bytes.
#[derive(Debug, Clone, Copy)]
struct Entry {
    timestamp: u64,
    stream: u32,
    start: u32,
    /// 0 for a loss, whose `start` is its place among the losses.
    size: u32,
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
    #[inline]
    pub fn get(&self, index: usize) -> Option<Record<'_>> {
        self.entries.get(index).map(|entry| self.record(entry))
    }

    /// The records in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> + ExactSizeIterator + Clone {
        self.entries.iter().map(|entry| self.record(entry))
    }

    #[inline(always)]
    fn record(&self, entry: &Entry) -> Record<'_> {
        let (stream, timestamp) = (&self.streams[entry.stream as usize], entry.timestamp);
        let start = entry.start as usize;
        match entry.size as usize {
            0 => Record::Lost(Loss { timestamp, count: self.losses[start], stream }),
            size => Record::Event(Event::new(stream, timestamp, &self.bytes[start..start + size])),
        }
    }

    pub(super) fn empty(streams: Arc<[Stream]>) -> Self {
        Self { streams, entries: Vec::new(), bytes: Vec::new(), losses: Vec::new() }
    }

    /// Empties the batch, and makes room for a full one.
    pub(super) fn reset(&mut self) {
        self.entries.clear();
        self.entries.reserve(MOST_RECORDS);
        self.losses.clear();
        self.bytes.clear();
        self.bytes.reserve(MOST_BYTES + 4096);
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

    #[inline(always)]
    pub(super) fn push_event(&mut self, stream: u32, timestamp: u64, data: &[u8]) {
        let (start, size) = (self.bytes.len() as u32, data.len() as u32);
        self.entries.push(Entry { timestamp, stream, start, size });
        self.bytes.extend_from_slice(data);
    }

    pub(super) fn push_loss(&mut self, stream: u32, timestamp: u64, lost: Lost) {
        let (start, size) = (self.losses.len() as u32, 0);
        self.entries.push(Entry { timestamp, stream, start, size });
        self.losses.push(lost);
    }
}
