//! The latest events that have been taken from the kernel.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use trace_analysis::LossWindows;
use trace_format::page::{Page, PageLayout};
use tracefs::CpuReader;

use crate::Result;
use crate::ring_buffers::RingBuffer;

const BATCH: usize = 256 * 1024;
/// About what a page costs besides its bytes.
const PAGE_OVERHEAD: usize = 96;

/// A sub-buffer without its unused end.
pub struct HeldPage {
    pub bytes: Box<[u8]>,
    pub start: u64,
    follows_loss: bool,
}

impl HeldPage {
    pub fn events(&self, layout: PageLayout) -> impl Iterator<Item = (u64, &[u8])> {
        Page::parse(&self.bytes, layout).into_iter().flat_map(|page| page.events())
    }

    pub fn cost(&self) -> usize {
        self.bytes.len() + PAGE_OVERHEAD
    }
}

/// One CPU's pages of an incident, each with whether events are missing before it.
pub type CpuPages = (u32, Vec<(Arc<HeldPage>, bool)>);

#[derive(Default)]
struct Cpu {
    number: u32,
    pages: VecDeque<Arc<HeldPage>>,
    /// How many have been given up.
    dropped: u64,
    /// The page, counted from the first ever, and the event in it that [`History::replay`] gives next.
    cursor: (u64, usize),
}

impl Cpu {
    fn follows_gap(&self, index: usize) -> bool {
        self.pages[index].follows_loss || index == 0 && self.dropped > 0
    }

    /// The times in which events are missing, before the pages from `first` on.
    fn gaps(&self, first: usize, layout: PageLayout) -> impl Iterator<Item = Range<u64>> {
        (first..self.pages.len()).filter(|&index| self.follows_gap(index)).map(move |index| {
            let before = index.checked_sub(1).and_then(|it| self.pages[it].events(layout).last());
            before.map_or(0, |(ts, _)| ts)..self.pages[index].start
        })
    }

    /// The first page that may hold an event from `ts` on.
    fn page_at(&self, ts: u64) -> usize {
        self.pages.partition_point(|page| page.start < ts).saturating_sub(1)
    }

    fn unread(&self) -> (usize, usize) {
        let (page, event) = self.cursor;
        page.checked_sub(self.dropped).map_or((0, 0), |index| (index as usize, event))
    }
}

/// What one [`History::drain`] met.
#[derive(Default)]
pub struct Drained {
    /// The most that one CPU had.
    pub most_bytes: usize,
    pub met_loss: bool,
}

pub struct History {
    readers: Vec<CpuReader>,
    cpus: Vec<Cpu>,
    layout: PageLayout,
    size: usize,
    pub capacity: usize,
    drain_limit: usize,
}

impl History {
    pub fn open(ring: &RingBuffer, cpus: &[u32], layout: PageLayout, size_kb: u64) -> Result<Self> {
        let readers = cpus.iter().map(|&cpu| ring.instance.reader(cpu));
        let bytes = |size: u64| usize::try_from(size).unwrap_or(usize::MAX / 4);
        Ok(Self {
            readers: readers.collect::<Result<_, _>>()?,
            drain_limit: bytes(ring.drain_limit()),
            ..Self::new(cpus, layout, bytes(size_kb * 1024))
        })
    }

    fn new(cpus: &[u32], layout: PageLayout, capacity: usize) -> Self {
        let cpus = cpus.iter().map(|&number| Cpu { number, ..Cpu::default() }).collect();
        Self { readers: Vec::new(), cpus, layout, size: 0, capacity, drain_limit: 0 }
    }

    /// Takes from the kernel at least the events up to `now`.
    pub fn drain(&mut self, now: u64) -> Result<Drained> {
        let (mut drained, mut batch) = (Drained::default(), Vec::new());
        for index in 0..self.readers.len() {
            let mut total = 0;
            while total < self.drain_limit && self.readers[index].drain(&mut batch, BATCH)? > 0 {
                total += batch.len();
                for bytes in batch.chunks(self.readers[index].subbuf_size()) {
                    drained.met_loss |= self.push(index, bytes);
                }
                batch.clear();
                // Reading makes events of its own, so the buffer may never be empty.
                if self.cpus[index].pages.back().is_some_and(|page| page.start > now) {
                    break;
                }
            }
            drained.most_bytes = drained.most_bytes.max(total);
        }
        Ok(drained)
    }

    /// Tells whether the page follows a loss.
    fn push(&mut self, index: usize, bytes: &[u8]) -> bool {
        let Some(page) = Page::parse(bytes, self.layout).ok().filter(|page| !page.is_empty())
        else {
            return false;
        };
        let (start, follows_loss) = (page.timestamp(), page.lost().is_some());
        let page = HeldPage { bytes: bytes[..page.used()].into(), start, follows_loss };
        self.size += page.cost();
        self.cpus[index].pages.push_back(Arc::new(page));
        self.trim_to(self.capacity);
        follows_loss
    }

    pub fn can_shed(&self) -> bool {
        self.cpus.iter().any(|cpu| cpu.pages.len() > 1)
    }

    /// Gives up all but each CPU's last page, which tells that a quiet CPU has lost nothing since.
    pub fn shed(&mut self) {
        self.trim_to(0);
    }

    fn trim_to(&mut self, size: usize) {
        while self.size > size {
            // A page ends before the next begins, so this gives up the oldest events of all.
            let spare = self.cpus.iter_mut().filter(|cpu| cpu.pages.len() > 1);
            let Some(cpu) = spare.min_by_key(|cpu| cpu.pages[1].start) else { break };
            self.size -= cpu.pages.pop_front().map_or(0, |page| page.cost());
            cpu.dropped += 1;
        }
    }

