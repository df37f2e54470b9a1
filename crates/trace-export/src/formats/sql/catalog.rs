//! The tables that a query can name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use trace_format::format::EventFormat;
use trace_format::{RecordSource, Records};
use trace_print::words::counted;

use crate::formats::Dataset;
use crate::formats::model::ModelTable;
use crate::formats::schema::Schema;
use crate::formats::table::Tables;

pub struct Catalog {
    pub dataset: Dataset,
    pub events: Tables,
    pub tables: Vec<Entry>,
    /// The times and CPUs that the flags leave.
    pub whole: Extent,
    notes: Mutex<BTreeSet<String>>,
}

pub struct Entry {
    pub schema: Schema,
    pub content: Content,
}

impl Entry {
    /// The place of the [weight](super::counting::WEIGHT), after `trace` and the key.
    #[inline]
    pub fn weight_column(&self) -> usize {
        self.schema.columns.len() + 2
    }

    /// Whether its first column is a `ts` that no row lacks.
    pub fn is_always_timed(&self) -> bool {
        use ModelTable::{Counters, Slices, ThreadStates, Wakeups};
        matches!(
            self.content,
            Content::Events(_) | Content::Model(ThreadStates | Wakeups | Slices | Counters)
        )
    }
}

pub enum Content {
    /// The events' ids, by file.
    Events(Vec<Vec<u16>>),
    Model(ModelTable),
}

/// The part of the inputs that is read.
#[derive(Clone, PartialEq)]
pub struct Extent {
    pub times: RangeInclusive<u64>,
    pub cpus: Vec<u32>,
}

impl Extent {
    pub fn covers(&self, other: &Self) -> bool {
        self.times.contains(other.times.start())
            && self.times.contains(other.times.end())
            && other.cpus.iter().all(|cpu| self.cpus.contains(cpu))
    }

    /// Its events that have one of their file's `ids`, and its losses.
    pub fn records(&self, dataset: &Dataset, ids: &[Vec<u16>]) -> Records {
        Records::merge(dataset.input.files().iter().zip(ids).map(|(file, ids)| {
            let cpus = self.cpus.iter().copied().filter(|_| !ids.is_empty());
            let selection = dataset.within(file, self.times.clone()).cpus(cpus);
            (file.trace.clone(), selection.event_ids(ids.iter().copied()))
        }))
    }
}

/// For each file, the ids of the formats that pass.
pub fn ids_of(dataset: &Dataset, passes: impl Fn(&EventFormat) -> bool) -> Vec<Vec<u16>> {
    let files = dataset.input.files().iter();
    let formats = files.map(|file| file.trace.metadata().formats().iter());
    formats.map(|all| all.filter(|format| passes(format)).map(EventFormat::id).collect()).collect()
}

impl Catalog {
    pub fn new(dataset: Dataset) -> Self {
        let files = dataset.input.files();
        let data = files.iter().flat_map(|file| file.trace.buffers()).flat_map(|it| &it.cpus);
        let cpus = BTreeSet::from_iter(data.map(|data| data.cpu));
        let cpus = cpus.into_iter().filter(|&cpu| dataset.selects_cpu(cpu)).collect();
        let whole = Extent { times: 0..=u64::MAX, cpus };

        let mut events = Tables::new(&dataset.origins());
        name_namesakes(&dataset, &whole, &mut events);
        let mut found = BTreeMap::new();
        for (index, file) in files.iter().enumerate() {
            let formats = file.trace.metadata().formats();
            let unknown = (0..=u16::MAX).filter(|&id| formats.by_id(id).is_none()).collect();
            let known = formats.iter().map(|format| (Some(format), vec![format.id()]));
            for (format, ids) in known.chain([(None, unknown)]) {
                let table = events.declare(index, format);
                let new = || (Schema::of_events(table), vec![Vec::new(); files.len()]);
                found.entry(table.index).or_insert_with(new).1[index].extend(ids);
            }
        }
        let of_events = found
            .into_values()
            .map(|(schema, ids)| Entry { schema, content: Content::Events(ids) });
        let of_model = ModelTable::ALL
            .map(|table| Entry { schema: table.schema(), content: Content::Model(table) });
        let tables = of_model.into_iter().chain(of_events).collect();
        Self { dataset, events, tables, whole, notes: Mutex::default() }
    }

    /// The name and the content of the model's tables, and of each table of events that has rows.
    pub fn contents(&self) -> Vec<[String; 2]> {
        let mut counts = FxHashMap::default();
        self.dataset.input.read(|record| {
            if let Some(table) = record.event().map(|event| self.events.declared(event)) {
                counts.entry(table.index).or_insert((table, 0)).1 += 1;
            }
        });
        let mut events = Vec::from_iter(counts.into_values().map(|(table, count)| {
            [table.name.clone(), format!("{} of {}", counted(count, "event"), table.system)]
        }));
        events.sort();
        let model = ModelTable::ALL.map(ModelTable::name_and_content);
        model
            .into_iter()
            .map(|(name, content)| [name, content].map(str::to_owned))
            .chain(events)
            .collect()
    }

    /// A count of 0 would else pass for a fact about what was never recorded.
    pub fn note_empty(&self, entry: &Entry) {
        let name = &entry.schema.name;
        let note = match entry.content {
            Content::Model(ModelTable::Losses) => return,
            _ if !self.dataset.input.selection().is_everything() => {
                format!("{name} has no row in the selected times, CPUs and tasks")
            }
            Content::Model(table) => {
                format!("{name} is empty\n  it holds {}", table.name_and_content().1)
            }
            Content::Events(_) => {
                format!("{name} is empty\n  the event may not have been recorded")
            }
        };
        self.note(note);
    }

    pub fn note(&self, note: String) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).insert(note);
    }

    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut *notes).into_iter().collect()
    }
}

/// Of the events that share a name, the first to occur gets it, as in an export.
fn name_namesakes(dataset: &Dataset, whole: &Extent, events: &mut Tables) {
    let mut systems = FxHashMap::<_, BTreeSet<_>>::default();
    for format in
        dataset.input.files().iter().flat_map(|file| file.trace.metadata().formats().iter())
    {
        systems.entry(format.name().to_ascii_lowercase()).or_default().insert(format.system());
    }
    let ids = ids_of(dataset, |format| systems[&format.name().to_ascii_lowercase()].len() > 1);
    let mut records = whole.records(dataset, &ids);
    while let Some(event) = records.next_event() {
        events.of(event);
    }
}
