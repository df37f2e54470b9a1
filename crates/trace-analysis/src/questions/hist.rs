//! The most common events and functions, with their callers.

use trace_format::Event;
use trace_format::format::SymbolTable;

use crate::callers::{CallerCounts, named_user_stack};
use crate::tree::Tree;
use crate::type_table::TypeTable;
use crate::{Observation, Observer, Pass, What};

pub struct CallerCounter<'a> {
    counts: CallerCounts<'a>,
    /// Each file numbers its events differently, so an event's key is the place of its name in `names`.
    keys: TypeTable<u16>,
    names: Vec<String>,
}

impl<'a> CallerCounter<'a> {
    pub fn new(symbols: &'a SymbolTable, by_thread: bool) -> Self {
        let (keys, names) = Default::default();
        Self { counts: CallerCounts::new(symbols, by_thread), keys, names }
    }

    /// The counts, and the names of the events by their keys.
    pub fn finish(self) -> (Tree, Vec<String>) {
        (self.counts.finish(), self.names)
    }
}

/// The event's own id, unless another file's event has taken that.
fn key_for(event: Event<'_>, names: &mut Vec<String>) -> u16 {
    let name = event
        .format()
        .map_or_else(|| format!("{:#x}", event.id()), |format| format.name().to_owned());
    let (id, known) = (usize::from(event.id()), names.iter().position(|known| *known == name));
    let is_free = |key: &usize| names.get(*key).is_none_or(String::is_empty);
    let key =
        known.or_else(|| (id..=usize::from(u16::MAX)).chain(0..id).find(is_free)).unwrap_or(id);
    *crate::type_table::grown_to(names, key) = name;
    key as u16
}

impl Observer for CallerCounter<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        if pass.event.is_some() && !(pass.subject.has(seen.pid) && pass.subject.has_cpu(seen.cpu)) {
            return;
        }
        let other = pass.event.filter(|_| matches!(seen.what, What::Other));
        if let Some(frames) = other.and_then(named_user_stack) {
            return self.counts.observe_user_stack(seen.cpu, &frames);
        }
        let key =
            pass.event.map_or(0, |event| *self.keys.get(event, || key_for(event, &mut self.names)));
        self.counts.observe(seen, key);
    }
}
