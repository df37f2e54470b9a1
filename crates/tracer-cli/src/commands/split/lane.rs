//! A stream of records that is dealt out to one part after another, up to a limit each.

use std::io;

use trace_format::{Batch, Record, Records, Selection, Trace};

use super::part::Part;

/// What ends a part.
#[derive(Debug, Clone, Copy)]
pub enum Limit {
    None,
    /// Nanoseconds from the part's start.
    Time(u64),
    Events(u64),
    Pages(u64),
}

/// The times to keep, both inclusive, as a report shows them.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub start: Option<u64>,
    pub end: Option<u64>,
}

pub struct Lane {
    records: Records,
    batch: Option<Batch>,
    next: usize,
    window: Window,
    limit: Limit,
    /// Where a time limit counts from; after the first part, from each part's first record.
    origin: Option<u64>,
}

impl Lane {
    /// Pages are written with the kernel's own times, since each part keeps the time options.
    pub fn new(trace: &Trace, selection: Selection, window: Window, limit: Limit) -> Self {
        let metadata = trace.metadata();
        let is_unchanged =
            |cpu| [0, 1 << 50].map(|raw| metadata.corrected_time(cpu, raw)) == [0, 1 << 50];
        let mut selection = selection.raw_timestamps();
        if (0..metadata.cpu_count()).all(is_unchanged) {
            selection =
                selection.since(window.start.unwrap_or(0)).until(window.end.unwrap_or(u64::MAX));
        }
        let mut records = trace.select(selection);
        Self { batch: records.next_batch(), records, next: 0, window, limit, origin: window.start }
    }

    pub fn has_more(&self) -> bool {
        self.batch.is_some()
    }

    /// Moves records into `part` until the limit is reached.
    pub fn fill(&mut self, part: &mut Part) -> io::Result<()> {
        let (mut origin, mut events, mut pages) = (self.origin.take(), 0, 0);
        while let Some(batch) = &self.batch {
            let Some(record) = batch.get(self.next) else {
                (self.batch, self.next) = (self.records.next_batch(), 0);
                continue;
            };
            let stream = record.stream();
            let time = stream.metadata.corrected_time(stream.cpu, record.timestamp());
            if (self.window.start.unwrap_or(0)..=self.window.end.unwrap_or(u64::MAX))
                .contains(&time)
            {
                let is_full = match self.limit {
                    Limit::None => false,
                    Limit::Time(span) => time > origin.get_or_insert(time).saturating_add(span),
                    Limit::Events(most) => events == most,
                    Limit::Pages(most) => {
                        pages += u64::from(part.starts_a_page(record));
                        pages > most
                    }
                };
                if is_full {
                    break;
                }
                events += u64::from(matches!(record, Record::Event(_)));
                part.add(record)?;
            }
            self.next += 1;
        }
        Ok(())
    }
}
