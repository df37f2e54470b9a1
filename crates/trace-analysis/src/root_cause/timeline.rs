//! A value that changes over time, of which a bounded past is kept.

use std::collections::VecDeque;
use std::ops::Range;

/// Past this many changes the oldest are forgotten, and their time cannot be explained.
const MOST_CHANGES: usize = 1 << 17;

/// Each value holds from its time until the next one's.
#[derive(Debug)]
pub(super) struct Timeline<T>(VecDeque<(u64, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Timeline<T> {
    pub(super) fn push(&mut self, ts: u64, value: T) {
        if self.0.len() == MOST_CHANGES {
            self.0.pop_front();
        }
        // The clocks of two CPUs may disagree a little.
        self.0.push_back((ts.max(self.0.back().map_or(0, |last| last.0)), value));
    }

    pub(super) fn pop(&mut self) {
        self.0.pop_back();
    }

    pub(super) fn last(&self) -> Option<(u64, &T)> {
        self.0.back().map(|(ts, value)| (*ts, value))
    }

    pub(super) fn last_mut(&mut self) -> Option<&mut T> {
        self.0.back_mut().map(|(_, value)| value)
    }

    /// The value at `ts`, and all the time for which it holds.
    pub(super) fn at(&self, ts: u64) -> Option<(Range<u64>, &T)> {
        let next = self.count_until(ts);
        let (start, value) = self.0.get(next.checked_sub(1)?)?;
        Some((*start..self.0.get(next).map_or(u64::MAX, |next| next.0), value))
    }

    /// The changes within `time`.
    pub(super) fn changes(&self, time: Range<u64>) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        let [first, end] =
            [time.start, time.end].map(|edge| self.0.partition_point(|change| change.0 < edge));
        self.0.range(first..end.max(first)).map(|(ts, value)| (*ts, value))
    }

    /// Cuts `time` into pieces, each with its value if that is known.
    pub(super) fn over(&self, time: Range<u64>) -> impl Iterator<Item = (Range<u64>, Option<&T>)> {
        let Range { mut start, end } = time;
        std::iter::from_fn(move || {
            let next = (start < end).then(|| self.count_until(start))?;
            let until = self.0.get(next).map_or(end, |next| next.0.min(end));
            let value = next.checked_sub(1).map(|index| &self.0[index].1);
            Some((std::mem::replace(&mut start, until)..until, value))
        })
    }

    /// Keeps the value that holds at `ts`, and those after it.
    pub(super) fn forget_before(&mut self, ts: u64) {
        self.0.drain(..self.count_until(ts).saturating_sub(1));
    }

    fn count_until(&self, ts: u64) -> usize {
        self.0.partition_point(|change| change.0 <= ts)
    }
}
