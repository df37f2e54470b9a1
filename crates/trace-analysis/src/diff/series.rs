//! What one recording holds of one name, in bounded memory.

use rustc_hash::FxHashMap;

use crate::{Name, Totals};

/// A series' place in its digest.
pub(super) type Id = usize;

/// When there are this many batches, neighbours are joined.
const MOST_BATCHES: usize = 2048;
/// A recording fills between half of these and all.
const MOST_WINDOWS: u64 = 64;

#[derive(Debug, Default)]
pub(super) struct Series {
    /// Of lengths, or else of the amounts that were added.
    pub totals: Totals,
    pub batches: Batches,
    /// Occurrences if they have lengths, and otherwise the amount.
    pub windows: Windows,
    /// Whether the amount is an estimate from `totals.count` samples.
    pub is_sampled: bool,
    /// The time of what ran directly within it.
    pub parts: FxHashMap<Id, u64>,
    /// Its time by what its thread was doing.
    pub causes: FxHashMap<Name, u64>,
    /// The part of its time in a sleep that a signal could end.
    pub asleep_ns: u64,
}

/// The sums of consecutive lengths, a power of two of them at a time.
#[derive(Debug, Default)]
pub(super) struct Batches {
    sums: Vec<u64>,
    size_log2: u32,
    open_sum: u64,
    open_count: u64,
}

impl Batches {
    #[inline]
    pub fn add(&mut self, length_ns: u64) {
        self.open_sum = self.open_sum.saturating_add(length_ns);
        self.open_count += 1;
        if self.open_count < self.size() {
            return;
        }
        self.sums.push(self.open_sum);
        (self.open_sum, self.open_count) = (0, 0);
        if self.sums.len() == MOST_BATCHES {
            self.sums = self.sums.chunks(2).map(sum).collect();
            self.size_log2 += 1;
        }
    }

    /// The smallest size that [`Self::means`] takes.
    pub fn size(&self) -> u64 {
        1 << self.size_log2
    }

    /// The mean length in each whole batch of `size`, which is a power of two.
    pub fn means(&self, size: u64) -> impl Iterator<Item = f64> {
        let joined = usize::try_from(size >> self.size_log2).unwrap_or(usize::MAX);
        self.sums.chunks_exact(joined).map(move |sums| sum(sums) as f64 / size as f64)
    }
}

/// Amounts in equal windows of time, whose width doubles as the recording goes on.
#[derive(Debug, Default, Clone)]
pub(super) struct Windows {
    sums: Vec<u64>,
    width_log2: u32,
}

impl Windows {
    /// `time` counts from the recording's start.
    #[inline]
    pub fn add(&mut self, time: u64, amount: u64) {
        self.reach(time);
        let sum = &mut self.sums[(time >> self.width_log2) as usize];
        *sum = sum.saturating_add(amount);
    }

    /// Adds each nanosecond from `start` to `end` to its own window.
    pub fn add_time(&mut self, mut start: u64, end: u64) {
        self.reach(end);
        while start < end {
            let last = start | ((1 << self.width_log2) - 1);
            let until = end.min(last.saturating_add(1));
            self.add(start, until - start);
            start = until;
        }
    }

    #[inline]
    fn reach(&mut self, time: u64) {
        while time >> self.width_log2 >= MOST_WINDOWS {
            self.sums = self.sums.chunks(2).map(sum).collect();
            self.width_log2 += 1;
        }
        let index = (time >> self.width_log2) as usize;
        if index >= self.sums.len() {
            self.sums.resize(index + 1, 0);
        }
    }

    /// The windows of a recording of this length. The last is partly past its end.
    pub fn over(&self, length: u64) -> Vec<u64> {
        let mut all = self.clone();
        all.reach(length);
        all.sums
    }
}

fn sum(values: &[u64]) -> u64 {
    values.iter().fold(0, |sum, &value| sum.saturating_add(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_their_order_and_stay_few() {
        let mut batches = Batches::default();
        (0..1 << 16).for_each(|index| batches.add(if index < 1 << 15 { 10 } else { 30 }));
        assert!(batches.sums.len() < MOST_BATCHES);
        assert_eq!(Vec::from_iter(batches.means(1 << 14)), [10.0, 10.0, 30.0, 30.0]);
    }

    #[test]
    fn a_long_stretch_is_spread_over_its_windows() {
        let mut windows = Windows::default();
        windows.add_time(8, 40);
        assert_eq!(windows.over(1000)[..4], [8, 16, 8, 0]);
        windows.add_time(0, u64::MAX);
        assert_eq!(windows.over(u64::MAX).len(), 64);
    }
}
