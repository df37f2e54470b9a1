//! Walks one CPU's events, across its pages and blocks.

use std::ops::Range;

use super::batch::Entry;
use super::blocks::{Block, BlockReader};
use super::event::id_and_pid;
use super::prefetch::{Feed, Pool};
use super::{Batch, Selection};
use crate::clock::Clock;
use crate::damage::{DamageLog, cpu_label};
use crate::format::{Abi, ByteOrder};
use crate::page::{Lost, Page, PageLayout, Step, Walk};
use crate::{Buffer, CpuData, Trace};

/// Nested events can start a page slightly early; a second is far beyond that.
const MOST_TIME_BACKWARDS: u64 = 1_000_000_000;

/// What a cursor stands on.
enum Item {
    /// Its place in the block.
    Event(Range<usize>),
    Lost(Lost),
    End,
}

/// The selected events of a stretch of a page. Reading them ahead, and copying its bytes in one
/// piece, leaves the merge little to do for each.
#[derive(Default)]
struct Run {
    /// Their places are in the block.
    entries: Vec<Entry>,
    next: usize,
    /// What turns such a place into one in the batch, once the bytes are there.
    shift: Option<u32>,
}

pub(super) struct Cursor {
    /// The time of its item.
    pub time: u64,
    stream: u32,
    item: Item,
    run: Run,
    longest_run: usize,
    walk: Walk,
    block: Block,
    next_page: usize,
    /// The kernel's timestamp of the last page that had something.
    page_time: u64,
    /// The page is cut, and that has been reported.
    is_cut: bool,
    /// What is missing before the first page, which does not say so.
    unmarked_loss: Option<Lost>,
    feed: Feed,
    layout: PageLayout,
    page_size: usize,
    clock: Clock,
    selection: Selection,
    /// The selection leaves out none of its events, and the clock changes no time.
    is_simple: bool,
    wants_trailers: bool,
    until: u64,
    /// Its run has met an event after `until`, and so is the last.
    is_past_until: bool,
    label: String,
    damage: DamageLog,
}

impl Cursor {
    /// A cursor ahead of the first item. Its first block is asked for at once.
    pub fn new(
        trace: &Trace,
        buffer: &Buffer,
        data: &CpuData,
        selection: &Selection,
        block_size: usize,
        longest_run: usize,
        pool: &Pool,
    ) -> Self {
        let clock = selection.clock(trace.metadata(), data.cpu);
        let mut reader = BlockReader::pages(trace, buffer, data, block_size);
        if selection.since > 0 {
            let (clock, since) = (clock.clone(), selection.since);
            reader.skip_while(Box::new(move |page_time| clock.correct(page_time) < since));
        }
        Self {
            time: 0,
            stream: 0,
            item: Item::End,
            run: Run::default(),
            longest_run,
            walk: Walk::FINISHED,
            block: Block::default(),
            next_page: 0,
            page_time: 0,
            is_cut: false,
            unmarked_loss: None,
            feed: Feed::start(reader, pool),
            layout: trace.metadata().layout,
            page_size: buffer.page_size as usize,
            is_simple: selection.takes_every_event() && !clock.corrects(),
            clock,
            selection: selection.clone(),
            wants_trailers: false,
            until: selection.until.unwrap_or(u64::MAX),
            is_past_until: false,
            label: cpu_label(&buffer.name, data.cpu),
            damage: trace.0.damage.clone(),
        }
    }

    /// Gives its records the index of their stream.
    pub fn of_stream(self, stream: u32) -> Self {
        Self { stream, ..self }
    }

    /// Makes it begin with a loss, if the CPU's start was given up and the selection reaches it.
    pub fn with_trimmed_start(mut self, trace: &Trace, buffer: &Buffer, data: &CpuData) -> Self {
        let mut starts = trace.unmarked_starts().iter();
        if let Some(start) =
            starts.find(|start| start.cpu == data.cpu && start.instance == buffer.name)
            && time_span(trace, &self.selection, buffer, data)
                .is_some_and(|(first, _)| first >= self.selection.since)
        {
            self.unmarked_loss = Some(Lost::Counted(start.events));
        }
        self
    }

