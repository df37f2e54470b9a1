//! What each task spent its time on.

use crate::profile::Profile;
use crate::{Observation, Observer, Pass};

impl Observer for Profile {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        Profile::observe(self, seen, pass.event.map_or(0, |event| event.id()));
    }
}
