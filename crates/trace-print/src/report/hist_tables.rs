//! The saved tables of hist triggers.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use trace_analysis::hist_tables::{Entry, HistTable};

use crate::safe::printable;

/// Each table as the kernel printed it, under its event's name.
pub fn write(tables: &[HistTable<'_>], out: &mut impl Write) -> io::Result<()> {
    for table in tables {
        writeln!(out, "\n# event histogram of {}", printable(&title(table)))?;
        for line in table.text.trim_end().lines() {
            writeln!(out, "{}", printable(line.replace('\t', "        ").trim_end()))?;
        }
    }
    Ok(())
}

/// What each table lacks, a sentence each.
pub fn warnings(tables: &[HistTable<'_>]) -> Vec<String> {
    let of_table = |table: &HistTable<'_>| {
        let dropped = table.total("Dropped").filter(|&dropped| dropped > 0).map(|dropped| {
            format!("the table of {} was full, and lacks {dropped} hits\n  give its trigger a larger size=", title(table))
        });
        let cut = table.is_cut().then(|| {
            format!(
                "the table of {} was too large to save, and lacks its first entries",
                title(table)
            )
        });
        dropped.into_iter().chain(cut)
    };
    tables.iter().flat_map(of_table).collect()
}

fn title(table: &HistTable<'_>) -> String {
    match table.buffer {
        "" => table.event.to_owned(),
        buffer => format!("{} in {buffer}", table.event),
    }
}

pub fn to_json(tables: &[HistTable<'_>]) -> impl Serialize {
    let table = |table: &HistTable<'_>| TableJson {
        instance: table.buffer.to_owned(),
        event: table.event.to_owned(),
        trigger: table.trigger().to_owned(),
        hits: table.total("Hits"),
        dropped: table.total("Dropped"),
        is_cut: table.is_cut(),
        entries: table.entries().map(entry_json).collect(),
    };
    TablesJson { tables: tables.iter().map(table).collect() }
}

/// A key stays text, since a hexadecimal one or a task's name may look like a number.
fn entry_json(Entry { keys, values }: Entry) -> EntryJson {
    let value = |(name, text): (String, String)| {
        (name, text.parse().map_or(Value::String(text), Value::Number))
    };
    EntryJson { keys: keys.into_iter().collect(), values: values.into_iter().map(value).collect() }
}

#[derive(Serialize)]
struct TablesJson {
    tables: Vec<TableJson>,
}

#[derive(Serialize)]
struct TableJson {
    instance: String,
    event: String,
    trigger: String,
    hits: Option<u64>,
    dropped: Option<u64>,
    is_cut: bool,
    entries: Vec<EntryJson>,
}

#[derive(Serialize)]
struct EntryJson {
    keys: BTreeMap<String, String>,
    values: BTreeMap<String, Value>,
}
