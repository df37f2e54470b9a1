//! `tcmd slowest`: the slowest calls of a function_graph trace.

mod subtree;
mod view;

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use trace_analysis::Observation;
use trace_analysis::scheduler::Scheduler;
use trace_analysis::slowest::Slowest;

use crate::answers::flags::AnswerArgs;
use crate::answers::recording::{Recipe, Scope, TraceArgs};
use crate::answers::source::{Observer, Source};
use crate::answers::watch::{Family, Hit, Watch};
use crate::answers::words::counted;
use crate::exit::{Outcome, UsageError};
use subtree::Subtree;
use view::View;

/// List the slowest kernel calls of a function_graph trace
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd slowest -- dd if=/dev/zero of=out bs=4k count=10 conv=fsync
  tcmd slowest -g do_fsync --duration 5s
  tcmd slowest -i trace.dat --show 2")]
pub struct Args {
    /// Show the calls within the Nth slowest
    #[arg(long, value_name = "N")]
    show: Option<NonZeroUsize>,
    /// Record only this function and what it calls; may be repeated
    #[arg(short = 'g', value_name = "FUNC", conflicts_with = "input")]
    functions: Vec<String>,
    /// Record calls only to this depth
    #[arg(long, value_name = "N", conflicts_with = "input")]
    max_graph_depth: Option<u32>,
    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let source = if args.trace.is_recording() { record(&args)? } else { open(&args)? };
    let top = args.show.map_or(args.answer.top, |rank| rank.get().max(args.answer.top));
    let start =
        || Ranker { slowest: Slowest::new(source.symbols(), top), scheduler: Scheduler::default() };
    let Ranker { slowest, scheduler } = source.analyse(&Watch::default(), start)?;
    let report = slowest.finish();
    let Some(longest_ns) = report.functions.iter().map(|totals| totals.calls.max_ns).max() else {
        return Err(source.lacks("whole function_graph calls", "-p function_graph -F"));
    };

    let names = source.task_names(&scheduler);
    let view =
        View { report: &report, symbols: source.symbols(), names: &names, top: args.answer.top };
    match args.show {
        None => args.answer.print(|| view.to_json(), |out| view.write(out))?,
        Some(rank) => {
            let Some(slow) = report.calls.get(rank.get() - 1) else {
                bail!(
                    "there is no number {rank}: the list has {}",
                    counted(report.calls.len() as u64, "row")
                );
            };
            let subtree = Subtree::gather(&source, &view, slow)?;
            let json = || {
                let mut object = view.to_json();
                object["shown"] = subtree.to_json();
                object
            };
            args.answer.print(json, |out| subtree.write(out))?;
        }
    }
    Ok(args.answer.judge("call", longest_ns, source.finish()))
}

fn open(args: &Args) -> Result<Source> {
    if !args.functions.is_empty() || args.max_graph_depth.is_some() {
        let advice = "-g and --max-graph-depth apply to a recording\n  add `-- COMMAND`, -P PID or --duration";
        return Err(UsageError::new(advice).into());
    }
    args.trace.open()
}

fn record(args: &Args) -> Result<Source> {
    let mut recipe = Recipe::new()?;
    recipe.tracer("function_graph");
    recipe.optional_events(&["sched:sched_switch", "sched:sched_process_fork"]);
    recipe.plan().graph_functions.clone_from(&args.functions);
    recipe.plan().max_graph_depth = args.max_graph_depth;
    // Other tasks' calls would only fill the buffer.
    args.trace.follow_in_kernel(&mut recipe)?;
    args.trace.record(recipe, Scope::System, args.answer.is_json())
}

struct Ranker<'a> {
    slowest: Slowest<'a>,
    scheduler: Scheduler,
}

impl Observer for Ranker<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, _: Hit, family: &Family) {
        use trace_analysis::What::{CallEntry, CallExit};
        if !matches!(seen.what, CallEntry { .. } | CallExit { .. }) {
            self.scheduler.observe(seen, |_| {});
        } else if !family.has(seen.pid) {
            return;
        }
        self.slowest.observe(seen);
    }
}
