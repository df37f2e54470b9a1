//! The kernel's ring-buffer pages, which it also calls sub-buffers.
//!
//! A page is a timestamp, a `commit` word with the size of its data, and entries. Each entry
//! starts with a 32-bit word: a 5-bit type and the time since the entry before.

mod builder;

use std::ops::Range;

pub use builder::PageBuilder;

use crate::Description;
use crate::format::{Abi, ByteOrder, PageHeader, WordSize};
use crate::wire::{byte_order, number_from, u32_from};

const LOST_EVENTS: u64 = 1 << 31;
const LOST_COUNT_STORED: u64 = 1 << 30;
const COMMIT_MASK: u64 = (1 << 27) - 1;
const TIMESTAMP_SIZE: usize = 8;

const DELTA_BITS: u32 = 27;
const LONG_EVENT: u32 = 0;
/// Types up to this one are an event's length in words.
const LONGEST_SHORT_EVENT: u32 = 28;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
/// An absolute timestamp has room for only this many bits.
const STAMP_BITS: u32 = 59;

/// Whether sub-buffers can have this size.
pub(crate) fn is_page_size(size: u32) -> bool {
    size.is_power_of_two() && (256..=16 << 20).contains(&size)
}

/// Events that the kernel dropped; it does not always know how many.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lost {
    /// This many.
    Counted(u64),
    /// At least one.
    Unknown,
}

/// How a kernel lays out its pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageLayout {
    abi: Abi,
    data_offset: usize,
}

impl PageLayout {
    /// The usual layout of a kernel whose `long` has `commit_size` bytes, 4 or 8.
    pub fn new(big_endian: bool, commit_size: usize) -> Self {
        let word_size = WordSize::from_bytes(commit_size).unwrap_or(WordSize::Bits64);
        let abi = Abi::new(byte_order(big_endian), word_size);
        Self { abi, data_offset: TIMESTAMP_SIZE + abi.word_bytes() }
    }

    /// The layout that a description's `header_page` states.
    pub fn of(description: &Description) -> Self {
        let order = byte_order(description.big_endian);
        Self::described(&description.header_page, order, description.long_size)
    }

    /// The `header_page` file of a kernel with the usual layout.
    #[doc(hidden)]
    pub fn header_page(commit_size: usize, page_size: usize) -> Vec<u8> {
        let data = TIMESTAMP_SIZE + commit_size;
        let text = format!(
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
             \tfield: local_t commit;\toffset:8;\tsize:{commit_size};\tsigned:1;\n\
             \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
             \tfield: char data;\toffset:{data};\tsize:{};\tsigned:0;\n",
            page_size - data
        );
        text.into_bytes()
    }

    pub(crate) fn described(header_page: &[u8], order: ByteOrder, long_size: u8) -> Self {
        let big_endian = order == ByteOrder::Big;
        let Ok(header) = PageHeader::parse(header_page) else {
            return Self::new(big_endian, long_size.into());
        };
        let usual = Self::new(big_endian, header.commit_size);
        // Some 32-bit machines align the data to 8 bytes.
        let is_aligned = header.data_offset == 16;
        if is_aligned { Self { data_offset: 16, ..usual } } else { usual }
    }

    #[inline]
    pub(crate) fn abi(self) -> Abi {
        self.abi
    }
}

/// Marks that an unknown number of events were lost just before `page`.
#[doc(hidden)]
pub fn mark_lost(page: &mut [u8], layout: PageLayout) {
    // Both flags are in the top byte of the commit's lower 32 bits.
    let at = match layout.abi.byte_order {
        ByteOrder::Little => 3,
        ByteOrder::Big => layout.abi.word_bytes() - 4,
    };
    if let Some(flags) = page.get_mut(TIMESTAMP_SIZE + at) {
        *flags = *flags & !((LOST_COUNT_STORED >> 24) as u8) | (LOST_EVENTS >> 24) as u8;
    }
}

