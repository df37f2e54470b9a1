//! The tables of hist triggers that a recording saved.

use std::io::Write;

use anyhow::{Result, ensure};
use trace_analysis::hist_tables::HistTable;
use trace_input::Input;
use trace_print::line::Format;
use trace_print::report::hist_tables as print;

use crate::console;
use crate::exit::UsageError;

fn tables_of(input: &Input) -> Vec<HistTable<'_>> {
    input.files().iter().flat_map(|file| HistTable::all_of(file.trace.metadata())).collect()
}

/// `report --hist`.
pub fn show_alone(input: &Input, format: Format) -> Result<()> {
    let tables = tables_of(input);
    ensure!(
        !tables.is_empty(),
        "the trace has no table of a hist trigger\n  record one with -e EVENT -R hist:keys=FIELD"
    );
    if !input.selection().is_everything() {
        warn!("the kernel made these tables of the whole recording, so no selection applies");
    }
    show(&tables, format)
}

/// A table is no event, so it follows only the text of all events.
pub fn show_after_events(input: &Input, format: Format) -> Result<()> {
    match tables_of(input).as_slice() {
        [] => {}
        tables if format == Format::Text && input.selection().is_everything() => {
            show(tables, format)?
        }
        _ => note!("the trace also has tables of hist triggers; --hist prints them"),
    }
    Ok(())
}

fn show(tables: &[HistTable<'_>], format: Format) -> Result<()> {
    let mut out = console::stdout();
    match format {
        Format::Text => print::write(tables, &mut out)?,
        Format::Json => trace_print::json::write(&print::to_json(tables), &mut out)?,
        Format::Csv => return Err(UsageError::new("--hist prints text or JSON, not CSV").into()),
    }
    out.flush()?;
    console::warn_of(print::warnings(tables));
    Ok(())
}
