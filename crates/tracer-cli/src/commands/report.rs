//! `tcmd report`: prints a trace's events, its latency section, or facts about the file.

mod args;
mod facts;
mod hist_tables;
mod latency;

use std::io::{self, Write};

use anyhow::bail;
use trace_analysis::{Analysed, analyse};
use trace_format::Metadata;
use trace_input::Input;
use trace_print::answers::names::TaskNames;
use trace_print::answers::profile::TaskName;
use trace_print::line::{BufferLabel, Format, Options};
use trace_print::report::events::{self, Extras};
use trace_print::report::{summary, wakeups};

pub use args::Args;

use super::profile::shape::ShapeArgs;
use crate::exit::{Outcome, UsageError};
use crate::{console, input};

pub fn run(mut args: Args) -> anyhow::Result<Outcome> {
    args.absent.refuse()?;
    if args.shape.is_given() && !args.profile {
        return Err(UsageError::new("-G, -H and --by-comm shape a profile\n  add --profile").into());
    }
    args.input.add_paths(std::mem::take(&mut args.files));
    args.input.add_paths(args.script.take_files());
    let job = args.script.job()?;
    if job.is_some() {
        args.refuse_what_scripts_ignore()?;
    }
    let mut options = args.printer_options()?;
    let mut input = input::open(&args.input, &args.select)?;
    #[cfg(feature = "script")]
    if let Some(job) = job {
        let warn = || conclude(Outcome::Done, &args, &input);
        return super::hooks::python::on_trace(job, &input, options.symbols.as_deref(), warn);
    }
    options.buffers = BufferLabel::of(&input);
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
    let format = options.format;
    if args.hist {
        hist_tables::show_alone(input, format)?;
        return Ok(input::warn_of_damage(input));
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
    if !args.summary && !args.profile {
        hist_tables::show_after_events(input, format)?;
    }
    Ok(conclude(outcome, args, input))
}

fn show_events(args: &Args, input: &Input, options: Options) -> anyhow::Result<Outcome> {
    let format = options.format;
    if !args.summary && !args.profile && (!args.wakeups || format == Format::Text) {
        return show_lines(args, input, options);
    }
    let mut out = console::stdout();
    if args.summary {
        summary::write(input, &options, &mut out)?;
    } else if format == Format::Csv {
        return Err(UsageError::new("--profile and -w print text or JSON, not CSV").into());
    } else if args.profile {
        show_profile(&args.shape, input, format, &mut out)?;
    } else {
        wakeups::write_json(input, &mut out)?;
    }
    out.flush()?;
    Ok(Outcome::Done)
}

fn show_lines(args: &Args, input: &Input, options: Options) -> anyhow::Result<Outcome> {
    let warn_of_step = |cpu: u32, before: u64, now: u64| {
        warn!("time on CPU {cpu} went back by {}, from {before} to {now}", before - now);
    };
    let extras =
        Extras { wakeups: args.wakeups, on_step_back: args.ts_check.then_some(&warn_of_step) };
    let waits = events::write(input, options, extras, &mut console::Stdout::default())?;
    if args.wakeups && waits == 0 {
        warn!(
            "-w found no wake-up\n  it needs sched_switch events, and sched_wakeup or sched_waking"
        );
    }
    Ok(Outcome::Done)
}

/// A task's states need the other tasks' events too, so `--pid` and `--comm` choose among the results.
fn show_profile(
    shape: &ShapeArgs,
    input: &Input,
    format: Format,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let metadata = only_metadata(input)?;
    let select = input.selection();
    let shape = shape.with_stored(metadata);
    shape.start(metadata)?;
    let start = || shape.start(metadata).expect("the hooks were checked");
    let Analysed { observer: profile, threads, .. } = if select.chooses_only_tasks() {
        analyse(&input.unfiltered(), start)
    } else {
        warn!(
            "the profile sees only the selected events, so a state may seem to last past a hidden one"
        );
        analyse(input, start)
    };
    let chosen = [&select.pids, input.named_threads()].concat();
    let mut pids = profile.pids();
    pids.retain(|pid| !select.chooses_tasks() || chosen.contains(pid));
    let names = TaskNames::new(&threads, profile.scheduler());
    let name = |pid| TaskName { comm: names.comm(pid), title: names.task(pid) };
    let format = if format == Format::Json { console::Format::Json } else { console::Format::Text };
    Ok(shape.write(&profile, &pids, metadata, &name, format, out)?)
}

fn only_metadata(input: &Input) -> anyhow::Result<&Metadata> {
    match input.files() {
        [file] => Ok(file.trace.metadata()),
        _ => Err(UsageError::new("this summary is of one trace\n  give -i once").into()),
    }
}

/// Gives the closing warnings, and the worse of their outcome and `outcome`.
fn conclude(outcome: Outcome, args: &Args, input: &Input) -> Outcome {
    let has_section = input.files().iter().any(|file| file.trace.has_latency_text());
    let found_nothing = input.selection().is_everything() && !input.met_events() && !has_section;
    let closing = if args.quiet { input::warn_of_damage(input) } else { input::finish(input) };
    match (outcome, closing) {
        (Outcome::Done, Outcome::Partial) if found_nothing => {
            console::labelled("error", format_args!("no event could be read"));
            Outcome::Failed
        }
        (Outcome::Done, closing) => closing,
        (outcome, _) => outcome,
    }
}
