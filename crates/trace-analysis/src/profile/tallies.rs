//! The tallies of many tasks, which share their activities and stacks.

use std::cmp::Reverse;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Activity, Tally};
use crate::distribution::Totals;

/// Past this many stacks of one activity, further ones are only counted in its totals.
const MOST_STACKS: usize = 64;

/// An activity's place in the [`Catalog`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ActivityKey(u32);

type Stacks = Vec<(Rc<[u64]>, Totals)>;

/// What the tallies refer to.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    activities: IndexSet<Activity, FxBuildHasher>,
    stacks: FxHashSet<Rc<[u64]>>,
    /// Those of each line that has any.
    stack_lists: Vec<Stacks>,
}

/// One task's tallies, by their keys.
#[derive(Debug, Default)]
pub(super) struct Tallies(Vec<Line>);

#[derive(Debug)]
struct Line {
    activity: ActivityKey,
    /// A place among the catalog's lists, or one beyond any.
    stack_list: u32,
    totals: Totals,
    max_ts: u64,
    min_ts: u64,
}

impl Catalog {
    pub(super) fn key(&mut self, activity: Activity) -> ActivityKey {
        ActivityKey(self.activities.insert_full(activity).0 as u32)
    }

    /// Whether `tallies` has a line for it.
    pub(super) fn is_in(&self, activity: &Activity, tallies: &Tallies) -> bool {
        let key = self.activities.get_index_of(activity).map(|place| ActivityKey(place as u32));
        key.is_some_and(|key| tallies.find(key).is_ok())
    }

    /// Counts one occurrence, which began at `stack` if that has frames.
    pub(super) fn add(
        &mut self,
        tallies: &mut Tallies,
        activity: ActivityKey,
        (duration_ns, end): (u64, u64),
        stack: &[u64],
    ) {
        let line = tallies.line(activity, end);
        if duration_ns > line.totals.max_ns {
            line.max_ts = end;
        }
        if duration_ns < line.totals.min_ns {
            line.min_ts = end;
        }
        line.totals.add(duration_ns);
        if !stack.is_empty() {
            self.add_stack(line, stack, duration_ns);
        }
    }

    fn add_stack(&mut self, line: &mut Line, stack: &[u64], duration_ns: u64) {
        if line.stack_list == u32::MAX {
            line.stack_list = self.stack_lists.len() as u32;
            self.stack_lists.push(Vec::with_capacity(1));
        }
        let list = &mut self.stack_lists[line.stack_list as usize];
        let place = list.iter().position(|(known, _)| **known == *stack).unwrap_or(list.len());
        if place == list.len() && place < MOST_STACKS {
            let shared = self.stacks.get(stack).cloned().unwrap_or_else(|| stack.into());
            self.stacks.insert(Rc::clone(&shared));
            list.push((shared, Totals::default()));
        }
        if let Some((_, totals)) = list.get_mut(place) {
            totals.add(duration_ns);
        }
    }

    /// The sum of `all` by activity, the one with most time first.
    pub(super) fn sum<'a>(
        &self,
        all: impl IntoIterator<Item = &'a Tallies>,
    ) -> Vec<(Activity, Tally)> {
        let mut sums = FxHashMap::<u32, Tally>::default();
        for line in all.into_iter().flat_map(|tallies| &tallies.0) {
            let stacks = self.stack_lists.get(line.stack_list as usize);
            merge(sums.entry(line.activity.0).or_default(), line, stacks.unwrap_or(&Vec::new()));
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|(key, Tally { totals, max_ts, .. })| {
            (Reverse((totals.total_ns, totals.count)), *max_ts, *key)
        });
        let named = |(key, mut tally): (u32, Tally)| {
            tally.stacks.sort_by_key(|(_, totals)| Reverse(totals.total_ns));
            (self.activities[key as usize].clone(), tally)
        };
        sums.into_iter().map(named).collect()
    }
}

impl Tallies {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    fn find(&self, activity: ActivityKey) -> Result<usize, usize> {
        self.0.binary_search_by_key(&activity, |line| line.activity)
    }

    fn line(&mut self, activity: ActivityKey, now: u64) -> &mut Line {
        let place = self.find(activity).unwrap_or_else(|place| {
            if self.0.len() == self.0.capacity() {
                // Most tasks have a few lines, and doubling would leave a third of the room unused.
                self.0.reserve_exact(self.0.len() / 8 + 1);
            }
            let (stack_list, totals) = (u32::MAX, Totals::default());
            self.0.insert(place, Line { activity, stack_list, totals, max_ts: now, min_ts: now });
            place
        });
        &mut self.0[place]
    }
}

fn merge(tally: &mut Tally, line: &Line, stacks: &Stacks) {
    let (own, is_first) = (tally.totals, tally.totals.count == 0);
    if is_first || line.totals.max_ns > own.max_ns {
        tally.max_ts = line.max_ts;
    }
    if is_first || line.totals.min_ns < own.min_ns {
        tally.min_ts = line.min_ts;
    }
    tally.totals = sum(own, line.totals);
    for (stack, totals) in stacks {
        match tally.stacks.iter().position(|(known, _)| **known == **stack) {
            Some(index) => tally.stacks[index].1 = sum(tally.stacks[index].1, *totals),
            None if tally.stacks.len() < MOST_STACKS => {
                tally.stacks.push((stack.to_vec(), *totals))
            }
            None => {}
        }
    }
}

fn sum(first: Totals, second: Totals) -> Totals {
    Totals {
        count: first.count + second.count,
        total_ns: first.total_ns.saturating_add(second.total_ns),
        min_ns: if first.count == 0 { second.min_ns } else { first.min_ns.min(second.min_ns) },
        max_ns: first.max_ns.max(second.max_ns),
    }
}
