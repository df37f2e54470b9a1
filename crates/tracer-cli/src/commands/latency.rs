//! `tcmd latency`: ranks every section in which a CPU could not react.

mod detail;
mod view;
mod worst_only;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_analysis::scheduler::Scheduler;
use trace_analysis::sections::{CriticalSections, Ranking, SectionReport};
use trace_analysis::{Observation, Switchable, What};

use crate::answers::flags::AnswerArgs;
use crate::answers::places::Places;
use crate::answers::recording::{INTERRUPT_EVENTS, Recipe, SCHEDULER_EVENTS, Scope, TraceArgs};
use crate::answers::source::{Observer, Source};
use crate::answers::watch::{Family, Hit, Watch};
use crate::answers::words::counted;
use crate::exit::{Outcome, UsageError};
use detail::Detail;
use view::View;

/// Rank the sections with interrupts or preemption off, or the waits for a CPU
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd latency irqsoff --duration 10s
  tcmd latency wakeup --max 200us -- ./control_loop
  tcmd latency -i trace.dat --show 1 -k vmlinux")]
pub struct Args {
    /// What to rank [default: the first of these that the trace has]
    kind: Option<Kind>,
    /// Show the Nth longest section in depth
    #[arg(long, value_name = "N")]
    show: Option<NonZeroUsize>,
    /// Record every section's stack too, which is many times the data; --show implies it
    #[arg(long, conflicts_with = "input")]
    stacks: bool,
    /// A vmlinux, a module or a folder of them, for files and lines; may be repeated
    #[arg(short = 'k', long = "vmlinux", value_name = "FILE")]
    debug_files: Vec<PathBuf>,
    #[command(flatten)]
    answer: AnswerArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

/// In the order in which the kind of a trace is inferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Kind {
    /// Sections with interrupts off
    Irqsoff,
    /// Sections with preemption off
    Preemptoff,
    /// The timerlat tracer's timer delays
    Timerlat,
    /// The osnoise tracer's longest noise of each period
    Osnoise,
    /// The hwlat tracer's stalls
    Hwlat,
    /// Waits from a task's wakeup until it runs
    Wakeup,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Irqsoff => "irqsoff",
            Self::Preemptoff => "preemptoff",
            Self::Timerlat => "timerlat",
            Self::Osnoise => "osnoise",
            Self::Hwlat => "hwlat",
            Self::Wakeup => "wakeup",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Irqsoff | Self::Preemptoff => "section",
            Self::Wakeup => "wakeup",
            _ => "sample",
        }
    }

    /// The events that it pairs, and the option that gives a kernel these.
    fn events(self) -> Option<([&'static str; 2], &'static str)> {
        match self {
            Self::Irqsoff => {
                Some((["preemptirq:irq_disable", "preemptirq:irq_enable"], "CONFIG_IRQSOFF_TRACER"))
            }
            Self::Preemptoff => Some((
                ["preemptirq:preempt_disable", "preemptirq:preempt_enable"],
                "CONFIG_PREEMPT_TRACER",
            )),
            _ => None,
        }
    }

    fn record_flags(self) -> String {
        match (self, self.events()) {
            (_, Some(([off, on], _))) => format!("-e {off} -e {on} -e power:cpu_idle"),
            (Self::Wakeup, _) => "-e sched_switch -e sched_waking -e sched_wakeup".to_owned(),
            _ => format!("-p {}", self.name()),
        }
    }

    /// The kind that `seen` is evidence for.
    #[inline]
    fn of(seen: &Observation<'_>) -> Option<Self> {
        match seen.what {
            What::Disable(Switchable::Interrupts, _) => Some(Self::Irqsoff),
            What::Disable(Switchable::Preemption, _) => Some(Self::Preemptoff),
            What::Wakeup { .. } => Some(Self::Wakeup),
            What::Noise(sample) => [Self::Timerlat, Self::Osnoise, Self::Hwlat]
                .into_iter()
                .find(|kind| kind.name() == sample.tracer),
            _ => None,
        }
    }
}

pub fn run(args: Args) -> Result<Outcome> {
    let source = if args.trace.is_recording() { record(&args)? } else { args.trace.open()? };
    let places = Places::new(Some(source.symbols()), &args.debug_files)?;
    let top = args.show.map_or(args.answer.top, |rank| rank.get().max(args.answer.top));
    let ranker = source.analyse(&Watch::default(), || Ranker::new(&source, args.kind, top))?;
    let Ranker { kind, sections, scheduler, .. } = ranker;
    let report = sections.finish();
    let (Some(kind), Some(summary)) = (kind, &report.summary) else {
        return worst_only::answer(&args, &source, &places)?
            .ok_or_else(|| nothing_found(&source, args.kind, &report));
    };

    let names = source.task_names(&scheduler);
    let view =
        View { kind, report: &report, summary, source: &source, names: &names, places: &places };
    match args.show {
        None => args.answer.print(|| view.to_json(), |out| view.write(out))?,
        Some(rank) => {
            let Some(section) = report.worst.get(rank.get() - 1) else {
                bail!(
                    "there is no number {rank}: the trace has {}",
                    counted(summary.totals.count, kind.noun())
                );
            };
            let detail = Detail::gather(&view, section, rank.get())?;
            let json = || {
                let mut object = view.to_json();
                object["shown"] = detail.to_json();
                object
            };
            args.answer.print(json, |out| detail.write(out))?;
        }
    }
    view.note_nameless_places();
    Ok(args.answer.judge(kind.noun(), summary.totals.max_ns, source.finish()))
}

