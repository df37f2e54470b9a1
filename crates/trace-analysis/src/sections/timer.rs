//! Measures from when a timer was due until the task that it woke ran.

use rustc_hash::FxHashMap;

use super::{Origin, Ranking, Section, SectionReport};
use crate::observation::{Observation, What};
use crate::scheduler::{Stretch, StretchKind, TaskState};
use crate::timers::Timers;

/// Ranks the delays of the tasks that high-resolution timers wake.
#[derive(Debug)]
pub struct TimerDelays {
    timers: Timers,
    /// For each task that a timer has woken, when that was due and when it woke the task.
    woken: FxHashMap<i32, (u64, u64)>,
    ranking: Ranking,
}

impl TimerDelays {
    /// Keeps the `top` longest delays.
    pub fn new(top: usize) -> Self {
        Self { timers: Timers::default(), woken: FxHashMap::default(), ranking: Ranking::new(top) }
    }

    /// Takes the next observation.
    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        self.timers.observe(seen);
        if let What::Wakeup { task, .. } = seen.what
            && let Some(expiry) = self.timers.around(seen)
            && let Some(due) = expiry.due
        {
            // `sched_wakeup` repeats `sched_waking`.
            if self.woken.get(&task.pid).is_none_or(|&(_, woken)| woken < expiry.fired) {
                self.woken.insert(task.pid, (due, seen.ts));
            }
        }
    }

    /// Takes a stretch from [`Scheduler::observe`](crate::scheduler::Scheduler::observe).
    #[inline]
    pub fn add_wakeup(&mut self, stretch: &Stretch) {
        let StretchKind::Task { state: TaskState::Woken, priority, waker } = &stretch.kind else {
            return;
        };
        let Stretch { start, end, cpu, pid, .. } = *stretch;
        let Some((due, _)) = self.woken.remove(&pid).filter(|&(_, woken)| woken == start) else {
            return;
        };
        if stretch.certain {
            let section = Section::new(due, end.saturating_sub(due), cpu, pid, Origin::Task(pid));
            self.ranking.add(Section { wakeup: Some((*priority, waker.clone())), ..section });
        } else {
            self.ranking.left_out += 1;
        }
    }

    pub(crate) fn ranking(&mut self) -> &mut Ranking {
        &mut self.ranking
    }

    /// The delays so far.
    pub fn finish(self) -> SectionReport {
        self.ranking.finish()
    }
}
