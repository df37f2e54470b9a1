//! `tcmd time`: times a function, or the span between two events.

mod view;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use trace_analysis::scheduler::Scheduler;
use trace_analysis::spans::{Key, Spans};
use trace_analysis::{Observation, What};

use crate::answers::flags::AnswerArgs;
use crate::answers::recording::{Recipe, Scope, TraceArgs};
use crate::answers::source::{Observer, Source};
use crate::answers::watch::{End, Family, Hit, Watch};
use crate::exit::{Outcome, UsageError};
use view::View;

/// How tracers name the two ends of something, as what comes before and after its name.
const NAMING: &[[(&str, &str); 2]] = &[
    [("", ""), ("", "__return")],
    [("", "__entry"), ("", "__exit")],
    [("", "_entry"), ("", "_exit")],
    [("sys_enter_", ""), ("sys_exit_", "")],
    [("syscall_entry_", ""), ("syscall_exit_", "")],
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
    let watch = probes.unwrap_or_else(|| match &args.function {
        Some(function) => watch_for(function, &source),
        None => args.watch(),
    });
    let timer = source.analyse(&watch, || Timer::new(&source, graph_function, args.answer.top))?;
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
        None => (format!("{} to {}", watch.from.events.concat(), watch.to.events.concat()), "span"),
    };
    let names = source.task_names(&timer.scheduler);
    let view = View {
        subject,
        noun,
        key_name: watch.from.fields.concat(),
        report: &report,
        wall,
        names: &names,
    };
    args.answer.print(|| view.to_json(), |out| view.write(out))?;
    if !timer.scheduler.saw_switches() && source.trace().is_some() {
        note!(
            "for time on the CPU and causes, record with -e sched_switch -e sched_waking as well"
        );
    }
    Ok(args.answer.judge(noun, wall.totals.max_ns, source.finish()))
}

impl Args {
    fn watch(&self) -> Watch {
        let pairs = self.by.iter().map(|field| field.split_once('=').unwrap_or((field, field)));
        let (from, to) = pairs.map(|(from, to)| (from.to_owned(), to.to_owned())).unzip();
        Watch {
            from: End { fields: from, ..End::of(&self.from) },
            to: End { fields: to, ..End::of(&self.to) },
        }
    }

    fn nothing_found(
        &self,
        source: &Source,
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
fn watch_for(function: &str, source: &Source) -> Watch {
    let (system, name) = function.split_at(function.find(':').map_or(0, |colon| colon + 1));
    let named = |(before, after): (&str, &str)| End::of([format!("{system}{before}{name}{after}")]);
    let pairs = NAMING.iter().map(|&[from, to]| Watch { from: named(from), to: named(to) });
    let possible = pairs.filter(|pair| source.may_have(&pair.from) && source.may_have(&pair.to));
    // An LTTng trace may have any of them, but never two.
    let limit = if source.trace().is_some() { 1 } else { NAMING.len() };
    possible.take(limit).fold(Watch::default(), |mut all, pair| {
        all.from.events.extend(pair.from.events);
        all.to.events.extend(pair.to.events);
        all
    })
}

/// Gives the recording, and the events of a function's probes.
fn record(args: &Args) -> Result<(Source, Option<Watch>)> {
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
            probes = Some(Watch { from, to });
        }
    }
    args.from.iter().chain(&args.to).for_each(|event| recipe.event(event));
    recipe.causes();
    // Events that a field ties together, such as a disk's, often happen outside the command.
    let scope = if args.by.is_empty() { Scope::Command } else { Scope::System };
    Ok((args.trace.record(recipe, scope, args.answer.is_json())?, probes))
}

struct Timer {
    scheduler: Scheduler,
    spans: Spans,
    /// The code of the function, while no probe of it has been hit.
    graph_code: Vec<Range<u64>>,
    top: usize,
}

impl Timer {
    fn new(source: &Source, graph_function: Option<&str>, top: usize) -> Self {
        let symbols = graph_function.into_iter().flat_map(|function| {
            source.symbols().iter().filter(move |symbol| {
                symbol.name.split('.').next() == Some(function) || symbol.name == function
            })
        });
        let graph_code = symbols
            .map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size.max(1)))
            .collect();
        Self { scheduler: Scheduler::default(), spans: Spans::new(top), graph_code, top }
    }

    #[inline]
    fn graph_hit(&mut self, seen: &Observation<'_>, hit: Hit) -> Hit {
        let key = |address| {
            self.graph_code.iter().any(|code| code.contains(&address)).then_some(Key::Thread)
        };
        match seen.what {
            What::CallEntry { function, .. } => Hit { begins: key(function), ends: None },
            What::CallExit { function, .. } => Hit { begins: None, ends: key(function) },
            // With both in one trace, every call would count twice.
            _ if hit.begins.is_some() => {
                self.graph_code.clear();
                self.spans = Spans::new(self.top);
                hit
            }
            _ => hit,
        }
    }
}

impl Observer for Timer {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, hit: Hit, family: &Family) {
        self.scheduler.observe(seen, |_| {});
        let hit = if self.graph_code.is_empty() { hit } else { self.graph_hit(seen, hit) };
        if let Some(key) = hit.ends.filter(|&key| key != Key::Thread || family.covers(seen)) {
            self.spans.end(seen, key, &self.scheduler);
        }
        if let Some(key) = hit.begins.filter(|_| family.covers(seen)) {
            self.spans.begin(seen, key, &mut self.scheduler);
        }
    }
}