    /// The bytes that hold the events from `ts` on.
    pub fn size_since(&self, ts: u64) -> usize {
        let pages = self.cpus.iter().flat_map(|cpu| cpu.pages.range(cpu.page_at(ts)..));
        pages.map(|page| page.cost()).sum()
    }

    /// The times in which some CPU's events are missing.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        self.cpus.iter().flat_map(|cpu| cpu.gaps(0, self.layout))
    }

    pub fn is_whole(&self, time: RangeInclusive<u64>) -> bool {
        self.gaps().all(|gap| gap.end <= *time.start() || gap.start >= *time.end())
    }

    pub fn pages(&self, time: &RangeInclusive<u64>) -> Vec<CpuPages> {
        let of_cpu = |cpu: &Cpu| {
            let from_start = cpu.page_at(*time.start())..cpu.pages.len();
            let within = from_start.take_while(|&index| cpu.pages[index].start <= *time.end());
            within.map(|index| (Arc::clone(&cpu.pages[index]), cpu.follows_gap(index))).collect()
        };
        self.cpus.iter().map(|cpu| (cpu.number, of_cpu(cpu))).collect()
    }

    /// Makes the next replay begin at `ts`.
    pub fn seek(&mut self, ts: u64) {
        for cpu in &mut self.cpus {
            let index = cpu.page_at(ts);
            let events = cpu.pages.get(index).into_iter().flat_map(|it| it.events(self.layout));
            cpu.cursor = (cpu.dropped + index as u64, events.take_while(|it| it.0 < ts).count());
        }
    }

    /// The losses among the events that have yet to be replayed.
    pub fn losses_ahead(&self) -> LossWindows {
        let mut windows = LossWindows::default();
        for cpu in &self.cpus {
            let (page, event) = cpu.unread();
            for gap in cpu.gaps(page + usize::from(event > 0), self.layout) {
                windows.add(cpu.number, gap.start, gap.end);
            }
        }
        windows
    }

    /// Gives `visit` each further event up to `until`, in order of time, with its CPU's index.
    pub fn replay(&mut self, until: u64, mut visit: impl FnMut(usize, u64, &[u8])) {
        let layout = self.layout;
        let mut cursors = Vec::from_iter(self.cpus.iter().map(|cpu| cpu.cursor));
        let mut streams = Vec::from_iter(self.cpus.iter().map(|cpu| {
            let (first, done) = cpu.unread();
            let pages = cpu.pages.iter().zip(cpu.dropped..).skip(first);
            let events = pages.flat_map(move |(page, number)| {
                page.events(layout).zip(1..).map(move |(event, count)| (event, (number, count)))
            });
            events.skip(done).take_while(|((ts, _), _)| *ts <= until)
        }));
        let mut next = |index: usize| {
            let ((ts, data), cursor) = streams[index].next()?;
            Some(Reverse((ts, index, cursor, data)))
        };
        let mut heap: BinaryHeap<_> = (0..cursors.len()).filter_map(&mut next).collect();
        while let Some(Reverse((ts, index, cursor, data))) = heap.pop() {
            visit(index, ts, data);
            cursors[index] = cursor;
            heap.extend(next(index));
        }
        drop(streams);
        self.cpus.iter_mut().zip(cursors).for_each(|(cpu, cursor)| cpu.cursor = cursor);
    }
}

#[cfg(test)]
mod tests {
    use trace_format::Lost;
    use trace_format::page::PageBuilder;

    use super::*;

    fn layout() -> PageLayout {
        PageLayout::new(false, 8)
    }

    fn add(history: &mut History, cpu: usize, follows_loss: bool, times: &[u64]) {
        let mut page = PageBuilder::new(layout(), 4096);
        if follows_loss {
            page.lost(Lost::Unknown);
        }
        times.iter().for_each(|&ts| page.push(ts, &[0; 1000]));
        history.push(cpu, &page.finish());
    }

    fn replayed(history: &mut History, until: u64) -> Vec<u64> {
        let mut times = Vec::new();
        history.replay(until, |_, ts, _| times.push(ts));
        times
    }

    #[test]
    fn each_event_is_replayed_once_even_if_it_comes_late() {
        let mut history = History::new(&[0, 1], layout(), 1 << 20);
        add(&mut history, 0, false, &[10, 30, 50]);
        add(&mut history, 1, false, &[20]);
        assert_eq!(replayed(&mut history, 40), [10, 20, 30]);
        add(&mut history, 1, false, &[35, 60]);
        assert_eq!(replayed(&mut history, 99), [35, 50, 60]);
        history.seek(30);
        assert_eq!(replayed(&mut history, 99), [30, 35, 50, 60]);
    }

    #[test]
    fn what_was_overwritten_or_given_up_is_a_gap() {
        let mut history = History::new(&[0, 1], layout(), 5000);
        add(&mut history, 0, false, &[10]);
        add(&mut history, 1, false, &[15]);
        add(&mut history, 1, true, &[40]);
        add(&mut history, 0, false, &[20]);
        assert!(
            history.is_whole(0..=15) && history.is_whole(40..=99) && !history.is_whole(30..=50)
        );
        add(&mut history, 0, false, &[50]);
        assert_eq!(Vec::from_iter(history.gaps()), [0..20, 15..40]);
    }
}
