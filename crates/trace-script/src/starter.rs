//! Writes a script to start from, with a handler for each event of a recording.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use trace_format::format::EventFormat;
use trace_input::Input;
use trace_perf::Metadata;
use trace_print::perf::Payloads;

use crate::event_types::handler_of;
use crate::trace::{is_sample, is_stack};

const FRAME: &str = include_str!("../python/starter.py");
/// The line of the frame that the tracepoints' handlers replace.
const HANDLERS: &str = "# HANDLERS\n\n\n";

const COMMON_ARGUMENTS: [&str; 8] = [
    "event_name",
    "context",
    "common_cpu",
    "common_secs",
    "common_nsecs",
    "common_pid",
    "common_comm",
    "common_callchain",
];

/// Python's keywords, and the other names that a handler uses.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif \
    else except finally for from global if import in is lambda nonlocal not or pass raise return \
    try while with yield __debug__ flag_str symbol_str show_event perf_sample_dict";

pub struct Starter {
    pub text: String,
    /// The tracepoints that have a handler of their own.
    pub handlers: usize,
}

pub fn starter_for_profile(metadata: &Metadata) -> Starter {
    starter(Payloads::new(metadata, None).formats().iter())
}

/// A trace.dat holds the formats of many events that it lacks, so this reads it through.
pub fn starter_for_trace(input: &Input) -> Starter {
    let mut met = BTreeMap::new();
    let Ok(()) = input.try_for_each(|record| {
        if let Some(event) = record.event() {
            met.entry((event.stream().file, event.id())).or_insert_with(|| event.format().cloned());
        }
        Ok::<(), std::convert::Infallible>(())
    });
    starter(met.values().flatten().filter(|format| !is_sample(format) && !is_stack(format)))
}

fn starter<'a>(formats: impl Iterator<Item = &'a EventFormat>) -> Starter {
    let by_handler = BTreeMap::from_iter(formats.map(|it| (identifier(&handler_of(it)), it)));
    let mut handlers = String::new();
    for (name, format) in &by_handler {
        let _ = write_handler(name, format, &mut handlers);
    }
    Starter { text: FRAME.replace(HANDLERS, &handlers), handlers: by_handler.len() }
}

fn write_handler(handler: &str, format: &EventFormat, out: &mut String) -> fmt::Result {
    let mut arguments = Vec::from(COMMON_ARGUMENTS.map(str::to_owned));
    for field in format.fields() {
        let mut name = identifier(field.name());
        while arguments.contains(&name) || TAKEN.split(' ').any(|taken| taken == name) {
            name.push('_');
        }
        arguments.push(name);
    }
    writeln!(out, "def {handler}(")?;
    writeln!(out, "    {},", COMMON_ARGUMENTS[..5].join(", "))?;
    writeln!(out, "    {},", COMMON_ARGUMENTS[5..].join(", "))?;
    let own = &arguments[COMMON_ARGUMENTS.len()..];
    own.chunks(5).try_for_each(|names| writeln!(out, "    {},", names.join(", ")))?;
    writeln!(out, "    perf_sample_dict,\n):")?;
    writeln!(out, "    show_event(perf_sample_dict, {{")?;
    let tables = format.value_names();
    for (field, argument) in format.fields().iter().zip(own) {
        let name = identifier(field.name());
        let table = tables.iter().find(|table| table.field == name);
        let value = match table.map(|table| table.delimiter.is_some()) {
            Some(true) => format!("flag_str(event_name, \"{name}\", {argument}) or {argument}"),
            Some(false) => format!("symbol_str(event_name, \"{name}\", {argument}) or {argument}"),
            None => argument.clone(),
        };
        writeln!(out, "        \"{name}\": {value},")?;
    }
    writeln!(out, "    }})\n\n")
}

/// A name from a trace must not become code.
fn identifier(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    prefix.to_owned() + &name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
