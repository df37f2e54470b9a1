//! The gaps between an event's hits.

use crate::gaps::Gaps;
use crate::scheduler::Scheduler;
use crate::{Observation, Observer, Pass};

pub struct GapFinder {
    pub scheduler: Scheduler,
    pub gaps: Gaps,
    /// The time of the latest event.
    pub end: u64,
}

impl GapFinder {
    pub fn new(top: usize, long_from_ns: Option<u64>) -> Self {
        Self { scheduler: Scheduler::default(), gaps: Gaps::new(top, long_from_ns), end: 0 }
    }
}

impl Observer for GapFinder {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.end = seen.ts;
        self.scheduler.observe(seen, |_| {});
        if pass.hit.begins.is_some() && pass.subject.covers(seen) {
            match pass.subject.has_cpu(seen.cpu) {
                true => self.gaps.hit(seen, &mut self.scheduler),
                false => self.gaps.hit_elsewhere(seen, &mut self.scheduler),
            }
        }
    }
}
