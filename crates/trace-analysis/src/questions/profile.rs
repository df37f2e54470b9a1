//! What each task spent its time on.

use crate::profile::Profile;
use crate::{Observation, Observer, Pass};

impl Observer for Profile {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.observe_event(seen, pass.event);
    }
}
