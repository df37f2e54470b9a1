//! `tcmd why`: explains the long gaps between an event's hits.

use std::path::Path;

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::questions::GapFinder;
use trace_print::answers::names::TaskNames;
use trace_print::answers::why::View;
use trace_print::words::counted;

use crate::answers::flags::AnswerArgs;
use crate::answers::recording::{Recipe, Scope, TraceArgs};
use crate::answers::source::TraceInput;
use crate::exit::Outcome;
use crate::units::parse_limit;

/// Explain why an event comes at an irregular rate
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd why main_L35 -i trace.dat
  tcmd why sys_enter_write --duration 10s -P 1234
  tcmd record --probe 'main:35 crc' --why ./crc_random")]
pub struct Args {
    /// An event that a loop hits once a round; when recording, also a function of the program
    event: String,
    /// Count gaps from this length on as long [default: by each thread's median and spread]
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    long: Option<u64>,
    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let (source, events) = if args.trace.is_recording() {
        record(&args)?
    } else {
        (args.trace.open()?, Endpoint::of([&args.event]))
    };
    let longest_ns = explain(&source, &args.event, events, args.long, &args.answer)?;
    Ok(args.answer.judge("gap", longest_ns, source.finish()))
}

/// Explains each of `events` in a trace that `record --why` has just written.
pub fn explain_recording(trace: &Path, events: &[String]) -> Result<Outcome> {
    let mut source = TraceInput::open(&[trace.to_owned()], Default::default(), Default::default())?;
    source.recording = Some(Outcome::Done);
    let mut explained = 0;
    for event in events {
        match explain(&source, event, Endpoint::of([event]), None, &AnswerArgs::default()) {
            Ok(_) => explained += 1,
            Err(error) if events.len() > 1 => warn!("{error}"),
            Err(error) => return Err(error),
        }
    }
    Ok(if explained == 0 { Outcome::Failed } else { source.finish() })
}

/// Prints the answer, and returns the longest gap.
fn explain(
    source: &TraceInput,
    name: &str,
    events: Endpoint,
    long_from_ns: Option<u64>,
    answer: &AnswerArgs,
) -> Result<u64> {
    let endpoints = Endpoints { from: events, ..Endpoints::default() };
    let (GapFinder { scheduler, gaps }, threads) =
        source.analyse(&endpoints, || GapFinder::new(answer.top, long_from_ns))?;
    let report = gaps.finish(&scheduler);
    let record_flags = format!("-e {name} -e sched_switch -e sched_waking -e irq");
    let Some(summary) = &report.summary else {
        let what = match report.hits {
            0 => format!("{name} events"),
            hits => format!(
                "whole gap between two {name} events of one thread, only {}",
                counted(hits, "hit")
            ),
        };
        return Err(source.suggest(source.lacks(&what, &record_flags), &endpoints.from.events));
    };

    let names = TaskNames::new(&threads, &scheduler);
    let view = View {
        event: name,
        report: &report,
        summary,
        names: &names,
        has_interrupts: scheduler.saw_interrupts(),
    };
    answer.print(|| view.to_json(), |out| view.write(out))?;
    if report.long_gaps > 0 && !scheduler.saw_switches() {
        return Err(
            source.lacks("sched_switch events, so the gaps' causes are unknown", &record_flags)
        );
    }
    Ok(summary.totals.max_ns)
}

fn record(args: &Args) -> Result<(TraceInput, Endpoint)> {
    let mut recipe = Recipe::new()?;
    let is_function = |program: &std::path::PathBuf| {
        !recipe.finds_event(&args.event)
            && trace_record::probing::has_function(program, &args.event)
    };
    let [events] = match args.trace.program()?.filter(is_function) {
        Some(program) => recipe.probe(Some(program), [args.event.clone()])?,
        None => {
            recipe.event(&args.event);
            [Endpoint::of([&args.event])]
        }
    };
    recipe.causes();
    Ok((args.trace.record(recipe, Scope::Command, args.answer.is_json())?, events))
}
