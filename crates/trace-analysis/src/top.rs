//! The longest few of many.

use std::cmp::Reverse;

/// Keeps the `limit` longest items; of equal ones, the earliest.
#[derive(Debug, Clone)]
pub(crate) struct Top<T> {
    limit: usize,
    items: Vec<(u64, T)>,
    /// No item of this length or less can be among the longest any more.
    floor: Option<u64>,
}

impl<T> Top<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, items: Vec::new(), floor: None }
    }

    #[inline]
    pub(crate) fn admits(&self, length: u64) -> bool {
        self.limit > 0 && self.floor.is_none_or(|floor| length > floor)
    }

    /// Builds the item only if it may be among the longest.
    #[inline]
    pub(crate) fn offer(&mut self, length: u64, item: impl FnOnce() -> T) {
        if self.admits(length) {
            self.items.push((length, item()));
            if self.items.len() >= self.limit.saturating_mul(2) {
                self.trim();
            }
        }
    }

    /// Takes the items so far, and from now on admits only those longer than `floor`.
    #[inline]
    pub(crate) fn take_over(&mut self, floor: u64) -> Vec<T> {
        self.floor = Some(floor);
        self.items.drain(..).map(|(_, item)| item).collect()
    }

    fn trim(&mut self) {
        self.items.sort_by_key(|(length, _)| Reverse(*length));
        self.items.truncate(self.limit);
        self.floor = self.items.last().map(|(length, _)| *length);
    }

    pub(crate) fn into_longest_first(mut self) -> Vec<T> {
        self.trim();
        self.items.into_iter().map(|(_, item)| item).collect()
    }
}
