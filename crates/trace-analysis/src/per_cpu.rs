//! A value for each CPU.

use crate::type_table::grown_to;

/// More CPUs than any kernel supports; a damaged file's larger numbers share the last place.
const MOST_CPUS: usize = 1 << 14;

#[derive(Debug, Clone, Default)]
pub(crate) struct PerCpu<T>(Vec<T>);

impl<T: Default> PerCpu<T> {
    #[inline(always)]
    pub(crate) fn at(&mut self, cpu: u32) -> &mut T {
        grown_to(&mut self.0, (cpu as usize).min(MOST_CPUS))
    }

    pub(crate) fn get(&self, cpu: u32) -> Option<&T> {
        self.0.get((cpu as usize).min(MOST_CPUS))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.0)
    }
}
