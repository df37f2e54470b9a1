//! Waits briefly without sleeping.

use std::time::{Duration, Instant};

/// About the time of one batch.
const LONGEST: Duration = Duration::from_micros(100);

/// Tries `attempt` until it gives something, or for a moment. Another thread mostly needs less time
/// to finish its step than the kernel does to wake this one.
pub fn briefly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < LONGEST => std::hint::spin_loop(),
            result => return result,
        }
    }
}
