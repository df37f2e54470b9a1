//! Puts the events of live buffers in order.
//!
//! Each round reads every CPU. An event that was read in one round happened before the next round
//! began, so once that one is over nothing older can still be in a buffer, and it is printed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use anyhow::Result;
use trace_format::page::{Page, PageLayout};
use trace_format::{Description, Lost};
use tracefs::CpuReader;

use super::output::Output;
use crate::recorder::Sources;

/// A CPU that has this many bytes waiting is not read, which bounds the memory.
const BACKLOG: usize = 256 * 1024;

/// An event that waits for its turn.
pub struct Entry {
    pub timestamp: u64,
    /// Events were lost just before this one.
    pub after_loss: Option<Lost>,
    pub data: Box<[u8]>,
}

struct Lane {
    reader: CpuReader,
    waiting: VecDeque<Entry>,
    waiting_bytes: usize,
    loss: Option<Lost>,
}

pub struct Merge {
    /// In the order of [`Sources::lanes`].
    lanes: Vec<Lane>,
    layout: PageLayout,
    /// Added to each timestamp.
    shift: u64,
    /// The latest time that earlier rounds have seen.
    horizon: u64,
    /// More rounds than it takes to empty a full buffer.
    last_rounds: u64,
    bytes: Vec<u8>,
}

impl Merge {
    pub fn open(sources: &Sources, description: &Description, shift: u64) -> Result<Self> {
        let lane = |(buffer, cpu): (usize, u32)| {
            let reader = sources.binary[buffer].instance.reader(cpu)?;
            Ok(Lane { reader, waiting: VecDeque::new(), waiting_bytes: 0, loss: None })
        };
        let lanes: Vec<_> = sources.lanes().map(lane).collect::<Result<_>>()?;
        Ok(Self {
            last_rounds: 4 * (sources.capacity() / BACKLOG as u64 + lanes.len() as u64),
            lanes,
            layout: PageLayout::of(description),
            shift,
            horizon: 0,
            bytes: Vec::new(),
        })
    }

    /// Reads every CPU and prints what is known to be in order; true if a buffer has more.
    pub fn round(&mut self, output: &mut Output) -> Result<bool> {
        let mut safe_until = self.horizon;
        let mut behind = false;
        for lane in &mut self.lanes {
            let emptied = lane.read(&mut self.bytes, self.layout, self.shift)?;
            let Some(last) = lane.waiting.back() else { continue };
            self.horizon = self.horizon.max(last.timestamp);
            if !emptied {
                safe_until = safe_until.min(last.timestamp);
                behind = true;
            }
        }
        self.print_until(safe_until, output)?;
        Ok(behind)
    }

    /// Prints the rest, once tracing is off.
    pub fn finish(&mut self, output: &mut Output) -> Result<()> {
        for _ in 0..self.last_rounds {
            if !self.round(output)? {
                break;
            }
        }
        self.print_until(u64::MAX, output)
    }

    fn print_until(&mut self, limit: u64, output: &mut Output) -> Result<()> {
        let due = |index: usize, lane: &Lane| {
            let timestamp = lane.waiting.front()?.timestamp;
            (timestamp <= limit).then_some(Reverse((timestamp, index)))
        };
        let fronts = self.lanes.iter().enumerate().filter_map(|(index, lane)| due(index, lane));
        let mut queue: BinaryHeap<_> = fronts.collect();
        while let Some(Reverse((_, index))) = queue.pop() {
            let lane = &mut self.lanes[index];
            if let Some(entry) = lane.take()
                && output.print(index, &entry, lane.waiting.front())?
            {
                lane.take();
            }
            queue.extend(due(index, lane));
        }
        output.flush()
    }
}

impl Lane {
    /// Reads up to the backlog; true if that emptied the buffer.
    fn read(&mut self, bytes: &mut Vec<u8>, layout: PageLayout, shift: u64) -> Result<bool> {
        while self.waiting_bytes < BACKLOG {
            bytes.clear();
            if self.reader.read_partial(bytes)? == 0 {
                return Ok(true);
            }
            let page = Page::parse(bytes, layout)?;
            self.loss = page.lost().or(self.loss);
            for (timestamp, data) in page.events() {
                let (timestamp, after_loss) = (timestamp.wrapping_add(shift), self.loss.take());
                self.waiting.push_back(Entry { timestamp, after_loss, data: data.into() });
                self.waiting_bytes += data.len();
            }
        }
        Ok(false)
    }

    fn take(&mut self) -> Option<Entry> {
        self.waiting.pop_front().inspect(|entry| self.waiting_bytes -= entry.data.len())
    }
}