/// A page that contradicts itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PageError {
    /// The bytes end inside the page's header.
    #[error("a page of {0} bytes has no room for its header")]
    NoHeader(usize),
    /// The header claims more data than there is.
    #[error("a page of {size} bytes claims to be filled up to byte {end}")]
    Overfull {
        /// The size of the page.
        size: usize,
        /// Where its data would end.
        end: usize,
    },
}

/// One page.
#[derive(Debug, Clone, Copy)]
pub struct Page<'a> {
    bytes: &'a [u8],
    layout: PageLayout,
    timestamp: u64,
    commit: u64,
}

impl<'a> Page<'a> {
    /// Reads a page's header.
    pub fn parse(bytes: &'a [u8], layout: PageLayout) -> Result<Self, PageError> {
        let page = Self::parse_cut(bytes, layout)?;
        if page.data_end() > bytes.len() {
            return Err(PageError::Overfull { size: bytes.len(), end: page.data_end() });
        }
        Ok(page)
    }

    /// Reads the header of a page whose end may be missing.
    pub(crate) fn parse_cut(bytes: &'a [u8], layout: PageLayout) -> Result<Self, PageError> {
        let header = bytes.get(..layout.data_offset).ok_or(PageError::NoHeader(bytes.len()))?;
        let (timestamp, commit) = header.split_at(TIMESTAMP_SIZE);
        let order = layout.abi.byte_order;
        let commit = number_from(&commit[..layout.abi.word_bytes()], order);
        Ok(Self { bytes, layout, timestamp: number_from(timestamp, order), commit })
    }

    fn data_end(&self) -> usize {
        self.layout.data_offset + (self.commit & COMMIT_MASK) as usize
    }

    /// The time from which the page's entries count.
    pub fn timestamp(&self) -> u64 {
        self.timestamp
    }

    /// The events that were lost just before this page.
    pub fn lost(&self) -> Option<Lost> {
        if self.commit & LOST_EVENTS == 0 {
            return None;
        }
        let is_stored = self.commit & LOST_COUNT_STORED != 0;
        let count = self.layout.abi.word_at(self.bytes, self.data_end()).filter(|_| is_stored);
        Some(count.map_or(Lost::Unknown, Lost::Counted))
    }

    /// The bytes that matter: the header, the entries and the count of lost events.
    pub fn used(&self) -> usize {
        let is_counted = matches!(self.lost(), Some(Lost::Counted(_)));
        self.data_end() + if is_counted { self.layout.abi.word_bytes() } else { 0 }
    }

    /// Whether the page has neither entries nor a mark of lost events.
    pub fn is_empty(&self) -> bool {
        self.commit & (COMMIT_MASK | LOST_EVENTS) == 0
    }

    /// Each event's timestamp and bytes, up to the first entry that is broken.
    pub fn events(&self) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let (bytes, mut walk) = (self.bytes, self.walk(0));
        std::iter::from_fn(move || match walk.step(bytes) {
            Step::Event(data) => Some((walk.time, &bytes[data])),
            Step::End | Step::Broken => None,
        })
    }

    /// Whether the header is all zeros, as in a file whose blocks never reached the disk.
    pub(crate) fn is_blank(&self) -> bool {
        self.timestamp == 0 && self.commit == 0
    }

    /// Whether every entry makes sense.
    pub(crate) fn is_sound(&self) -> bool {
        let mut walk = self.walk(0);
        loop {
            match walk.step(self.bytes) {
                Step::Event(_) => {}
                Step::End => return true,
                Step::Broken => return false,
            }
        }
    }

    /// A walk through this page, which starts at `base` in the bytes that the walk will be given.
    pub(crate) fn walk(&self, base: usize) -> Walk {
        Walk {
            position: base + self.layout.data_offset,
            end: base + self.data_end().min(self.bytes.len()),
            time: self.timestamp,
            order: self.layout.abi.byte_order,
        }
    }
}

