//! A profile with trace-cmd's choices: hooks, interrupts by CPU, and tasks by name.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use std::collections::BTreeMap;

use trace_format::{Event, Metadata};

use super::hooks::{BadHook, Hook, HookTimer, Pair};
use super::{Activity, MOST_STACKS, Profile, Tally, TaskProfile, Thread};
use crate::{Observation, Totals};

/// Past this many activities in one task, a hook's further values share a line.
const MOST_ACTIVITIES: usize = 1000;

/// Whose activities some are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    System,
    Cpu(u32),
    Task(i32),
}

impl Profile {
    /// Also times `hooks`. With `interrupts_by_cpu`, a handler's time is its CPU's and no task's.
    #[doc(hidden)]
    pub fn shaped(
        metadata: &Metadata,
        hooks: &[Hook],
        interrupts_by_cpu: bool,
    ) -> Result<Self, BadHook> {
        let hooks = hooks.iter().map(|hook| HookTimer::new(hook, metadata.formats()));
        Ok(Self {
            hooks: hooks.collect::<Result<_, _>>()?,
            interrupts_by_cpu,
            ..Self::new(metadata.symbols())
        })
    }

    /// [`Self::observe`], which also serves the hooks.
    #[doc(hidden)]
    #[inline]
    pub fn observe_event(&mut self, seen: &Observation<'_>, event: Option<Event<'_>>) {
        self.observe(seen, event.map_or(0, |event| event.id()));
        let Some(event) = event else { return };
        for timer in &mut self.hooks {
            let Some(Pair { holder, name, value, duration_ns, stack }) =
                timer.observe(seen, event, &mut self.scheduler)
            else {
                continue;
            };
            let thread = match holder {
                Holder::Task(pid) => self.threads.entry(pid).or_default(),
                other => self.shared.entry(other).or_default(),
            };
            let mut activity = Activity::Pair { name: name.clone(), value: Some(value) };
            if thread.tallies.len() >= MOST_ACTIVITIES && !thread.tallies.contains_key(&activity) {
                activity = Activity::Pair { name, value: None };
            }
            thread.add(activity, duration_ns, seen.ts).add_stack(stack, duration_ns);
        }
    }

    /// The activities that are no task's.
    #[doc(hidden)]
    pub fn shared(&self) -> Vec<(Holder, Vec<(Activity, Tally)>)> {
        self.shared.iter().map(|(&holder, thread)| (holder, thread.activities())).collect()
    }
}

/// Adds up the tasks of each name, under the lowest of their ids.
pub fn merge_by_name(tasks: Vec<TaskProfile>, name: impl Fn(i32) -> String) -> Vec<TaskProfile> {
    let mut merged = BTreeMap::<String, (i32, Thread)>::new();
    for TaskProfile { pid, activities } in tasks {
        let (_, all) = merged.entry(name(pid)).or_insert_with(|| (pid, Thread::default()));
        for (activity, tally) in activities {
            all.tallies.entry(activity).or_default().merge(tally);
        }
    }
    merged
        .into_values()
        .map(|(pid, all)| TaskProfile { pid, activities: all.activities() })
        .collect()
}

impl Tally {
    fn merge(&mut self, other: Self) {
        let (own, is_first) = (self.totals, self.totals.count == 0);
        if is_first || other.totals.max_ns > own.max_ns {
            self.max_ts = other.max_ts;
        }
        if is_first || other.totals.min_ns < own.min_ns {
            self.min_ts = other.min_ts;
        }
        self.totals = sum(own, other.totals);
        for (stack, totals) in other.stacks {
            match self.stacks.iter().position(|(known, _)| *known == stack) {
                Some(index) => self.stacks[index].1 = sum(self.stacks[index].1, totals),
                None if self.stacks.len() < MOST_STACKS => self.stacks.push((stack, totals)),
                None => {}
            }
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
