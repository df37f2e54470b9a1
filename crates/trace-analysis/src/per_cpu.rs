//! A value for each CPU.

/// More CPUs than any kernel supports; a damaged file's larger numbers share the last place.
const MOST_CPUS: usize = 1 << 14;

#[derive(Debug, Clone, Default)]
pub(crate) struct PerCpu<T>(Vec<T>);

impl<T: Default> PerCpu<T> {
    #[inline]
    pub(crate) fn at(&mut self, cpu: u32) -> &mut T {
        let index = (cpu as usize).min(MOST_CPUS);
        if index >= self.0.len() {
            self.0.resize_with(index + 1, T::default);
        }
        &mut self.0[index]
    }

    pub(crate) fn get(&self, cpu: u32) -> Option<&T> {
        self.0.get((cpu as usize).min(MOST_CPUS))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.0)
    }
}
