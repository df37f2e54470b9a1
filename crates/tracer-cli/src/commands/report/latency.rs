//! A latency trace: the view of its section, then the events that were recorded around it.

use std::io::{self, BufRead, Write};

use anyhow::{Context, Result, bail};
use trace_format::latency::LatencyError;
use trace_input::Input;
use trace_print::answers::places::Places;
use trace_print::json;
use trace_print::latency_view::{self, CHAIN_LINES, Section};
use trace_print::line::{Format, Options};
use trace_print::report::excerpt;

use super::Args;
use crate::exit::{Outcome, UsageError};
use crate::{console, input};

pub fn show(args: &Args, input: &Input, options: Options) -> Result<Outcome> {
    let file = &input.files()[0];
    if options.format == Format::Csv {
        return Err(UsageError::new("a latency trace prints as text or JSON, not CSV").into());
    }
    if !file.has_events() && !input.selection().is_everything() {
        warn!("the selection flags apply to events, and this trace has only a latency section");
    }
    let mut text = file.trace.latency_text().context("the latency text cannot be read")?;
    let is_json = options.format == Format::Json;
    let mut out = console::stdout();
    let outcome = if options.raw && !is_json {
        io::copy(&mut text, &mut out).map(|_| Outcome::Done)?
    } else {
        let symbols = options.symbols.as_deref().unwrap_or(file.trace.metadata().symbols());
        let places = Places::new(symbols, &args.debug_files).map_err(anyhow::Error::new);
        places.and_then(|places| show_section(text, &places, is_json, &mut out)).map_err(
            |error| {
                if error.is::<io::Error>() {
                    return error;
                }
                // Damage is the likely cause of a text that cannot be read.
                input::warn_of_damage(input);
                error.context(format!("cannot show the section of {}", file.path.display()))
            },
        )?
    };
    out.flush()?;
    if file.has_events() && !is_json && !options.raw {
        excerpt::write(input, latency_view::section_times(&file.trace), options, &mut out)?;
    } else if file.has_events() {
        note!("events were recorded too; --events-only prints them");
    }
    out.flush()?;
    Ok(outcome)
}

fn show_section(
    text: impl BufRead,
    places: &Places<'_>,
    is_json: bool,
    out: &mut impl Write,
) -> Result<Outcome> {
    let section = match Section::read(text, CHAIN_LINES) {
        Ok(section) => section,
        Err(LatencyError::NoSection(tracer)) => {
            if is_json {
                json::write(&latency_view::json::empty(tracer), out)?;
            } else {
                latency_view::summary::write_empty(tracer, out)?;
            }
            return Ok(Outcome::Done);
        }
        Err(error @ LatencyError::IncompleteHeader { .. }) => {
            bail!(
                "{error}\n  save the whole of tracefs's `trace` file, with options/latency-format on"
            )
        }
        Err(error) => return Err(error.into()),
    };
    if is_json {
        json::write(&latency_view::json::whole(&section, places), out)?;
    } else {
        latency_view::write_text(&section, places, out)?;
    }
    out.flush()?;
    console::warn_of(places.warnings(section.header.kernel.as_deref()));
    Ok(input::partial_if(section.damage()))
}
