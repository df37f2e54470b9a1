//! Finds what ran directly within each span or call, from the times that the pairing has given them.

use rustc_hash::FxHashMap;

use super::series::Id;

/// Beginnings that never end would pile up, so past this the older half is given up.
const DEEPEST: usize = 2048;

/// What has happened since one beginning.
#[derive(Debug, Default)]
pub(super) struct Level {
    start: u64,
    pub parts: Vec<(Id, u64)>,
    pub asleep_ns: u64,
}

impl Level {
    fn add(&mut self, id: Id, time_ns: u64) {
        match self.parts.iter_mut().find(|part| part.0 == id) {
            Some(part) => part.1 = part.1.saturating_add(time_ns),
            None => self.parts.push((id, time_ns)),
        }
    }

    fn absorb(&mut self, other: Self) {
        other.parts.into_iter().for_each(|(id, time_ns)| self.add(id, time_ns));
        self.asleep_ns = self.asleep_ns.saturating_add(other.asleep_ns);
    }
}

/// Each thread's levels, outermost first.
#[derive(Debug, Default)]
pub(super) struct Nesting(FxHashMap<i64, Vec<Level>>);

impl Nesting {
    #[inline]
    pub fn begin(&mut self, thread: i64, start: u64) {
        let levels = self.0.entry(thread).or_default();
        if levels.len() == DEEPEST {
            levels.drain(..DEEPEST / 2);
        }
        levels.push(Level { start, ..Level::default() });
    }

    /// Gives what ran within `id`, which in turn becomes a part of what is around it.
    #[inline]
    pub fn end(&mut self, thread: i64, id: Id, start: u64, length_ns: u64) -> Level {
        let mut within = Level::default();
        let Some(levels) = self.0.get_mut(&thread) else { return within };
        while let Some(unended) = levels.pop_if(|level| level.start > start) {
            within.absorb(unended);
        }
        // What is around it may have begun at the same time.
        if let Some(mut own) = levels.pop_if(|level| level.start == start) {
            own.absorb(within);
            within = own;
        }
        if let Some(around) = levels.last_mut() {
            around.add(id, length_ns);
            around.asleep_ns = around.asleep_ns.saturating_add(within.asleep_ns);
        }
        within
    }

    pub fn add_sample(&mut self, thread: i64, function: Id, time_ns: u64) {
        self.innermost(thread).into_iter().for_each(|level| level.add(function, time_ns));
    }

    pub fn add_sleep(&mut self, thread: i64, time_ns: u64) {
        if let Some(level) = self.innermost(thread) {
            level.asleep_ns = level.asleep_ns.saturating_add(time_ns);
        }
    }

    pub fn forget(&mut self, thread: i64) {
        self.0.remove(&thread);
    }

    fn innermost(&mut self, thread: i64) -> Option<&mut Level> {
        self.0.get_mut(&thread)?.last_mut()
    }
}