    /// Moves to the next selected item, and reads the run that it begins; `false` at the end.
    #[inline(never)]
    pub fn advance(&mut self, pool: &mut Pool) -> bool {
        if let Item::Event(_) = self.item {
            // The run's last event, selected or not, dates any damage after it.
            self.time = self.clock.correct(self.walk.time);
        }
        if self.is_past_until {
            self.finish()
        } else {
            self.step(pool)
        }
        let has_more = self.settle(pool);
        self.run.entries.clear();
        (self.run.next, self.run.shift) = (0, None);
        if let Item::Event(first) = &self.item {
            self.read_run(first.clone());
        }
        has_more
    }

    fn read_run(&mut self, mut place: Range<usize>) {
        let Self {
            block,
            walk,
            run,
            clock,
            selection,
            wants_trailers,
            stream,
            until,
            is_past_until,
            ..
        } = self;
        let (block, abi, stream) = (block.bytes(), self.layout.abi(), *stream);
        let (page, entries) =
            (walk.page_until(block, place.start + self.longest_run), &mut run.entries);
        let mut select = |entry: Entry| {
            let timestamp = clock.correct(entry.timestamp);
            *is_past_until |= timestamp > *until;
            (!*is_past_until && selection.takes_event(entry.id, timestamp, wants_trailers))
                .then_some(Entry { timestamp, ..entry })
        };
        loop {
            let first =
                Entry::new(stream, walk.time, place.clone(), id_and_pid(&block[place], abi));
            entries.extend(select(first));
            match abi.byte_order {
                ByteOrder::Little if self.is_simple => {
                    read_short_events(walk, page, abi, stream, entries, Some)
                }
                ByteOrder::Little => {
                    read_short_events(walk, page, abi, stream, entries, &mut select)
                }
                ByteOrder::Big => {}
            }
            let mut ahead = *walk;
            match ahead.step(block) {
                Step::Event(next) if next.end <= page.len() => (*walk, place) = (ahead, next),
                _ => return,
            }
        }
    }

    /// Call it before delivering into another batch.
    pub fn leave_batch(&mut self) {
        self.run.shift = None;
    }

    /// Adds its next record to `batch`, and gives the time of the one after it.
    #[inline(always)]
    pub fn deliver(&mut self, batch: &mut Batch, pool: &mut Pool) -> Option<u64> {
        let Run { entries, next, shift } = &mut self.run;
        if let Some(entry) = entries.get(*next) {
            let shift = match *shift {
                Some(known) => known,
                None => *shift.insert(copy_bytes(&entries[*next..], &self.block, batch)),
            };
            batch.push_event(Entry { start: entry.start.wrapping_add(shift), ..*entry });
            *next += 1;
            if let Some(following) = entries.get(*next) {
                return Some(following.timestamp);
            }
        } else if let Item::Lost(lost) = self.item {
            batch.push_loss(self.stream, self.time, lost);
        }
        self.advance(pool).then_some(self.time)
    }

    /// How many of the CPU's stored bytes it has yet to read.
    pub fn bytes_left(&self) -> u64 {
        self.block.stored_after
    }

    /// Stays on a selected item, or moves to the next one.
    fn settle(&mut self, pool: &mut Pool) -> bool {
        loop {
            let is_wanted = match &self.item {
                Item::End => return false,
                Item::Event(place) => {
                    let (id, _) = id_and_pid(&self.block.bytes()[place.clone()], self.layout.abi());
                    self.selection.takes_event(id, self.time, &mut self.wants_trailers)
                }
                Item::Lost(_) => self.time >= self.selection.since,
            };
            if self.time > self.until {
                self.finish();
                return false;
            }
            if is_wanted {
                return true;
            }
            self.step(pool);
        }
    }

    fn finish(&mut self) {
        (self.item, self.feed, self.block) = (Item::End, Feed::Finished, Block::default());
    }

    /// Moves to the next item, selected or not.
    #[inline(always)]
    fn step(&mut self, pool: &mut Pool) {
        match self.walk.step(self.block.bytes()) {
            Step::Event(place) => self.stand_on(place),
            stop => self.turn_page(stop, pool),
        }
    }

    #[inline(always)]
    fn stand_on(&mut self, place: Range<usize>) {
        (self.item, self.time) = (Item::Event(place), self.clock.correct(self.walk.time));
    }

