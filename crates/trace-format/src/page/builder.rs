//! Lays events out in pages, as the kernel does.

use super::{
    DELTA_BITS, LONG_EVENT, LONGEST_SHORT_EVENT, LOST_COUNT_STORED, LOST_EVENTS, Lost, PageLayout,
    STAMP_BITS, TIME_EXTEND,
};
use crate::format::ByteOrder;
use crate::wire::Composer;

/// Turns one CPU's events and losses into whole pages.
#[derive(Debug, Clone)]
pub struct PageBuilder {
    layout: PageLayout,
    page_size: usize,
    full: Vec<u8>,
    entries: Composer,
    page_time: u64,
    last_time: u64,
    lost: Option<Lost>,
}

impl PageBuilder {
    /// A builder of pages of `page_size` bytes.
    pub fn new(layout: PageLayout, page_size: usize) -> Self {
        let entries = Composer::new(layout.abi.byte_order);
        Self {
            layout,
            page_size,
            full: Vec::new(),
            entries,
            page_time: 0,
            last_time: 0,
            lost: None,
        }
    }

    /// Whether an event would go into the open page, rather than start one.
    pub fn has_room(&self, timestamp: u64, data_size: usize) -> bool {
        let Some(delta) = timestamp.checked_sub(self.last_time) else { return false };
        let extension = if delta >> DELTA_BITS == 0 { 0 } else { 8 };
        !self.entries.bytes.is_empty()
            && delta >> STAMP_BITS == 0
            && extension + entry_size(data_size) <= self.room()
    }

    /// Adds an event, padded to a multiple of four bytes.
    ///
    /// # Panics
    ///
    /// If the event is larger than a page can hold.
    pub fn push(&mut self, timestamp: u64, data: &[u8]) {
        if !self.has_room(timestamp, data.len()) {
            if !self.entries.bytes.is_empty() {
                self.close_page();
            }
            (self.page_time, self.last_time) = (timestamp, timestamp);
            if entry_size(data.len()) > self.room() {
                // The count of lost events needs a page of its own.
                self.close_page();
            }
            assert!(entry_size(data.len()) <= self.room(), "the event is larger than a page");
        }
        let mut delta = timestamp - self.last_time;
        self.last_time = timestamp;
        if delta >> DELTA_BITS != 0 {
            self.entry_header(TIME_EXTEND, delta as u32 & ((1 << DELTA_BITS) - 1));
            self.entries.u32((delta >> DELTA_BITS) as u32);
            delta = 0;
        }
        let size = padded(data.len());
        if size as u32 / 4 <= LONGEST_SHORT_EVENT {
            self.entry_header(size as u32 / 4, delta as u32);
        } else {
            self.entry_header(LONG_EVENT, delta as u32);
            self.entries.u32(size as u32 + 4);
        }
        self.entries.raw(data).raw(&[0; 4][..size - data.len()]);
    }

    /// Marks a loss ahead of the next event.
    pub fn lost(&mut self, lost: Lost) {
        self.lost_at(self.last_time, lost);
    }

    /// Marks a loss, which keeps `timestamp` if no event follows it.
    pub fn lost_at(&mut self, timestamp: u64, lost: Lost) {
        self.close_page();
        (self.page_time, self.last_time, self.lost) = (timestamp, timestamp, Some(lost));
    }

    /// Takes the pages that are complete so far.
    pub fn take_pages(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.full)
    }

    /// Closes the open page, and gives all that were not yet taken.
    pub fn finish(mut self) -> Vec<u8> {
        self.close_page();
        self.full
    }

    fn room(&self) -> usize {
        let is_counted = matches!(self.lost, Some(Lost::Counted(_)));
        let count_size = if is_counted { self.layout.abi.word_bytes() } else { 0 };
        let used = self.layout.data_offset + self.entries.bytes.len() + count_size;
        self.page_size.saturating_sub(used)
    }

    fn entry_header(&mut self, kind: u32, delta: u32) {
        self.entries.u32(match self.layout.abi.byte_order {
            ByteOrder::Little => delta << 5 | kind,
            ByteOrder::Big => kind << DELTA_BITS | delta,
        });
    }

    fn close_page(&mut self) {
        if self.entries.bytes.is_empty() && self.lost.is_none() {
            return;
        }
        let word = self.layout.abi.word_bytes();
        let (flags, count) = match self.lost.take() {
            None => (0, None),
            Some(Lost::Unknown) => (LOST_EVENTS, None),
            Some(Lost::Counted(count)) => (LOST_EVENTS | LOST_COUNT_STORED, Some(count)),
        };
        let mut page = Composer::new(self.layout.abi.byte_order);
        page.u64(self.page_time).number(word, flags | self.entries.bytes.len() as u64);
        page.bytes.resize(self.layout.data_offset, 0);
        page.bytes.append(&mut self.entries.bytes);
        if let Some(count) = count {
            page.number(word, count);
        }
        page.bytes.resize(self.page_size, 0);
        self.full.append(&mut page.bytes);
    }
}

fn padded(data_size: usize) -> usize {
    data_size.max(1).next_multiple_of(4)
}

fn entry_size(data_size: usize) -> usize {
    let size = padded(data_size);
    size + if size / 4 <= LONGEST_SHORT_EVENT as usize { 4 } else { 8 }
}
