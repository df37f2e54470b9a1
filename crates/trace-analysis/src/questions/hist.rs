//! The most common events and functions, with their callers.

use rustc_hash::FxHashMap;
use trace_format::Event;
use trace_format::format::SymbolTable;

use crate::callers::{CallerCounts, named_user_stack, user_frame_name};
use crate::tree::Tree;
use crate::type_table::TypeTable;
use crate::{Observation, Observer, Pass, What};

/// The keys of named user functions follow those of all events.
const FIRST_USER_KEY: usize = 1 << 16;

pub struct CallerCounter<'a> {
    counts: CallerCounts<'a>,
    /// Each file numbers its events differently, so an event's key is the place of its name in `names`.
    keys: TypeTable<u16>,
    names: Vec<String>,
    symbols: &'a SymbolTable,
    user_keys: FxHashMap<String, usize>,
}

impl<'a> CallerCounter<'a> {
    pub fn new(symbols: &'a SymbolTable, by_thread: bool) -> Self {
        let (keys, names, user_keys) = Default::default();
        Self { counts: CallerCounts::new(symbols, by_thread), keys, names, symbols, user_keys }
    }

    /// The counts, and the names of the events and user functions by their keys.
    pub fn finish(mut self) -> (Tree, Vec<String>) {
        for (name, key) in self.user_keys {
            *crate::type_table::grown_to(&mut self.names, key) = name;
        }
        (self.counts.finish(), self.names)
    }

    fn user_key(&mut self, event: Event<'_>, frame: u64) -> u64 {
        let Some(name) = user_frame_name(event.metadata(), frame) else {
            return self.symbols.lookup(frame).map_or(frame, |symbol| symbol.address);
        };
        let (known, next) = (self.user_keys.get(name), FIRST_USER_KEY + self.user_keys.len());
        known.copied().unwrap_or_else(|| *self.user_keys.entry(name.to_owned()).or_insert(next))
            as u64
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
        if let Some((event, mut frames)) = other.zip(other.and_then(named_user_stack)) {
            frames.iter_mut().for_each(|frame| *frame = self.user_key(event, *frame));
            return self.counts.observe_user_stack(seen.cpu, &frames);
        }
        let key =
            pass.event.map_or(0, |event| *self.keys.get(event, || key_for(event, &mut self.names)));
        self.counts.observe(seen, key);
    }
}