/// A position among a page's entries. It borrows nothing, so it can be kept beside the bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Walk {
    position: usize,
    end: usize,
    /// The time of the last entry passed.
    pub time: u64,
    pub order: ByteOrder,
}

pub(crate) enum Step {
    Event(Range<usize>),
    End,
    /// The rest of the page makes no sense.
    Broken,
}

impl Walk {
    pub const FINISHED: Self = Self { position: 0, end: 0, time: 0, order: ByteOrder::Little };

    #[inline(always)]
    fn word(&mut self, bytes: &[u8]) -> Option<u32> {
        let word = bytes.get(..self.end)?.get(self.position..)?.first_chunk()?;
        self.position += 4;
        Some(u32_from(*word, self.order))
    }

    /// What [`Self::pass_short_event`] may read: the page, up to `limit`.
    #[inline(always)]
    pub fn page_until<'a>(&self, bytes: &'a [u8], limit: usize) -> &'a [u8] {
        &bytes[..self.end.min(limit).min(bytes.len())]
    }

    /// A quicker [`Self::step`] for the usual entry. It stays ahead of any other, and of one that
    /// `page` does not hold. Gives the event's place and its first bytes.
    #[inline(always)]
    pub fn pass_short_event<'a>(&mut self, page: &'a [u8]) -> Option<(Range<usize>, &'a [u8; 8])> {
        let (header, rest) = page.get(self.position..)?.split_first_chunk()?;
        let (kind, delta) = self.split(u32_from(*header, self.order));
        let size = (2..=LONGEST_SHORT_EVENT).contains(&kind).then_some(kind as usize * 4)?;
        let first_bytes = rest.get(..size)?.first_chunk()?;
        let start = self.position + 4;
        (self.position, self.time) = (start + size, self.time.wrapping_add(delta.into()));
        Some((start..start + size, first_bytes))
    }

    /// An entry's kind, and the time since the last one.
    #[inline(always)]
    fn split(&self, header: u32) -> (u32, u32) {
        match self.order {
            ByteOrder::Little => (header & 31, header >> 5),
            ByteOrder::Big => (header >> DELTA_BITS, header & ((1 << DELTA_BITS) - 1)),
        }
    }

    /// Moves past the next event.
    #[inline(always)]
    pub fn step(&mut self, bytes: &[u8]) -> Step {
        loop {
            let Some(header) = self.word(bytes) else {
                return if self.position >= self.end { Step::End } else { self.give_up() };
            };
            let (kind, delta) = self.split(header);
            if (1..=LONGEST_SHORT_EVENT).contains(&kind) {
                return self.event(delta, kind as usize * 4);
            }
            match (kind, self.word(bytes)) {
                // The length counts its own word.
                (LONG_EVENT, Some(length @ 5..0x1000_0000)) => {
                    return self.event(delta, (length as usize - 4).next_multiple_of(4));
                }
                (PADDING, length) => self.skip_padding(delta, length.unwrap_or(0)),
                (LONG_EVENT, _) | (_, None) => return self.give_up(),
                (_, Some(high)) => self.set_time(kind, delta, high),
            }
        }
    }

    #[inline(always)]
    fn event(&mut self, delta: u32, size: usize) -> Step {
        let data = self.position..self.position + size;
        if data.end > self.end {
            return self.give_up();
        }
        self.position = data.end;
        self.time = self.time.wrapping_add(delta.into());
        Step::Event(data)
    }

    /// Padding is a discarded event, whose time still counts, or else the rest of the page.
    #[inline(always)]
    fn skip_padding(&mut self, delta: u32, length: u32) {
        self.time = self.time.wrapping_add(delta.into());
        self.position = match length.checked_sub(4) {
            Some(rest) => self.position.saturating_add(rest as usize).min(self.end),
            None => self.end,
        };
    }

    #[inline(always)]
    fn set_time(&mut self, kind: u32, low: u32, high: u32) {
        let value = u64::from(high) << DELTA_BITS | u64::from(low);
        if kind == TIME_EXTEND {
            self.time = self.time.wrapping_add(value);
            return;
        }
        let top_bits = self.time >> STAMP_BITS << STAMP_BITS;
        let has_wrapped = top_bits != 0 && top_bits | value < self.time;
        self.time = (top_bits | value).wrapping_add(u64::from(has_wrapped) << STAMP_BITS);
    }

    #[inline(always)]
    fn give_up(&mut self) -> Step {
        self.position = self.end;
        Step::Broken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A little-endian, 64-bit page from its words.
    fn page(timestamp: u64, flags: u64, words: &[u32], after: &[u8]) -> Vec<u8> {
        let mut bytes = timestamp.to_le_bytes().to_vec();
        bytes.extend((flags | (words.len() as u64 * 4)).to_le_bytes());
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(after);
        bytes
    }

    fn entry(kind: u32, delta: u32) -> u32 {
        delta << 5 | kind
    }

    fn parse(bytes: &[u8]) -> Page<'_> {
        Page::parse(bytes, PageLayout::new(false, 8)).unwrap()
    }

    fn times(bytes: &[u8]) -> Vec<u64> {
        parse(bytes).events().map(|(time, _)| time).collect()
    }

    #[test]
    fn an_absolute_stamp_keeps_the_top_bits_of_the_page_time() {
        let bytes = page(0x1800_0000_0000_0000, 0, &[entry(31, 1000), 0, entry(1, 0), 7], &[]);
        assert_eq!(times(&bytes), [0x1800_0000_0000_03e8]);
    }

    #[test]
    fn time_extend_at_page_start_applies_to_first_event() {
        assert_eq!(times(&page(0, 0, &[entry(30, 5), 1, entry(1, 0), 7], &[])), [134_217_733]);
    }

    #[test]
    fn padding_between_two_events_is_skipped() {
        for delta in [0, 1] {
            let words = [entry(1, 0), 7, entry(29, delta), 12, !0, !0, entry(1, 10), 8];
            assert_eq!(times(&page(100, 0, &words, &[])), [100, 110 + u64::from(delta)]);
        }
    }

    #[test]
    fn a_loss_has_a_count_only_when_one_is_stored() {
        let sign_extended = 0xffff_ffff_8000_0000;
        let counted = page(0, sign_extended | 1 << 30, &[entry(1, 0), 7], &42u64.to_le_bytes());
        assert_eq!(parse(&counted).lost(), Some(Lost::Counted(42)));
        let unknown = page(0, 1 << 31, &[entry(1, 0), 7], &42u64.to_le_bytes());
        assert_eq!(parse(&unknown).lost(), Some(Lost::Unknown));
    }

    #[test]
    fn an_event_that_runs_past_the_data_breaks_the_page() {
        let bytes = page(0, 0, &[entry(1, 0), 7, entry(5, 0), 8], &[0; 64]);
        assert_eq!(times(&bytes).len(), 1);
        assert!(!parse(&bytes).is_sound());
    }

    #[test]
    fn payloads_around_the_longest_short_form_may_end_at_the_page_end() {
        for (size, header) in [(108, 4), (112, 4), (116, 8)] {
            for big_endian in [false, true] {
                let layout = PageLayout::new(big_endian, 8);
                let filler = vec![1; 4096 - 16 - 8 - header - size];
                let last = vec![2; size];
                let mut builder = PageBuilder::new(layout, 4096);
                builder.push(5, &filler);
                builder.push(6, &last);
                let bytes = builder.finish();
                let page = Page::parse(&bytes, layout).unwrap();
                assert_eq!((bytes.len(), page.used()), (4096, 4096));
                assert_eq!(page.events().collect::<Vec<_>>(), [(5, &filler[..]), (6, &last[..])]);
            }
        }
    }
}
