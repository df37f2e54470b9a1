//! Puts the records of all CPUs into time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;

/// Old files have no rounds. Beyond this much, the oldest records go out unasked.
const MOST_BYTES_HELD: usize = 512 << 20;

/// A recorder empties every CPU's buffer once a round. So a record can be older than those of the
/// round before, but never than those of two rounds before: they are safe to hand out.
#[derive(Default)]
pub(crate) struct Order {
    waiting: BinaryHeap<Reverse<(u64, u64, Bytes)>>,
    bytes_held: usize,
    arrivals: u64,
    newest: u64,
    newest_of_last_round: u64,
    safe_until: u64,
}

impl Order {
    /// A record without a time goes out at once.
    pub(crate) fn push(&mut self, time: Option<u64>, record: Bytes) {
        let time = time.unwrap_or(0);
        self.newest = self.newest.max(time);
        self.bytes_held += record.len();
        self.arrivals += 1;
        self.waiting.push(Reverse((time, self.arrivals, record)));
    }

    pub(crate) fn newest(&self) -> u64 {
        self.newest
    }

    pub(crate) fn bytes_held(&self) -> usize {
        self.bytes_held
    }

    pub(crate) fn end_round(&mut self) {
        self.safe_until = self.newest_of_last_round;
        self.newest_of_last_round = self.newest;
    }

    /// Nothing more will come.
    pub(crate) fn finish(&mut self) {
        self.safe_until = u64::MAX;
    }

    pub(crate) fn pop(&mut self) -> Option<Bytes> {
        let Reverse((time, ..)) = self.waiting.peek()?;
        if *time > self.safe_until && self.bytes_held < MOST_BYTES_HELD {
            return None;
        }
        let Reverse((.., record)) = self.waiting.pop()?;
        self.bytes_held -= record.len();
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_record_of_the_next_round_still_comes_first() {
        let mut order = Order::default();
        let mut seen = Vec::new();
        for round in [&[5u8, 2][..], &[3, 9], &[7]] {
            for &time in round {
                order.push(Some(time.into()), vec![time].into());
            }
            order.end_round();
            seen.push(
                std::iter::from_fn(|| order.pop()).map(|record| record[0]).collect::<Vec<_>>(),
            );
        }
        assert_eq!(seen, [vec![], vec![2, 3, 5], vec![7, 9]]);
    }
}
