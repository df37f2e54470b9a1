//! `tcmd perf list`: the events that this machine offers.

use std::io::Write;

use anyhow::Result;
use trace_print::perf::list::{Selection, write_as_json, write_text};
use tracefs::Tracefs;

use super::Format;
use crate::console;
use crate::exit::{Outcome, UsageError};

/// List the events that can be sampled or counted
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  tcmd perf list sw\n  tcmd perf list 'syscalls:*'")]
pub struct Args {
    /// hw, sw, cache, pmu or tracepoint; a glob; or part of a name
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Text, or a JSON list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let wanted =
        Selection::new(&args.patterns).map_err(|error| UsageError::new(error.to_string()))?;
    let mut events = wanted.known_events();
    if wanted.may_take_tracepoints() {
        match Tracefs::locate().and_then(|tracefs| tracefs.events()) {
            Ok(mut names) => {
                names.sort();
                events.extend(names.iter().filter_map(|name| wanted.tracepoint(name.to_string())));
            }
            Err(error) if events.is_empty() => return Err(error.into()),
            Err(error) => warn!("tracepoints are not listed: {error}"),
        }
    }
    let mut out = console::stdout();
    match args.format {
        Format::Text => write_text(&events, &mut out)?,
        Format::Json => write_as_json(&events, &mut out)?,
    }
    out.flush()?;
    if events.is_empty() {
        note!("this machine has no event that matches {}", args.patterns.join(" "));
    }
    Ok(Outcome::Done)
}
