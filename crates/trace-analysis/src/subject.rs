//! The threads and CPUs that a question is about. The evidence always comes from all of them.

use rustc_hash::FxHashSet;

use crate::{Context, Observation, What};

/// By default, every thread on every CPU.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    /// Threads that count with all that they start.
    families: FxHashSet<i32>,
    /// Threads that count alone.
    singles: FxHashSet<i32>,
    cpus: Vec<u32>,
}

impl Subject {
    /// These threads, and all that they start.
    pub fn of(threads: impl IntoIterator<Item = i32>) -> Self {
        Self { families: threads.into_iter().collect(), ..Self::default() }
    }

    /// Adds threads, without those that they start.
    pub fn add_singles(&mut self, threads: impl IntoIterator<Item = i32>) {
        self.singles.extend(threads);
    }

    /// Keeps to these CPUs, if there are any.
    pub fn set_cpus(&mut self, cpus: Vec<u32>) {
        self.cpus = cpus;
    }

    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        if let What::Fork(child) = seen.what
            && self.families.contains(&seen.pid)
        {
            self.families.insert(child);
        }
    }

    /// What happens in an interrupt belongs to no thread, so no choice of threads excludes it.
    #[inline]
    pub fn covers(&self, seen: &Observation<'_>) -> bool {
        seen.context != Context::Task || self.has(seen.pid)
    }

    #[inline]
    pub fn has(&self, pid: i32) -> bool {
        self.is_everyone() || self.families.contains(&pid) || self.singles.contains(&pid)
    }

    #[inline]
    pub fn has_cpu(&self, cpu: u32) -> bool {
        self.is_everywhere() || self.cpus.contains(&cpu)
    }

    #[inline]
    pub fn is_everyone(&self) -> bool {
        self.families.is_empty() && self.singles.is_empty()
    }

    #[inline]
    pub fn is_everywhere(&self) -> bool {
        self.cpus.is_empty()
    }
}
