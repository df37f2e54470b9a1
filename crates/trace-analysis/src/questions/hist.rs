//! The most common events and functions, with their callers.

use crate::callers::CallerCounts;
use crate::{Observation, Observer, Pass};

pub struct CallerCounter<'a>(pub CallerCounts<'a>);

impl Observer for CallerCounter<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.0.observe(seen, pass.event.map_or(0, |event| event.id()));
    }
}
