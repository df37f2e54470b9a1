//! The hist triggers in the kernel, and the tables that they fill.

use tracefs::{Instance, Journal, Session, Tracefs};

use super::side_buffer;
use super::triggers::{TABLE_SIZE, Triggers};
use crate::Result;

/// Nothing stays in it: the triggers' events are dropped once the triggers have run.
const BUFFER_KB: u64 = 16;

/// What the fullest table holds.
#[derive(Default)]
pub struct Usage {
    entries: usize,
    /// The beginnings that found no room.
    pub dropped: usize,
    /// The beginnings since the watch started, or more.
    pub hits: usize,
}

impl Usage {
    pub fn is_nearly_full(&self) -> bool {
        self.entries >= TABLE_SIZE / 2
    }
}

pub struct Tables {
    pub triggers: Triggers,
    tracefs: Tracefs,
    instance: Instance,
    // The triggers go before their buffer.
    journal: Option<Journal>,
    own_buffer: Option<Session>,
}

impl Tables {
    /// The triggers begin in the watched buffer, whose times they share. What they raise reaches all.
    pub fn arm(tracefs: &Tracefs, watched: &Instance, triggers: Triggers) -> tracefs::Result<Self> {
        let (tracefs, instance) = (tracefs.clone(), watched.clone());
        let mut tables = Self { triggers, tracefs, instance, journal: None, own_buffer: None };
        tables.add_triggers().map(|()| tables)
    }

    fn add_triggers(&mut self) -> tracefs::Result<()> {
        let journal = self.journal.insert(Journal::begin(&self.tracefs, None)?);
        let mut hists = self.triggers.hists.iter();
        hists.try_for_each(|hist| journal.add_trigger(&self.instance, &hist.event, &hist.text()))
    }

    pub fn usage(&self) -> Result<Usage> {
        let storing = self.triggers.hists.iter().filter(|hist| hist.stores);
        let mut events = Vec::from_iter(storing.map(|hist| &hist.event));
        events.dedup();
        let mut usage = Usage { hits: self.own_buffer.iter().len(), ..Usage::default() };
        for event in events {
            let text = self.instance.read(&event.file("hist"))?;
            let most = |label| {
                let counts = text.lines().filter_map(|line| line.trim().strip_prefix(label));
                counts.filter_map(|count: &str| count.trim().parse::<usize>().ok()).max()
            };
            usage.entries = usage.entries.max(most("Entries:").ok_or_else(super::tampered)?);
            usage.dropped = usage.dropped.max(most("Dropped:").unwrap_or(0));
            usage.hits = usage.hits.max(most("Hits:").unwrap_or(0));
        }
        Ok(usage)
    }

    /// Starts again with empty tables. The kernel cannot clear one that has variables, and a new
    /// trigger empties its buffer. So from now on the triggers have a buffer of their own.
    pub fn renew(&mut self) -> Result<()> {
        self.journal.take().map_or(Ok(()), Journal::undo)?;
        if self.own_buffer.is_none() {
            let buffer = side_buffer(&self.tracefs, "tables", BUFFER_KB, Vec::new())?;
            let buffer = self.own_buffer.insert(buffer);
            buffer.start()?;
            self.instance = buffer.buffers()[0].instance.clone();
        }
        Ok(self.add_triggers()?)
    }
}
