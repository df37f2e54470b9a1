//! A profile with trace-cmd's choices: hooks, interrupts by CPU, and tasks by name.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use trace_format::{Event, Metadata};

use super::hooks::{BadHook, Hook, HookTimer, Pair};
use super::{Activity, Profile, Tally, Thread};
use crate::Observation;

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
            if thread.tallies.len() >= MOST_ACTIVITIES
                && !self.catalog.is_in(&activity, &thread.tallies)
            {
                activity = Activity::Pair { name, value: None };
            }
            let activity = self.catalog.key(activity);
            self.catalog.add(&mut thread.tallies, activity, (duration_ns, seen.ts), &stack);
        }
    }

    /// The activities that are no task's.
    #[doc(hidden)]
    pub fn shared(&self) -> Vec<(Holder, Vec<(Activity, Tally)>)> {
        let sum = |(&holder, thread): (_, &Thread)| (holder, self.catalog.sum([&thread.tallies]));
        self.shared.iter().map(sum).collect()
    }

    /// The tasks that did anything, in order.
    #[doc(hidden)]
    pub fn pids(&self) -> Vec<i32> {
        let active = self.threads.iter().filter(|(_, thread)| thread.tallies.len() > 0);
        let mut pids = Vec::from_iter(active.map(|(&pid, _)| pid));
        pids.sort_unstable();
        pids
    }

    /// What some tasks did, added up.
    #[doc(hidden)]
    pub fn activities_of(&self, pids: &[i32]) -> Vec<(Activity, Tally)> {
        self.catalog.sum(pids.iter().filter_map(|pid| Some(&self.threads.get(pid)?.tallies)))
    }
}
