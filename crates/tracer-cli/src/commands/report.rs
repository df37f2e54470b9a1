//! `tcmd report`: prints a trace's events, its latency section, or facts about the file.

mod args;
mod events;
mod facts;
mod latency;
mod lines;
mod summary;
mod turnstile;
mod wakeups;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::bail;

pub use args::Args;

use crate::exit::{Outcome, UsageError};
use crate::input::Input;
use crate::printer::{Format, Options};
use crate::{answers, console};

pub fn run(mut args: Args) -> anyhow::Result<Outcome> {
    args.absent.refuse()?;
    args.input.add_paths(std::mem::take(&mut args.files));
    let mut options = args.printer_options()?;
    let mut input = Input::open(&args.input, &args.select)?;
    options.sources = input.sources();
    if options.format == Format::Text && !options.nanoseconds {
        input.round_window();
    }
    args.warn_of_idle_flags(&input);

    // What fails in reading is named where it fails, or is damage.
    show(&args, &input, options).map_err(|error| {
        let is_bare = error.is::<io::Error>() && error.chain().count() == 1;
        if is_bare { error.context("cannot write the report") } else { error }
    })
}

fn show(args: &Args, input: &Input, options: Options) -> anyhow::Result<Outcome> {
    if args.facts.are_asked_for() {
        return facts::show(&args.facts, input, &options);
    }
    let wants_events = args.events_only || args.summary || args.profile || args.wakeups;
    let outcome = match input.files().iter().find(|file| file.trace.has_latency_text()) {
        Some(file) if !wants_events => {
            if input.files().len() > 1 {
                bail!(
                    "{} is a latency trace, which cannot be merged with others\n  \
                     report it by itself, or merge only its events with --events-only",
                    file.path.display()
                );
            }
            latency::show(args, input, options)?
        }
        Some(file) if file.trace.buffers().is_empty() => bail!(
            "{} holds a latency tracer's section, and no events\n  \
             `tcmd report` alone shows the section; record with -e to get events as well",
            file.path.display()
        ),
        _ => show_events(args, input, options)?,
    };
    Ok(conclude(outcome, args, input))
}

fn show_events(args: &Args, input: &Input, options: Options) -> anyhow::Result<Outcome> {
    let format = options.format;
    if args.summary {
        summary::show(input, &options)?;
    } else if args.profile || args.wakeups && format != Format::Text {
        if format == Format::Csv {
            return Err(UsageError::new("--profile and -w print text or JSON, not CSV").into());
        }
        let mut out = console::stdout();
        if args.profile {
            answers::profile(input, format == Format::Json, &mut out)?;
        } else {
            answers::wakeups(input, &mut out)?;
        }
        out.flush()?;
    } else {
        events::show(args, input, Arc::new(options), &mut io::stdout())?;
    }
    Ok(Outcome::Done)
}

/// Gives the closing warnings, and the worse of their outcome and `outcome`.
fn conclude(outcome: Outcome, args: &Args, input: &Input) -> Outcome {
    let has_section = input.files().iter().any(|file| file.trace.has_latency_text());
    let found_nothing = args.select.is_empty() && !input.met_events() && !has_section;
    let closing = if args.quiet { input.warn_of_damage() } else { input.finish() };
    match (outcome, closing) {
        (Outcome::Done, Outcome::Partial) if found_nothing => {
            console::labelled("error", format_args!("no event could be read"));
            Outcome::Failed
        }
        (Outcome::Done, closing) => closing,
        (outcome, _) => outcome,
    }
}