    #[inline(never)]
    fn turn_page(&mut self, mut step: Step, pool: &mut Pool) {
        loop {
            match step {
                Step::Event(place) => return self.stand_on(place),
                Step::Broken if !self.is_cut => self.note_broken_page(),
                Step::Broken | Step::End => {}
            }
            if self.next_page >= self.block.bytes().len() {
                self.feed.next(&mut self.block, pool);
                self.next_page = 0;
            }
            self.walk = Walk::FINISHED;
            if self.block.bytes().is_empty() {
                self.item = Item::End;
                return;
            }
            if let Some(lost) = self.open_page() {
                // A loss takes the time of the event after it, so that nothing comes between them.
                let mut ahead = self.walk;
                ahead.step(self.block.bytes());
                (self.item, self.time) = (Item::Lost(lost), self.clock.correct(ahead.time));
                return;
            }
            step = self.walk.step(self.block.bytes());
        }
    }

    /// Starts the walk through the next page, and gives the loss ahead of it.
    fn open_page(&mut self) -> Option<Lost> {
        let start = self.next_page;
        self.next_page = (start + self.page_size).min(self.block.bytes().len());
        let bytes = &self.block.bytes()[start..self.next_page];
        self.is_cut = bytes.len() < self.page_size;
        let page = if self.is_cut {
            if self.damage.all().is_empty() {
                self.note_broken_page();
            }
            Page::parse_cut(bytes, self.layout).ok()?
        } else {
            Page::parse(bytes, self.layout).inspect_err(|_| self.note_broken_page()).ok()?
        };
        if page.is_blank() {
            self.note_page("holds only zeros");
        } else if !page.is_empty() {
            if self.page_time.saturating_sub(page.timestamp()) > MOST_TIME_BACKWARDS {
                self.note_page("goes back in time, so some timestamps are wrong");
            }
            self.page_time = page.timestamp();
        }
        self.walk = page.walk(start);
        match (self.unmarked_loss.take(), page.lost()) {
            (Some(Lost::Counted(trimmed)), Some(Lost::Counted(overrun))) => {
                Some(Lost::Counted(trimmed.saturating_add(overrun)))
            }
            (trimmed, marked) => marked.or(trimmed),
        }
    }

    fn note_broken_page(&self) {
        self.note_page("is broken");
    }

    #[cold]
    fn note_page(&self, fault: &str) {
        let (seconds, micros) = (self.time / 1_000_000_000, self.time % 1_000_000_000 / 1000);
        let label = &self.label;
        self.damage.note(format!("a page of {label} {fault}, after time {seconds}.{micros:06}"));
    }

    /// The time of the next event, selected or not.
    fn next_event_time(&mut self, pool: &mut Pool) -> Option<u64> {
        loop {
            self.step(pool);
            match self.item {
                Item::Event(_) => return Some(self.time),
                Item::Lost(_) => {}
                Item::End => return None,
            }
        }
    }
}

/// The usual events of a little-endian page, in a loop that is small enough for the registers.
#[inline(never)]
fn read_short_events(
    walk: &mut Walk,
    page: &[u8],
    abi: Abi,
    stream: u32,
    entries: &mut Vec<Entry>,
    mut select: impl FnMut(Entry) -> Option<Entry>,
) {
    let (abi, mut own) = (Abi { byte_order: ByteOrder::Little, ..abi }, *walk);
    own.order = abi.byte_order;
    while let Some((place, first_bytes)) = own.pass_short_event(page) {
        if let Some(entry) =
            select(Entry::new(stream, own.time, place, id_and_pid(first_bytes, abi)))
        {
            entries.push(entry);
        }
    }
    *walk = own;
}

/// Copies the bytes of `entries`, and gives what turns their places into those in the batch.
#[cold]
#[inline(never)]
fn copy_bytes(entries: &[Entry], block: &Block, batch: &mut Batch) -> u32 {
    let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return 0 };
    let bytes = &block.bytes()[first.start as usize..(last.start + last.size) as usize];
    batch.push_bytes(bytes).wrapping_sub(first.start)
}

/// The times of a CPU's first and last event.
pub(crate) fn time_span(
    trace: &Trace,
    scale: &Selection,
    buffer: &Buffer,
    data: &CpuData,
) -> Option<(u64, u64)> {
    let times_from = |since| {
        let mut pool = Pool::default();
        let selection = scale.clone().since(since);
        let mut cursor = Cursor::new(trace, buffer, data, &selection, 64 << 10, 0, &pool);
        std::iter::from_fn(move || cursor.next_event_time(&mut pool))
    };
    let first = times_from(0).next()?;
    // The last page may hold only a loss.
    let last = times_from(u64::MAX).last().or_else(|| times_from(0).last())?;
    Some((first, last))
}
