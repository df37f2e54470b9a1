//! All event formats of one trace.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use super::{EventFormat, ProbeNote};

const NO_FORMAT: u32 = u32::MAX;

/// The event formats of one trace, found by id or by name.
#[derive(Debug, Clone, Default)]
pub struct EventFormats {
    formats: Vec<EventFormat>,
    /// For each id, its place in `formats`.
    places: Vec<u32>,
    tick_rate: Arc<OnceLock<NonZeroU64>>,
}

impl EventFormats {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a format, in place of any that has its id.
    pub fn insert(&mut self, mut format: EventFormat) {
        if let Some(rate) = tick_rate_in(&format) {
            self.tick_rate.get_or_init(|| rate);
        }
        format.tick_rate = Some(Arc::clone(&self.tick_rate));
        let id = usize::from(format.id());
        if self.places.len() <= id {
            self.places.resize(id + 1, NO_FORMAT);
        }
        match self.formats.get_mut(self.places[id] as usize) {
            Some(old) => *old = format,
            None => {
                self.places[id] = self.formats.len() as u32;
                self.formats.push(format);
            }
        }
    }

    /// The format with this id, in constant time.
    #[inline]
    pub fn by_id(&self, id: u16) -> Option<&EventFormat> {
        self.formats.get(*self.places.get(usize::from(id))? as usize)
    }

    /// The format that a record's `common_type` names.
    #[inline]
    pub fn of_record(&self, data: &[u8]) -> Option<&EventFormat> {
        self.by_id(self.formats.first()?.abi().u16_at(data, 0)?)
    }

    /// The format of `system:name`.
    pub fn find(&self, system: &str, name: &str) -> Option<&EventFormat> {
        self.iter().find(|format| format.name() == name && format.system() == system)
    }

    /// The formats called `name`, in any system.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a EventFormat> {
        self.iter().filter(move |format| format.name() == name)
    }

    /// Every format, in the order of insertion.
    pub fn iter(&self) -> impl Iterator<Item = &EventFormat> {
        self.formats.iter()
    }

    /// The number of formats.
    pub fn len(&self) -> usize {
        self.formats.len()
    }

    /// Whether there are no formats.
    pub fn is_empty(&self) -> bool {
        self.formats.is_empty()
    }

    /// Gives each note to the event that it names, if the table has it.
    pub(crate) fn apply_probe_notes(&mut self, notes: &[ProbeNote]) {
        for note in notes {
            let named = |format: &&mut EventFormat| {
                format.name() == note.event && format.system() == note.system
            };
            if let Some(format) = self.formats.iter_mut().find(named) {
                format.set_probe_note(note.clone());
            }
        }
    }
}

/// No file states `HZ`, but this event's print format divides by it.
fn tick_rate_in(format: &EventFormat) -> Option<NonZeroU64> {
    if format.name() != "writeback_single_inode" {
        return None;
    }
    let (_, rest) = format.print_format().split_once("(jiffies - REC->dirtied_when) / ")?;
    rest.split(',').next()?.trim().parse().ok()
}
