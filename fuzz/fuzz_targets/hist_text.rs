//! Any text as a statement of `sqlhist`, as a hook of a profile, and as a hist trigger's table.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_analysis::hist_tables::HistTable;
use trace_analysis::profile::Hook;
use trace_record::sqlhist::Statement;

fuzz_target!(|text: &str| {
    let _ = (Statement::parse(text), text.parse::<Hook>());
    for table in HistTable::in_note("hist /a:b", text).into_iter().flatten() {
        let _ = (table.trigger(), table.total("Hits"), table.entries().count());
    }
});
