//! The threads that a question is about.

use rustc_hash::FxHashSet;

use crate::{Context, Observation, What};

/// Some threads and all that they start; or, if it has none, every thread.
#[derive(Debug, Clone, Default)]
pub struct Subject(FxHashSet<i32>);

impl Subject {
    pub fn of(threads: impl IntoIterator<Item = i32>) -> Self {
        Self(threads.into_iter().collect())
    }

    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        if let What::Fork(child) = seen.what
            && self.0.contains(&seen.pid)
        {
            self.0.insert(child);
        }
    }

    /// What happens in an interrupt belongs to no thread, so no family excludes it.
    #[inline]
    pub fn covers(&self, seen: &Observation<'_>) -> bool {
        seen.context != Context::Task || self.has(seen.pid)
    }

    #[inline]
    pub fn has(&self, pid: i32) -> bool {
        self.is_everyone() || self.0.contains(&pid)
    }

    #[inline]
    pub fn is_everyone(&self) -> bool {
        self.0.is_empty()
    }
}