fn nothing_found(source: &Source, asked: Option<Kind>, report: &SectionReport) -> anyhow::Error {
    if report.left_out + report.maybe_idle > 0 {
        let kind = asked.unwrap_or(Kind::Irqsoff);
        return source.lacks(
            "pair without lost or filtered events in between",
            &format!("-b 16384 {}", kind.record_flags()),
        );
    }
    match asked {
        Some(kind) => {
            source.lacks(&format!("{} {}s", kind.name(), kind.noun()), &kind.record_flags())
        }
        None => source.lacks(
            "sections, wakeups or noise samples",
            "-e preemptirq -e power:cpu_idle -e sched_switch -e sched_waking",
        ),
    }
}

fn record(args: &Args) -> Result<Source> {
    let Some(kind) = args.kind else {
        return Err(UsageError::new(
            "say what to record\n  such as: tcmd latency irqsoff --duration 10s",
        )
        .into());
    };
    let mut recipe = Recipe::new()?;
    let wants_stacks = args.stacks || args.show.is_some();
    match (kind, kind.events()) {
        (_, Some(([off, on], option))) => {
            if !recipe.has_event(off) {
                bail!(
                    "this kernel has no {off} event\n  rebuild it with {option}=y; `tcmd latency wakeup` works without"
                );
            }
            recipe.event(off);
            recipe.event(on);
            // A stack taken at the end does not lengthen the section.
            if wants_stacks {
                recipe.trigger("stacktrace");
            }
            recipe.optional_events(&["power:cpu_idle"]);
        }
        (Kind::Wakeup, _) => {}
        _ => recipe.tracer(kind.name()),
    }
    for event in SCHEDULER_EVENTS {
        recipe.optional_events(&[event]);
        if wants_stacks
            && kind == Kind::Wakeup
            && *event == "sched:sched_waking"
            && recipe.has_event(event)
        {
            recipe.trigger("stacktrace");
        }
    }
    recipe.optional_events(INTERRUPT_EVENTS);
    args.trace.record(recipe, Scope::System, args.answer.is_json())
}

enum Sections<'a> {
    Critical(CriticalSections<'a>),
    Other(Ranking),
}

impl Sections<'_> {
    fn finish(self) -> SectionReport {
        match self {
            Self::Critical(sections) => sections.finish(),
            Self::Other(ranking) => ranking.finish(),
        }
    }
}

/// Ranks the kind that was asked for, or else starts afresh whenever it meets a better kind.
struct Ranker<'a> {
    source: &'a Source,
    top: usize,
    is_fixed: bool,
    kind: Option<Kind>,
    sections: Sections<'a>,
    scheduler: Scheduler,
}

impl<'a> Ranker<'a> {
    fn new(source: &'a Source, kind: Option<Kind>, top: usize) -> Self {
        let (sections, scheduler) = (Sections::Other(Ranking::new(top)), Scheduler::default());
        let mut ranker =
            Self { source, top, is_fixed: kind.is_some(), kind: None, sections, scheduler };
        kind.into_iter().for_each(|kind| ranker.begin(kind));
        ranker
    }

    fn begin(&mut self, kind: Kind) {
        let critical =
            |what| Sections::Critical(CriticalSections::new(what, self.source.symbols(), self.top));
        self.kind = Some(kind);
        self.sections = match kind {
            Kind::Irqsoff => critical(Switchable::Interrupts),
            Kind::Preemptoff => critical(Switchable::Preemption),
            _ => Sections::Other(Ranking::new(self.top)),
        };
    }
}

impl Observer for Ranker<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, _: Hit, family: &Family) {
        if !self.is_fixed
            && let Some(met) = Kind::of(seen).filter(|&met| self.kind.is_none_or(|kind| met < kind))
        {
            self.begin(met);
        }
        match (&mut self.sections, self.kind) {
            (Sections::Other(ranking), Some(Kind::Wakeup)) => {
                return self.scheduler.observe(seen, |stretch| {
                    if family.has(stretch.pid) {
                        ranking.add_wakeup(stretch);
                    }
                });
            }
            (Sections::Other(ranking), Some(kind)) => ranking.add_noise(seen, kind.name()),
            (Sections::Critical(sections), _) if family.has(seen.pid) => sections.observe(seen),
            (Sections::Critical(sections), _) => sections.observe_bystander(seen),
            (Sections::Other(_), None) => {}
        }
        self.scheduler.observe(seen, |_| {});
    }
}
