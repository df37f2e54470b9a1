//! `tcmd perf list`: the events that this machine offers.

use std::io::Write;

use anyhow::Result;
use serde_json::json;
use trace_perf::EventClass;
use tracefs::Tracefs;

use super::Format;
use crate::console;
use crate::exit::{Outcome, UsageError};

/// The words that choose a kind of event, of which the first is its name in JSON, and its label.
struct Kind(&'static [&'static str], &'static str);

const HARDWARE: Kind = Kind(&["hardware", "hw"], "Hardware event");
const SOFTWARE: Kind = Kind(&["software", "sw"], "Software event");
const CACHE: Kind = Kind(&["cache", "hwcache"], "Hardware cache event");
const PMU: Kind = Kind(&["pmu"], "Kernel PMU event");
const TRACEPOINT: Kind = Kind(&["tracepoint"], "Tracepoint event");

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

struct Choice<'a> {
    kinds: Vec<&'a str>,
    globs: Vec<glob::Pattern>,
}

impl<'a> Choice<'a> {
    fn new(patterns: &'a [String]) -> Result<Self> {
        let is_kind = |word: &&str| {
            [HARDWARE, SOFTWARE, CACHE, PMU, TRACEPOINT].iter().any(|kind| kind.0.contains(word))
        };
        let (kinds, names): (Vec<_>, Vec<_>) =
            patterns.iter().map(String::as_str).partition(is_kind);
        let glob = |name: &str| {
            let whole =
                if name.contains(['*', '?', '[']) { name.to_owned() } else { format!("*{name}*") };
            glob::Pattern::new(&whole)
                .map_err(|error| UsageError::new(format!("bad pattern '{name}': {}", error.msg)))
        };
        Ok(Self { kinds, globs: names.into_iter().map(glob).collect::<Result<_, _>>()? })
    }

    fn takes_all_of(&self, kind: &Kind) -> bool {
        (self.kinds.is_empty() && self.globs.is_empty())
            || self.kinds.iter().any(|word| kind.0.contains(word))
    }

    fn takes(&self, kind: &Kind, names: &[String]) -> bool {
        self.takes_all_of(kind)
            || self.globs.iter().any(|glob| names.iter().any(|name| glob.matches(name)))
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let events = find(&Choice::new(&args.patterns)?)?;
    let mut out = console::stdout();
    if args.format == Format::Json {
        let objects = events.iter().map(
            |(kind, names)| json!({ "name": names[0], "aliases": names[1..], "kind": kind.0[0] }),
        );
        writeln!(out, "{}", json!({"events": Vec::from_iter(objects)}))?;
    } else {
        events.iter().try_for_each(|(kind, names)| {
            writeln!(out, "  {:50} [{}]", names.join(" OR "), kind.1)
        })?;
    }
    out.flush()?;
    if events.is_empty() {
        note!("this machine has no event that matches {}", args.patterns.join(" "));
    }
    Ok(Outcome::Done)
}

fn find(choice: &Choice<'_>) -> Result<Vec<(Kind, Vec<String>)>> {
    let mut found = Vec::new();
    for event in trace_perf::known_events() {
        let kind = match event.class {
            EventClass::Hardware => HARDWARE,
            EventClass::Software => SOFTWARE,
            EventClass::Cache => CACHE,
            _ => PMU,
        };
        if choice.takes(&kind, &event.names) && event.is_available() {
            found.push((kind, event.names));
        }
    }
    if choice.takes_all_of(&TRACEPOINT) || !choice.globs.is_empty() {
        match Tracefs::locate().and_then(|tracefs| tracefs.events()) {
            Ok(mut events) => {
                events.sort();
                let names = events.iter().map(|event| vec![event.to_string()]);
                found.extend(
                    names
                        .filter(|names| choice.takes(&TRACEPOINT, names))
                        .map(|names| (TRACEPOINT, names)),
                );
            }
            Err(error) if found.is_empty() => return Err(error.into()),
            Err(error) => warn!("tracepoints are not listed: {error}"),
        }
    }
    Ok(found)
}
