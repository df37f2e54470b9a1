//! `tcmd why`: explains the long gaps between an event's hits.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, bail};
use trace_analysis::Summary;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::questions::GapFinder;
use trace_analysis::root_cause::Cases;
use trace_print::answers::names::TaskNames;
use trace_print::answers::places::Places;
use trace_print::answers::root_cause::RootCauses;
use trace_print::answers::why::View;
use trace_print::json::WithShown;
use trace_print::words::counted;
use trace_record::watch::Question;

use crate::answers::flags::AnswerArgs;
use crate::answers::recording::{Recipe, Scope, Target, TraceArgs};
use crate::answers::root_causes::{self, FEWEST_CASES, Focus};
use crate::answers::source::TraceInput;
use crate::exit::Outcome;
use crate::units::parse_limit;

/// Explain why an event comes at an irregular rate
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd why main_L35 -i trace.dat
  tcmd why step --show 1 -- ./control_loop
  tcmd why sys_enter_write --duration 10s -P 1234
  tcmd record --probe 'main:35 crc' --why ./crc_random")]
pub struct Args {
    /// An event that a loop hits once a round; when recording, also a function of the program
    event: String,
    /// Count gaps from this length on as long [default: by each thread's median and spread]
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    long: Option<u64>,
    /// Show the Nth longest gap, link by link
    #[arg(long, value_name = "N")]
    show: Option<NonZeroUsize>,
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
    let summary = explain(&source, &args.event, events, args.long, args.show, &args.answer)?;
    Ok(args.answer.judge_all("gap", &summary, source.finish()))
}

/// Explains each of `events` in a trace that `record --why` has just written.
pub fn explain_recording(trace: &Path, events: &[String]) -> Result<Outcome> {
    let mut source = TraceInput::open(&[trace.to_owned()], Default::default(), Default::default())?;
    source.recording = Some(Outcome::Done);
    let mut explained = 0;
    for event in events {
        match explain(&source, event, Endpoint::of([event]), None, None, &AnswerArgs::default()) {
            Ok(_) => explained += 1,
            Err(error) if events.len() > 1 => warn!("{error}"),
            Err(error) => return Err(error),
        }
    }
    Ok(if explained == 0 { Outcome::Failed } else { source.finish() })
}

/// Prints the answer, and returns the gaps' lengths.
fn explain(
    source: &TraceInput,
    name: &str,
    events: Endpoint,
    long_from_ns: Option<u64>,
    show: Option<NonZeroUsize>,
    answer: &AnswerArgs,
) -> Result<Summary> {
    let rows = answer.top.max(show.map_or(0, NonZeroUsize::get));
    let endpoints = Endpoints { from: events, ..Endpoints::default() };
    let (mut focus, cases) = (Focus::of(source), rows.max(FEWEST_CASES));
    let watched = focus.watched(Question::Why).filter(|(watched, _)| *watched == name);
    let long_from_ns = long_from_ns.or(watched.map(|(_, limit_ns)| limit_ns));
    let (GapFinder { scheduler, gaps, end }, threads) =
        source.analyse(&endpoints, || GapFinder::new(focus.top(cases), long_from_ns))?;
    let open_gap = gaps.open_gap(&scheduler, end);
    let open_causes =
        open_gap.as_ref().map(|gap| root_causes::find(source, &Cases::of_open_gap(gap)));
    let open_causes = open_causes.transpose()?;
    let mut report = gaps.finish(&scheduler);
    focus.narrow(&mut report.longest, cases, |gap| (gap.ts, gap.duration_ns));
    let mut causes = root_causes::find(source, &Cases::of_gaps(&report))?;
    focus.lead(&mut causes, "gap");
    report.longest.truncate(rows);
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
    let places = Places::without_lines(source.symbols());
    let roots = RootCauses { answer: &causes, names: &names, places: &places };
    let open_roots = open_causes.as_ref().map(|answer| RootCauses { answer, ..roots });
    let open_gap = open_gap.as_ref().zip(open_roots);
    let view = View { event: name, report: &report, summary, names: &names, roots, open_gap };
    match show.map(|rank| rank.get() - 1) {
        None => answer.print(|| view.to_json(), |out| view.write(out))?,
        Some(index) => {
            let Some(gap) = report.longest.get(index) else {
                let all = counted(report.long_gaps, "long gap");
                bail!("there is no number {}: the trace has {all}", index + 1);
            };
            let json =
                || WithShown { answer: view.to_json(), shown: view.shown_to_json(index, gap) };
            answer.print(json, |out| view.write_gap(index, gap, out))?;
        }
    }
    if report.long_gaps > 0 && !scheduler.saw_switches() {
        return Err(
            source.lacks("sched_switch events, so the gaps' causes are unknown", &record_flags)
        );
    }
    Ok(summary.clone())
}

fn record(args: &Args) -> Result<(TraceInput, Endpoint)> {
    let (recipe, events) = recipe(&args.event, &args.trace.target()?)?;
    Ok((args.trace.record(recipe, Scope::Command, args.answer.is_json())?, events))
}

/// What records `event`, which may be a function of the program, with all that explains its gaps.
pub fn recipe(event: &str, target: &Target) -> Result<(Recipe, Endpoint)> {
    let mut recipe = Recipe::new()?;
    let is_function = |program: &std::path::PathBuf| {
        recipe.events_matching(event).is_empty()
            && trace_record::probing::has_function(program, event)
    };
    let [events] = match target.program()?.filter(is_function) {
        Some(program) => recipe.probe(Some(program), [event.to_owned()])?,
        None => {
            recipe.event(event);
            [Endpoint::of([event])]
        }
    };
    recipe.causes();
    Ok((recipe, events))
}
