//! Puts the events of live buffers in order.
//!
//! An event that has been read happened before any read that begins later. So when such a read
//! finds a CPU's buffer empty, that CPU has nothing older to give: it is complete up to the horizon
//! that held before the read. An event is due once every CPU is complete up to it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use trace_format::Lost;
use trace_format::page::{Page, PageLayout};

use crate::{Context, Result};

/// An event that waits for its turn.
pub struct Entry {
    pub timestamp: u64,
    /// Events were lost just before this one.
    pub after_loss: Option<Lost>,
    pub data: Box<[u8]>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Entry>,
    waiting_bytes: usize,
    /// A loss that no event has followed yet.
    loss: Option<Lost>,
    /// No event that is older than this can still come.
    complete_until: u64,
}

pub struct Merge {
    /// One for each CPU of each buffer.
    queues: Vec<Queue>,
    layout: PageLayout,
    /// Added to each timestamp.
    shift: u64,
    horizon: u64,
}

impl Merge {
    pub fn new(streams: usize, layout: PageLayout, shift: u64) -> Self {
        let queues = std::iter::repeat_with(Queue::default).take(streams).collect();
        Self { queues, layout, shift, horizon: 0 }
    }

    /// The time of the latest event that it has been given.
    pub fn horizon(&self) -> u64 {
        self.horizon
    }

    pub fn waiting_bytes(&self, stream: usize) -> usize {
        self.queues[stream].waiting_bytes
    }

    /// Takes one sub-buffer.
    pub fn push(&mut self, stream: usize, sub_buffer: &[u8]) -> Result<()> {
        let queue = &mut self.queues[stream];
        let page = Page::parse(sub_buffer, self.layout).context("cannot read a sub-buffer")?;
        queue.loss = queue.loss.map_or(page.lost(), |earlier| Some(add(earlier, page.lost())));
        for (timestamp, data) in page.events() {
            let (timestamp, after_loss) = (timestamp.wrapping_add(self.shift), queue.loss.take());
            queue.waiting.push_back(Entry { timestamp, after_loss, data: data.into() });
            queue.waiting_bytes += data.len();
            queue.complete_until = timestamp;
            self.horizon = self.horizon.max(timestamp);
        }
        Ok(())
    }

    /// Marks that sub-buffers are missing before the next one.
    pub fn push_gap(&mut self, stream: usize) {
        self.queues[stream].loss = Some(Lost::Unknown);
    }

    /// Notes that a read which began at `horizon` has found the buffer empty.
    pub fn complete(&mut self, stream: usize, horizon: u64) {
        let queue = &mut self.queues[stream];
        queue.complete_until = queue.complete_until.max(horizon);
    }

    /// Takes each loss that no event has followed.
    pub fn last_losses(&mut self) -> impl Iterator<Item = (usize, Lost)> {
        let queues = self.queues.iter_mut().enumerate();
        queues.filter_map(|(stream, queue)| Some((stream, queue.loss.take()?)))
    }

    /// The time up to which every CPU is complete.
    pub fn complete_until(&self) -> u64 {
        self.queues.iter().map(|queue| queue.complete_until).min().unwrap_or(u64::MAX)
    }

    /// Gives `take` each event up to `limit`, with its stream and that stream's next event.
    /// `take` returns true if it has used up that one too.
    pub fn release(
        &mut self,
        limit: u64,
        mut take: impl FnMut(usize, &Entry, Option<&Entry>) -> Result<bool>,
    ) -> Result<()> {
        let due = |index: usize, queue: &Queue| {
            let timestamp = queue.waiting.front()?.timestamp;
            (timestamp <= limit).then_some(Reverse((timestamp, index)))
        };
        let fronts = self.queues.iter().enumerate().filter_map(|(index, queue)| due(index, queue));
        let mut heap: BinaryHeap<_> = fronts.collect();
        while let Some(Reverse((_, index))) = heap.pop() {
            let queue = &mut self.queues[index];
            if let Some(entry) = queue.pop()
                && take(index, &entry, queue.waiting.front())?
            {
                queue.pop();
            }
            heap.extend(due(index, queue));
        }
        Ok(())
    }
}

impl Queue {
    fn pop(&mut self) -> Option<Entry> {
        self.waiting.pop_front().inspect(|entry| self.waiting_bytes -= entry.data.len())
    }
}

fn add(earlier: Lost, later: Option<Lost>) -> Lost {
    match (earlier, later) {
        (_, None) => earlier,
        (Lost::Counted(a), Some(Lost::Counted(b))) => Lost::Counted(a.saturating_add(b)),
        _ => Lost::Unknown,
    }
}
