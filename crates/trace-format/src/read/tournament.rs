//! Finds the earliest of several streams, again and again, with a tree of losers.
//!
//! Busy CPUs take turns every few events, in an order that cannot be predicted. Unlike a heap, the
//! tree needs no branch that depends on the times.

/// Of equal times, the stream with the lower number comes first.
#[derive(Clone, Copy)]
struct Key {
    time: u64,
    stream: usize,
}

impl Key {
    const FINISHED: Self = Self { time: u64::MAX, stream: usize::MAX };

    /// The winner and the loser. Of any other way to choose, the compiler makes a branch.
    #[inline(always)]
    fn against(self, other: Self) -> (Self, Self) {
        let number = |key: Self| u128::from(key.time) << 64 | key.stream as u128;
        let (both, winner) = ([self, other], usize::from(number(other) < number(self)));
        (both[winner], both[1 - winner])
    }
}

pub(super) struct Tournament {
    /// Node 0 has the winner. The children of node `n` are `2n` and `2n + 1`, and the streams are
    /// the leaves that follow the last node.
    nodes: Vec<Key>,
}

impl Tournament {
    /// Takes each stream's first time.
    pub fn new(times: &[u64]) -> Self {
        let leaves = times.iter().enumerate().map(|(stream, &time)| Key { time, stream });
        let mut nodes = vec![Key::FINISHED; times.len()];
        let mut winners = Vec::from_iter(nodes.iter().copied().chain(leaves));
        for node in (1..times.len()).rev() {
            (winners[node], nodes[node]) = winners[2 * node].against(winners[2 * node + 1]);
        }
        if let Some(first) = nodes.first_mut() {
            *first = winners[1];
        }
        Self { nodes }
    }

    /// The stream that is earliest, unless all have ended.
    #[inline(always)]
    pub fn leader(&self) -> Option<usize> {
        self.nodes.first().map(|winner| winner.stream).filter(|&stream| stream < self.nodes.len())
    }

    /// Takes the next time of the `leader`, if it has one, and gives the new leader.
    #[inline(always)]
    pub fn replay(&mut self, leader: usize, time: Option<u64>) -> Option<usize> {
        let nodes = &mut self.nodes[..];
        let mut winner = time.map_or(Key::FINISHED, |time| Key { time, stream: leader });
        let mut node = (nodes.len() + leader) / 2;
        while node > 0 {
            (winner, nodes[node]) = winner.against(nodes[node]);
            node /= 2;
        }
        nodes[0] = winner;
        (winner.stream < nodes.len()).then_some(winner.stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_streams_come_out_as_if_sorted() {
        for count in 0..20 {
            let times =
                |stream: u64| (0..=stream % 7).map(move |n| n * (stream % 5 + 1) + stream % 3);
            let mut streams = Vec::from_iter((0..count).map(|n| times(n).chain([u64::MAX])));
            let mut expected = Vec::new();
            for (stream, times) in streams.iter().enumerate() {
                expected.extend(times.clone().map(|time| (time, stream)));
            }
            expected.sort_unstable();

            let mut next = Vec::from_iter(streams.iter_mut().filter_map(Iterator::next));
            let (mut tournament, mut merged) = (Tournament::new(&next), Vec::new());
            while let Some(stream) = tournament.leader() {
                merged.push((next[stream], stream));
                let time = streams[stream].next().inspect(|&time| next[stream] = time);
                assert_eq!(tournament.replay(stream, time), tournament.leader());
            }
            assert_eq!(merged, expected);
        }
    }
}
