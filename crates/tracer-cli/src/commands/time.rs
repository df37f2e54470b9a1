//! `tcmd time`: times a function, or the span between two events.

use std::path::PathBuf;

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::questions::SpanTimer;
use trace_analysis::root_cause::Cases;
use trace_print::answers::names::TaskNames;
use trace_print::answers::places::Places;
use trace_print::answers::root_cause::RootCauses;
use trace_print::answers::time::View;

use crate::answers::flags::AnswerArgs;
use crate::answers::recording::{Recipe, Scope, TraceArgs};
use crate::answers::root_causes;
use crate::answers::source::TraceInput;
use crate::exit::{Outcome, UsageError};

/// How tracers name the two ends of something, as what comes before and after its name.
const NAMING: &[[(&str, &str); 2]] = &[
    [("", ""), ("", "__return")],
    [("", "__entry"), ("", "__exit")],
    [("", "_entry"), ("", "_exit")],
    [("sys_enter_", ""), ("sys_exit_", "")],
];

/// Time a function from entry to return, or the span between two events
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd time crc32 -- ./crc_random
  tcmd time vfs_read --duration 5s
  tcmd time -i trace.dat --from block_rq_issue --to block_rq_complete --by dev,sector")]
pub struct Args {
    /// A function of the program or else of the kernel; with -i, the events FUNC and FUNC__return
    #[arg(value_name = "FUNC", required_unless_present = "from", conflicts_with_all = ["from", "to", "by"])]
    function: Option<String>,
    /// The event that begins a span
    #[arg(long, value_name = "EVENT", requires = "to")]
    from: Option<String>,
    /// The event that ends it
    #[arg(long, value_name = "EVENT", requires = "from")]
    to: Option<String>,
    /// Pair by these fields and not by thread; FIRST=SECOND where the events name one differently
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    by: Vec<String>,
    /// The program or library that holds FUNC [default: the command, or -P's]
    #[arg(short = 'x', long, value_name = "FILE", conflicts_with_all = ["from", "input"])]
    exec: Option<PathBuf>,
    /// Look for FUNC in the kernel, even if the program has one too
    #[arg(long, conflicts_with_all = ["from", "input", "exec"])]
    kernel: bool,
    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let (source, probes) =
        if args.trace.is_recording() { record(&args)? } else { (args.trace.open()?, None) };
    // With no events of its own, a function may still be in a function_graph trace.
    let graph_function = args.function.as_deref().filter(|_| probes.is_none());
    let endpoints = probes.unwrap_or_else(|| match &args.function {
        Some(function) => endpoints_for(function, &source),
        None => args.endpoints(),
    });
    let (timer, threads) = source.analyse(&endpoints, || {
        SpanTimer::new(source.symbols(), graph_function, args.answer.top)
    })?;
    let report = timer.spans.finish(&timer.scheduler);
    let Some(wall) = &report.wall else {
        return Err(args.nothing_found(
            &source,
            report.unfinished,
            report.unstarted,
            report.left_out,
        ));
    };

    let (subject, noun) = match &args.function {
        Some(function) => (function.clone(), "call"),
        None => (
            format!("{} to {}", endpoints.from.events.concat(), endpoints.to.events.concat()),
            "span",
        ),
    };
    let names = TaskNames::new(&threads, &timer.scheduler);
    let causes = root_causes::find(&source, &Cases::of_spans(&report.slowest))?;
    let places = Places::without_lines(source.symbols());
    let view = View {
        subject,
        noun,
        key_name: endpoints.from.fields.concat(),
        report: &report,
        wall,
        names: &names,
        roots: RootCauses { answer: &causes, names: &names, places: &places },
    };
    args.answer.print(|| view.to_json(), |out| view.write(out))?;
    if !timer.scheduler.saw_switches() {
        note!(
            "for time on the CPU and causes, record with -e sched_switch -e sched_waking as well"
        );
    }
    Ok(args.answer.judge_all(noun, wall, source.finish()))
}

impl Args {
    fn endpoints(&self) -> Endpoints {
        let pairs = self.by.iter().map(|field| field.split_once('=').unwrap_or((field, field)));
        let (from, to) = pairs.map(|(from, to)| (from.to_owned(), to.to_owned())).unzip();
        Endpoints {
            from: Endpoint { fields: from, ..Endpoint::of(&self.from) },
            to: Endpoint { fields: to, ..Endpoint::of(&self.to) },
        }
    }

    fn nothing_found(
        &self,
        source: &TraceInput,
        unfinished: u64,
        unstarted: u64,
        left_out: u64,
    ) -> anyhow::Error {
        let (subject, flags) = match (&self.function, &self.from, &self.to) {
            (Some(name), ..) => {
                (format!("whole call of {name}"), format!("--probe {name} --probe {name}%return"))
            }
            (_, from, to) => {
                let [from, to] = [from, to].map(|event| event.as_deref().unwrap_or_default());
                (format!("{from} followed by {to}"), format!("-e {from} -e {to}"))
            }
        };
        let counts = match unfinished + unstarted + left_out {
            0 => String::new(),
            _ => format!(
                " ({unfinished} without an end, {unstarted} without a beginning, {left_out} across lost events)"
            ),
        };
        let error =
            source.lacks(&(subject + &counts), &format!("{flags} -e sched_switch -e sched_waking"));
        source.suggest(error, [&self.function, &self.from, &self.to].into_iter().flatten())
    }
}

/// The first pair of events named after `function` that the trace has.
fn endpoints_for(function: &str, source: &TraceInput) -> Endpoints {
    let (system, name) = function.split_at(function.find(':').map_or(0, |colon| colon + 1));
    let named =
        |(before, after): (&str, &str)| Endpoint::of([format!("{system}{before}{name}{after}")]);
    let pairs = NAMING.iter().map(|&[from, to]| Endpoints { from: named(from), to: named(to) });
    let mut possible =
        pairs.filter(|pair| source.may_have(&pair.from) && source.may_have(&pair.to));
    possible.next().unwrap_or_default()
}

/// Gives the recording, and the events of a function's probes.
fn record(args: &Args) -> Result<(TraceInput, Option<Endpoints>)> {
    let (mut recipe, mut probes) = (Recipe::new()?, None);
    if let Some(function) = &args.function {
        if function.contains([' ', '%']) && !function.contains("operator") {
            return Err(UsageError::new(
                "FUNC is a function's name alone\n  to time other events, use --from and --to",
            )
            .into());
        }
        let own = args.trace.program()?.filter(|program| {
            !args.kernel && trace_record::probing::has_function(program, function)
        });
        let program = args.exec.clone().or(own);
        // There a probe on a function's first instruction can crash the kernel.
        if program.is_none()
            && cfg!(target_arch = "arm")
            && trace_record::probing::running_symbols()?.is_thumb()
        {
            recipe.tracer("function_graph");
            recipe.plan().top.functions.push(function.clone());
        } else {
            let [from, to] =
                recipe.probe(program, [function.clone(), format!("{function}%return")])?;
            probes = Some(Endpoints { from, to });
        }
    }
    args.from.iter().chain(&args.to).for_each(|event| recipe.event(event));
    recipe.causes();
    // Events that a field ties together, such as a disk's, often happen outside the command.
    let scope = if args.by.is_empty() { Scope::Command } else { Scope::System };
    Ok((args.trace.record(recipe, scope, args.answer.is_json())?, probes))
}
