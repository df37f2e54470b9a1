//! Reads a table of events straight from the trace.

use std::cmp::Ordering;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_format::{Batch, Event, Record, Records};

use super::catalog::{Catalog, Extent};
use super::task_names::{NameIndex, TaskNames};
use crate::formats::schema::{LEADING, instance_cell};
use crate::formats::table::Cell;

/// The places of the [`LEADING`] columns.
pub const TS: usize = 0;
pub const CPU: usize = 1;
pub const PID: usize = 2;
pub const COMM: usize = 3;

/// Stands on one record, which can be looked at again and again.
pub struct RecordCursor {
    records: Records,
    batch: Option<Batch>,
    place: usize,
}

impl RecordCursor {
    pub fn new(mut records: Records) -> Self {
        Self { batch: records.next_batch(), records, place: 0 }
    }

    #[inline]
    pub fn record(&self) -> Option<Record<'_>> {
        self.batch.as_ref()?.get(self.place)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.place += 1;
        if self.batch.as_ref().is_some_and(|batch| self.place == batch.len()) {
            (self.batch, self.place) = (self.records.next_batch(), 0);
        }
    }
}

pub struct Scan<'a> {
    catalog: &'a Catalog,
    cursor: RecordCursor,
    /// `None` if `comm` is not asked for.
    names: Option<TaskNames<'a>>,
    name: NameIndex,
    /// The event's time and stream, and how many events before it had the same.
    moment: Option<(u64, usize)>,
    repeats: u32,
}

impl<'a> Scan<'a> {
    /// Stands on the first event.
    pub fn new(catalog: &'a Catalog, ids: &[Vec<u16>], extent: &Extent, with_names: bool) -> Self {
        let cursor = RecordCursor::new(extent.records(&catalog.dataset, ids));
        let names = with_names.then(|| TaskNames::new(catalog));
        let mut scan =
            Self { catalog, cursor, names, name: NameIndex::default(), moment: None, repeats: 0 };
        scan.settle();
        scan
    }

    /// `None` at the end.
    #[inline]
    pub fn event(&self) -> Option<Event<'_>> {
        self.cursor.record()?.event()
    }

    #[inline]
    pub fn advance(&mut self) {
        self.cursor.advance();
        self.settle();
    }

    /// Stays on a selected event, or moves to the next one.
    #[inline]
    fn settle(&mut self) {
        let dataset = &self.catalog.dataset;
        while let Some(record) = self.cursor.record() {
            dataset.note(&record);
            if let Some(event) = record.event().filter(|event| dataset.selects_thread(event.pid()))
            {
                let moment = Some((event.timestamp(), event.stream().index));
                self.repeats = if moment == self.moment { self.repeats + 1 } else { 0 };
                self.moment = moment;
                self.name = self.names.as_mut().map(|names| names.find(event)).unwrap_or_default();
                return;
            }
            self.cursor.advance();
        }
    }

    /// The columns are those of the table's schema, then `trace`, then the key.
    pub fn cell(&self, column: usize) -> Cell<'_> {
        let Some(event) = self.event() else { return Cell::Null };
        let stream = event.stream();
        let field = match column {
            TS => return event.timestamp().into(),
            CPU => return stream.cpu.into(),
            PID => return event.pid().into(),
            COMM => return self.names.as_ref().map(|names| names.name(self.name)).into(),
            _ => column - LEADING.len(),
        };
        let fields = &self.catalog.events.declared(event).columns;
        match field.checked_sub(fields.len()) {
            None => fields[field].cell(event),
            Some(0) => instance_cell(&stream.instance),
            Some(1) => self.catalog.dataset.names[stream.file].as_str().into(),
            Some(_) => {
                let (ts, repeats) = (event.timestamp(), self.repeats);
                format!("{ts} {} {} {} {repeats}", stream.file, stream.buffer, stream.cpu).into()
            }
        }
    }
}

/// The rows of a scan of which only `cpu`, `pid` and `comm` are used, in the order of those. They
/// are counted, where SQLite would sort them all on disk. Each then comes once with its weight, or
/// is repeated.
pub struct Tally {
    /// Each distinct row, with the number of times that it comes.
    rows: Vec<([Cell<'static>; LEADING.len()], u64)>,
    is_weighted: bool,
    place: usize,
    repeats: u64,
}

impl Tally {
    /// `order` has each column's place, and whether it descends.
    pub fn new(mut scan: Scan<'_>, order: &[(usize, bool)], is_weighted: bool) -> Self {
        // A column that is not grouped by takes its value from the first event, as in an export.
        let mut counts = IndexMap::<_, u64, FxBuildHasher>::default();
        while let Some(event) = scan.event().filter(|_| !scan.catalog.dataset.is_interrupted()) {
            *counts.entry((event.cpu(), event.pid(), scan.name)).or_default() += 1;
            scan.advance();
        }
        let mut rows = Vec::from_iter(counts.into_iter().map(|((cpu, pid, name), count)| {
            let name = scan.names.as_ref().map(|names| names.name(name).to_owned());
            ([Cell::Null, cpu.into(), pid.into(), name.into()], count)
        }));
        rows.sort_by(|(one, _), (other, _)| {
            order.iter().fold(Ordering::Equal, |ordering, &(column, descends)| {
                let [one, other] =
                    [one, other].map(|row| (row[column].as_integer(), row[column].as_text()));
                ordering.then(if descends { other.cmp(&one) } else { one.cmp(&other) })
            })
        });
        Self { rows, is_weighted, place: 0, repeats: 0 }
    }

    pub fn rewind(&mut self) {
        (self.place, self.repeats) = (0, 0);
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.place == self.rows.len()
    }

    #[inline]
    pub fn advance(&mut self) {
        self.repeats += self.weight();
        if self.repeats == self.rows[self.place].1 {
            (self.place, self.repeats) = (self.place + 1, 0);
        }
    }

    /// How many rows the present one stands for.
    #[inline]
    pub fn weight(&self) -> u64 {
        if self.is_weighted { self.rows[self.place].1 } else { 1 }
    }

    /// `None` for the key.
    #[inline]
    pub fn cell(&self, column: usize) -> Option<&Cell<'static>> {
        self.rows[self.place].0.get(column)
    }
}
