//! Something worked out once for each event type.

use trace_format::Event;

/// A value for each event type of each input file, made when the type is first met.
pub struct TypeTable<T> {
    /// Most inputs are one file, whose types are thus one step nearer.
    of_first_file: Vec<Option<Box<T>>>,
    of_others: Vec<Vec<Option<Box<T>>>>,
}

impl<T> Default for TypeTable<T> {
    fn default() -> Self {
        Self { of_first_file: Vec::new(), of_others: Vec::new() }
    }
}

impl<T> TypeTable<T> {
    /// The value for the type of `event`.
    #[inline(always)]
    pub fn get(&mut self, event: Event<'_>, make: impl FnOnce() -> T) -> &mut T {
        let types = match event.stream().file {
            0 => &mut self.of_first_file,
            file => grown_to(&mut self.of_others, file - 1),
        };
        match grown_to(types, usize::from(event.id())) {
            Some(value) => value,
            // Handed on, `make` would be written to memory for every event.
            absent => fill(absent, make()),
        }
    }

    /// The values made so far.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let all = self.of_first_file.into_iter().chain(self.of_others.into_iter().flatten());
        all.flatten().map(|value| *value)
    }
}

#[cold]
#[inline(never)]
fn fill<T>(slot: &mut Option<Box<T>>, value: T) -> &mut T {
    slot.insert(Box::new(value))
}

/// The item at `index`, after growing `items` to hold it.
#[inline(always)]
pub fn grown_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index < items.len() { &mut items[index] } else { grow_to(items, index) }
}

#[cold]
#[inline(never)]
fn grow_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    items.resize_with(index + 1, T::default);
    &mut items[index]
}
