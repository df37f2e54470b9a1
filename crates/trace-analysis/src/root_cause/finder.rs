//! Keeps a history around each delay, and explains the delay when it has ended.

use std::cmp::Reverse;
use std::ops::Range;

use trace_format::format::SymbolTable;

use super::history::History;
use super::walk::{Author, Walk};
use super::{Delay, Explanation, UserPlaces, Victim, length};
use crate::observation::{Context, Observation, What};

/// The history begins so many times a delay's length before it, within these limits.
const LEAD_FACTOR: u64 = 25;
const SHORTEST_LEAD_NS: u64 = 100_000_000;
const LONGEST_LEAD_NS: u64 = 1_200_000_000;
/// How long after a delay it goes on: a stack follows its event, and a noise event its noise.
const TRAIL_NS: u64 = 20_000_000;

struct Pending {
    index: usize,
    delay: Delay,
    author: Option<Author>,
}

/// Explains some delays, from the observations within its [`Finder::windows`].
pub struct Finder<'a> {
    symbols: &'a SymbolTable,
    places: &'a UserPlaces,
    /// The one that ends first is last; so it is in the next two.
    pending: Vec<Pending>,
    windows: Vec<Range<u64>>,
    faults: Vec<(u64, i32)>,
    is_in_window: bool,
    history: History,
    explanations: Vec<Explanation>,
}

impl<'a> Finder<'a> {
    /// A finder for `delays` of the trace that `symbols` and `places` come from.
    pub fn new(symbols: &'a SymbolTable, places: &'a UserPlaces, delays: &[Delay]) -> Self {
        let mut windows: Vec<_> = delays.iter().map(window_of).collect();
        windows.sort_by_key(|window| window.start);
        windows.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        windows.reverse();
        let pending = delays.iter().cloned().enumerate();
        let mut pending: Vec<_> =
            pending.map(|(index, delay)| Pending { index, delay, author: None }).collect();
        pending.sort_by_key(|pending| Reverse(pending.delay.time.end));
        Self {
            symbols,
            places,
            pending,
            windows,
            faults: places.faults(),
            is_in_window: false,
            history: History::default(),
            explanations: vec![Explanation::default(); delays.len()],
        }
    }

    /// The times that it has yet to see, in order. Observations outside them may be left out.
    pub fn windows(&self) -> Vec<Range<u64>> {
        self.windows.iter().rev().cloned().collect()
    }

    /// Takes the next observation.
    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        while let Some(ended) = self.pending.pop_if(|next| end_of_window(&next.delay) <= seen.ts) {
            self.explain(&ended);
        }
        while self.windows.pop_if(|window| window.end <= seen.ts).is_some() {
            self.is_in_window = false;
        }
        if !self.is_in_window && self.windows.last().is_some_and(|next| next.start <= seen.ts) {
            self.is_in_window = true;
            self.history.restart(seen.ts);
        }
        if self.is_in_window {
            self.record(seen);
        } else if matches!(seen.what, What::LossBegins | What::Lost) {
            self.history.restart(seen.ts);
            self.history.observe(seen);
        }
    }

    /// An explanation for each of the delays, in their order.
    pub fn finish(mut self) -> Vec<Explanation> {
        while let Some(ended) = self.pending.pop() {
            self.explain(&ended);
        }
        self.explanations
    }

    fn record(&mut self, seen: &Observation<'_>) {
        while let Some((ts, pid)) = self.faults.pop_if(|fault| fault.0 <= seen.ts) {
            self.history.add_sampled_fault(ts, pid);
        }
        let later = self.pending.partition_point(|pending| pending.delay.time.end > seen.ts);
        let ending = self.pending[later..].iter_mut();
        for pending in ending.take_while(|pending| pending.delay.time.end == seen.ts) {
            // Of events with one time, the delay's is most likely one that means nothing else.
            if pending.author.is_none() || matches!(seen.what, What::Other) {
                pending.author = Some(author_of(seen));
            }
        }
        self.history.observe(seen);
    }

    fn explain(&mut self, ended: &Pending) {
        let walk = Walk::new(&self.history, self.symbols, self.places);
        let author = ended.author.filter(|_| ended.delay.victim == Victim::LastEvent);
        self.explanations[ended.index] = walk.explain(&ended.delay, author);
        let needed_from = self.pending.iter().map(|pending| window_of(&pending.delay).start).min();
        self.history.forget_before(needed_from.unwrap_or(0).min(ended.delay.time.end));
    }
}

impl crate::Observer for Finder<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, _: &crate::Pass<'_>) {
        Finder::observe(self, seen);
    }
}

fn window_of(delay: &Delay) -> Range<u64> {
    let lead_ns =
        length(&delay.time).saturating_mul(LEAD_FACTOR).clamp(SHORTEST_LEAD_NS, LONGEST_LEAD_NS);
    delay.time.start.saturating_sub(lead_ns)..end_of_window(delay)
}

#[inline]
fn end_of_window(delay: &Delay) -> u64 {
    delay.time.end.saturating_add(TRAIL_NS)
}

fn author_of(seen: &Observation<'_>) -> Author {
    match seen.what {
        What::DiskComplete(_) => Author::Disk,
        What::Switch { next, .. } if next.pid != 0 => Author::Thread(next.pid),
        What::InterruptExit { .. } => Author::Interrupt(seen.cpu),
        _ if seen.context == Context::Task && seen.pid != 0 => Author::Thread(seen.pid),
        _ => Author::Interrupt(seen.cpu),
    }
}
