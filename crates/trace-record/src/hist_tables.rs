//! Saves the tables of hist triggers, which the kernel forgets when a trigger goes.

use std::collections::BTreeSet;

use trace_analysis::hist_tables::{CUT_MARK, note_name};
use trace_format::Extras;
use trace_format::write::Addition;
use tracefs::{EventName, Instance, Tracefs};

use crate::destination::Store;
use crate::error::Context;
use crate::ring_buffers::RingBuffers;
use crate::{Request, Result};

/// The text of all tables together. tcmd's own section has room for 16 MiB, which other notes share.
const MOST_BYTES: usize = 4 << 20;

/// Events whose tables belong in a file, each with its buffer and that buffer's name there.
pub struct HistTables<'a>(Vec<(&'a str, &'a Instance, EventName)>);

impl<'a> HistTables<'a> {
    /// Those that `request` has set. A trigger counts from the moment it is set, so this also empties
    /// the new tables of what tcmd's own preparations did.
    pub fn start(tracefs: &Tracefs, request: &Request, rings: &'a RingBuffers) -> Result<Self> {
        let mut tables = Vec::new();
        for (name, asked) in request.buffers() {
            let found = buffers(rings).find(|(own, _)| *own == name);
            let Some((name, instance)) = found.or(rings.latency.as_ref().map(|it| ("", it))) else {
                continue;
            };
            let mut events = BTreeSet::new();
            for event in &asked.events {
                for trigger in event.triggers.iter().filter(|it| it.starts_with("hist:")) {
                    let clearing = clearing(trigger).filter(|_| !request.plan.keep_contents);
                    for event in tracefs.find_events(&event.pattern)? {
                        clearing
                            .iter()
                            .try_for_each(|it| instance.append(&event.file("trigger"), it))?;
                        events.insert(event);
                    }
                }
            }
            tables.extend(events.into_iter().map(|event| (name, instance, event)));
        }
        Ok(Self(tables))
    }

    /// All that the buffers have.
    pub fn present(rings: &'a RingBuffers) -> Result<Self> {
        let mut tables = Vec::new();
        for (name, instance) in buffers(rings) {
            let armed =
                instance.enabled_events()?.into_iter().chain([EventName::new("ftrace", "print")]);
            let armed = armed.filter(|event| instance.has(&event.file("hist")));
            tables.extend(armed.map(|event| (name, instance, event)));
        }
        Ok(Self(tables))
    }

    pub fn save(&self, store: &dyn Store) -> Result<()> {
        let mut texts = Vec::new();
        for (buffer, instance, event) in &self.0 {
            let text = instance.read_bytes(&event.file("hist"))?;
            if !text.is_empty() {
                let text = String::from_utf8_lossy(&text).into_owned();
                texts.push((note_name(buffer, &event.to_string()), text));
            }
        }
        if texts.is_empty() {
            return Ok(());
        }
        texts.sort_by_key(|(_, text)| text.len());
        let (mut extras, mut room, count) = (Extras::default(), MOST_BYTES, texts.len());
        for (index, (name, text)) in texts.into_iter().enumerate() {
            let text = shortened(text, room / (count - index));
            room = room.saturating_sub(text.len());
            extras.notes.insert(name, text);
        }
        store.add(&Addition::Extras(extras)).context("cannot store the hist triggers' tables")
    }
}

fn buffers(rings: &RingBuffers) -> impl Iterator<Item = (&str, &Instance)> {
    let binary = rings.binary.iter().map(|ring| (ring.name.as_str(), &ring.instance));
    let has_top = rings.binary.iter().any(|ring| ring.name.is_empty());
    let latency = rings.latency.iter();
    binary.chain(latency.map(move |it| (it.name().filter(|_| has_top).unwrap_or_default(), it)))
}

/// What empties the table of `trigger`. The kernel would take its variables for new ones.
fn clearing(trigger: &str) -> Option<String> {
    const PLAIN: [&str; 9] =
        ["key", "keys", "val", "vals", "values", "sort", "size", "clock", "nohitcount"];
    let (command, filter) = trigger.split_at(trigger.find(" if ").unwrap_or(trigger.len()));
    let mut names = command.split(':').skip(1).filter_map(|part| part.split('=').next());
    names.all(|name| PLAIN.contains(&name)).then(|| format!("{}:clear{filter}", command.trim_end()))
}

/// Leaves out the first entries of each table, which by default are those with the fewest hits.
fn shortened(text: String, room: usize) -> String {
    const TABLE: &str = "# event histogram\n";
    const ENTRY: &str = "\n{ ";
    if text.len() <= room {
        return text;
    }
    let share = room / text.matches(TABLE).count().max(1);
    let shorten = |table: &str| {
        let first = table.find(ENTRY).filter(|_| table.len() > share)?;
        let mut entries = table.match_indices(ENTRY).map(|(start, _)| start);
        let kept = entries.find(|start| table.len() - start <= share).or(table.rfind(ENTRY))?;
        Some(format!("{TABLE}{}\n{CUT_MARK}{}", &table[..first], &table[kept..]))
    };
    let tables = text.split(TABLE).skip(1);
    tables.map(|table| shorten(table).unwrap_or_else(|| format!("{TABLE}{table}"))).collect()
}

#[cfg(test)]
mod tests {
    use trace_analysis::hist_tables::HistTable;

    use super::*;

    #[test]
    fn a_table_that_is_too_large_keeps_its_last_entries_and_says_so() {
        let entries = String::from_iter((1..=100).map(|n| format!("{{ n: {n} }} hitcount: {n}\n")));
        let text = format!("# event histogram\n#\n\n{entries}\nTotals:\n    Hits: 5050\n");
        let text = shortened(text, 100);
        let table = HistTable::in_note("hist /a:b", &text).unwrap().next().unwrap();
        let keys = Vec::from_iter(table.entries().map(|entry| entry.keys[0].1.clone()));
        assert_eq!(keys, ["98", "99", "100"]);
        assert!(table.is_cut() && table.total("Hits") == Some(5050));
    }
}
