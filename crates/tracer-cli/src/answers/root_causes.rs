//! The second look at a trace, which follows its worst delays to their roots.

use anyhow::Result;
use trace_analysis::endpoints::Endpoints;
use trace_analysis::root_cause::{Answer, Cases, Finder, Finding, UserPlaces};
use trace_analysis::spans::SpanReport;
use trace_print::table::timestamp;
use trace_record::watch::{Incident, Question, Trigger};

use super::source::TraceInput;

/// The fewest delays that a verdict rests on, however few are listed.
pub const FEWEST_CASES: usize = 10;

pub fn find(source: &TraceInput, cases: &Cases) -> Result<Answer> {
    let places = source.trace().map(|trace| UserPlaces::of(trace.metadata())).unwrap_or_default();
    let start = || Finder::new(source.symbols(), &places, cases.delays());
    // Only a whole pass tells where each loss begins.
    let finder = if source.is_incomplete() {
        source.analyse(&Endpoints::default(), start)?.0
    } else {
        let mut finder = start();
        for window in finder.windows() {
            source.revisit(window.start, window.end, |seen, _| finder.observe(seen));
        }
        finder
    };
    Ok(cases.answer(finder.finish()))
}

pub fn of_spans(source: &TraceInput, report: &SpanReport) -> Result<Answer> {
    // What delayed a goroutine's thread need not have delayed the goroutine.
    let is_go = report.slowest.iter().any(|span| span.key.is_goroutine());
    find(source, &if is_go { Cases::default() } else { Cases::of_spans(report) })
}

/// Makes the verdict on an incident's file that of its own breach, though others are near it.
pub struct Focus {
    incident: Option<Incident>,
    /// The breach's place among the cases, once it has been found.
    pub index: Option<usize>,
}

impl Focus {
    /// In a storm, the breach is looked for among so many.
    const SEARCHED: usize = 2048;

    pub fn of(source: &TraceInput) -> Self {
        Self { incident: source.incident().filter(|it| it.trigger == Trigger::Breach), index: None }
    }

    /// The subject's name and the limit, if the incident is one of `question`.
    pub fn watched(&self, question: Question) -> Option<(&str, u64)> {
        let watched = &self.incident.as_ref()?.watched;
        (watched.question == question).then_some((&watched.name, watched.limit_ns))
    }

    /// How many of the longest an analysis must keep, for an answer that wants `cases`.
    pub fn top(&self, cases: usize) -> usize {
        if self.incident.is_some() { cases.max(Self::SEARCHED) } else { cases }
    }

    /// Leaves the first `cases`, and then the breach if it is not among them.
    pub fn narrow<T>(
        &mut self,
        longest: &mut Vec<T>,
        cases: usize,
        time: impl Fn(&T) -> (u64, u64),
    ) {
        let own = self.incident.as_ref().map(|incident| (incident.ts, incident.duration_ns));
        let found = longest.iter().position(|it| Some(time(it)) == own);
        let beyond = found.filter(|&index| index >= cases).map(|index| longest.remove(index));
        longest.truncate(cases);
        longest.extend(beyond);
        self.index = found.map(|index| index.min(cases));
    }

    /// Puts the breach's root cause first.
    pub fn lead(&self, answer: &mut Answer, noun: &str) {
        let Some((incident, index)) = self.incident.as_ref().zip(self.index) else { return };
        let Some(cause) = answer.worst.get(index).and_then(|it| it.root()).cloned() else { return };
        let own = Finding { cause, delays: 1 };
        answer.findings.retain(|finding| *finding != own);
        answer.findings.insert(0, own);
        if answer.worst.len() > 1 {
            let ts = timestamp(incident.ts);
            note!(
                "the root cause is that of the {noun} at {ts}, for which this incident was saved"
            );
        }
    }
}
