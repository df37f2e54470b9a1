//! Something worked out once for each event type.

use trace_format::Event;

/// A value for each event type of each input file, made when the type is first met.
pub struct TypeTable<T>(Vec<Vec<Option<Box<T>>>>);

impl<T> Default for TypeTable<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> TypeTable<T> {
    /// The value for the type of `event`.
    #[inline(always)]
    pub fn get(&mut self, event: Event<'_>, make: impl FnOnce() -> T) -> &mut T {
        let types = grown_to(&mut self.0, event.stream().file);
        grown_to(types, usize::from(event.id())).get_or_insert_with(|| boxed(make))
    }

    /// The values made so far.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten().flatten().map(|value| *value)
    }
}

#[cold]
#[inline(never)]
fn boxed<T>(make: impl FnOnce() -> T) -> Box<T> {
    Box::new(make())
}

/// The item at `index`, after growing `items` to hold it.
#[inline(always)]
pub fn grown_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        grow(items, index + 1);
    }
    &mut items[index]
}

#[cold]
#[inline(never)]
fn grow<T: Default>(items: &mut Vec<T>, length: usize) {
    items.resize_with(length, T::default);
}
