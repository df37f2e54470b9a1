//! Holds a long pass back while the user moves about, since on few cores it would slow each frame.
//!
//! A nice value would not do: it counts only within a session or cgroup, and the browser has its own.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use trace_analysis::{Observation, Observer, Pass};
use trace_format::Loss;

/// By then the page has drawn what it asked for.
const QUIET: Duration = Duration::from_millis(250);

/// When the page last asked for something to draw.
#[derive(Default)]
pub struct Lull(Mutex<Option<Instant>>);

impl Lull {
    pub fn interrupt(&self, now: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(now);
    }

    fn begins_in(&self, now: Instant) -> Duration {
        let interrupted = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        interrupted.map_or(Duration::ZERO, |then| (then + QUIET).saturating_duration_since(now))
    }
}

/// Sleeps until the next lull every 65,536 observations. It then goes on even if the page has asked
/// again, so that the pass does end.
pub struct InLulls<'a, O> {
    pub observer: O,
    lull: &'a Lull,
    observed: u16,
}

impl<'a, O> InLulls<'a, O> {
    pub fn new(lull: &'a Lull, observer: O) -> Self {
        Self { observer, lull, observed: 0 }
    }
}

impl<O: Observer> Observer for InLulls<'_, O> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.observed = self.observed.wrapping_add(1);
        if self.observed == 0 {
            std::thread::sleep(self.lull.begins_in(Instant::now()));
        }
        self.observer.observe(seen, pass);
    }

    fn note_loss(&mut self, loss: &Loss<'_>) {
        self.observer.note_loss(loss);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_waits_only_just_after_a_request() {
        let (lull, start) = (Lull::default(), Instant::now());
        assert_eq!(lull.begins_in(start), Duration::ZERO);
        lull.interrupt(start);
        let wait_after = |millis| lull.begins_in(start + Duration::from_millis(millis)).as_millis();
        assert_eq!([0, 100, 250, 9000].map(wait_after), [250, 150, 0, 0]);
    }
}
