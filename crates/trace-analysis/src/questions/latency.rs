//! Every section in which a CPU could not react.

use trace_format::format::SymbolTable;

use crate::scheduler::Scheduler;
use crate::sections::{CriticalSections, Ranking, SectionReport};
use crate::{Observation, Observer, Pass, Switchable, What};

/// In the order in which the kind of a trace is inferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LatencyKind {
    Irqsoff,
    Preemptoff,
    Timerlat,
    Osnoise,
    Hwlat,
    Wakeup,
}

impl LatencyKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Irqsoff => "irqsoff",
            Self::Preemptoff => "preemptoff",
            Self::Timerlat => "timerlat",
            Self::Osnoise => "osnoise",
            Self::Hwlat => "hwlat",
            Self::Wakeup => "wakeup",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Irqsoff | Self::Preemptoff => "section",
            Self::Wakeup => "wakeup",
            _ => "sample",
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
pub struct LatencyRanker<'a> {
    symbols: &'a SymbolTable,
    top: usize,
    is_fixed: bool,
    kind: Option<LatencyKind>,
    sections: Sections<'a>,
    scheduler: Scheduler,
}

impl<'a> LatencyRanker<'a> {
    pub fn new(symbols: &'a SymbolTable, kind: Option<LatencyKind>, top: usize) -> Self {
        let (sections, scheduler) = (Sections::Other(Ranking::new(top)), Scheduler::default());
        let mut ranker =
            Self { symbols, top, is_fixed: kind.is_some(), kind: None, sections, scheduler };
        kind.into_iter().for_each(|kind| ranker.begin(kind));
        ranker
    }

    /// The kind that was ranked, if the trace had any, and the ranking.
    pub fn finish(self) -> (Option<LatencyKind>, SectionReport, Scheduler) {
        (self.kind, self.sections.finish(), self.scheduler)
    }

    fn begin(&mut self, kind: LatencyKind) {
        let critical =
            |what| Sections::Critical(CriticalSections::new(what, self.symbols, self.top));
        self.kind = Some(kind);
        self.sections = match kind {
            LatencyKind::Irqsoff => critical(Switchable::Interrupts),
            LatencyKind::Preemptoff => critical(Switchable::Preemption),
            _ => Sections::Other(Ranking::new(self.top)),
        };
    }
}

impl Observer for LatencyRanker<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        if !self.is_fixed
            && let Some(met) =
                LatencyKind::of(seen).filter(|&met| self.kind.is_none_or(|kind| met < kind))
        {
            self.begin(met);
        }
        match (&mut self.sections, self.kind) {
            (Sections::Other(ranking), Some(LatencyKind::Wakeup)) => {
                return self.scheduler.observe(seen, |stretch| {
                    if pass.subject.has(stretch.pid) {
                        ranking.add_wakeup(stretch);
                    }
                });
            }
            (Sections::Other(ranking), Some(kind)) => ranking.add_noise(seen, kind.name()),
            (Sections::Critical(sections), _) if pass.subject.has(seen.pid) => {
                sections.observe(seen)
            }
            (Sections::Critical(sections), _) => sections.observe_bystander(seen),
            (Sections::Other(_), None) => {}
        }
        self.scheduler.observe(seen, |_| {});
    }
}
