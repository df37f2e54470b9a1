//! The places that are worth a look, worded for the side panel.

mod analyses;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use trace_analysis::gaps::{Gap, GapReport};
use trace_analysis::root_cause::{Answer, Cases, Finder, UserPlaces};
use trace_analysis::sections::{Origin, Section, SectionReport};
use trace_analysis::slowest::SlowCall;
use trace_analysis::spans::{Span, SpanReport};
use trace_analysis::{Analysed, Question, Summary};
use trace_format::format::SymbolTable;
use trace_print::answers::names::TaskNames;
use trace_print::answers::places::{Places, function_at};
use trace_print::answers::root_cause::{ChainRow, RootCauses};
use trace_print::units::format_nanos;
use trace_print::words::counted;

use super::Scope;
use super::lane::Track;
use super::lull::{InLulls, Lull};
use analyses::Analyses;
pub use analyses::is_notable;

/// The probes and markers whose gaps are shown, and as many whose calls are.
const SHOWN_SERIES: usize = 3;
/// With fewer hits, or with more of its gaps long, an event has no rate to speak of.
const FEWEST_HITS: u64 = 8;
const HITS_A_LONG_GAP: u64 = 4;

/// One analysis's results.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    /// What was looked for.
    pub heading: String,
    /// The answer in a sentence; may be empty.
    pub answer: String,
    pub places: Vec<Place>,
}

/// A finding that the page can jump to.
#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// Its length, as text.
    pub figure: String,
    /// What happened there.
    text: String,
    pub start: u64,
    pub end: u64,
    /// The key of the track to bring into sight.
    track: u64,
    /// Its root cause in full, and what to do about it.
    explanation: String,
    /// From the victim to the root.
    chain: Vec<Place>,
}

impl Place {
    pub fn new(start: u64, length: u64, text: String, track: Track) -> Self {
        let (figure, end) = (format_nanos(length), start.saturating_add(length));
        Self { figure, text, start, end, track: track.key(), ..Self::default() }
    }

    fn count_from(&mut self, origin: u64) {
        (self.start, self.end) =
            (self.start.saturating_sub(origin), self.end.saturating_sub(origin));
        self.chain.iter_mut().for_each(|link| link.count_from(origin));
    }

    fn explain(&mut self, roots: &RootCauses<'_>, index: usize) {
        let Some(root) = roots.row(index).and_then(|explanation| explanation.root()) else {
            return;
        };
        self.text += &format!(", {}", roots.brief(index));
        let mut explanation = format!("{}.\n", roots.sentence(root, 1)).into_bytes();
        roots.write_advice(root, &mut explanation).expect("a Vec takes any write");
        self.explanation = String::from_utf8_lossy(&explanation).into_owned();
        let link = |ChainRow { pid, time, length_ns, task, was }| Self {
            end: time.end,
            ..Self::new(
                time.start,
                length_ns,
                format!("{task}: {was}"),
                Track::of(pid, root.cpu.unwrap_or(0)),
            )
        };
        self.chain = roots.chain(root).into_iter().map(link).collect();
    }
}

impl Findings {
    /// Turns timestamps into the page's times.
    pub fn count_from(&mut self, origin: u64) {
        self.places.iter_mut().for_each(|place| place.count_from(origin));
    }

    fn new(heading: &str, lengths: Option<&Summary>, noun: &str, places: Vec<Place>) -> Self {
        let answer = lengths.map(|lengths| {
            let (median, p99) = (format_nanos(lengths.median_ns), format_nanos(lengths.p99_ns));
            format!("{}; median {median}, p99 {p99}.", counted(lengths.totals.count, noun))
        });
        Self { heading: heading.to_owned(), answer: answer.unwrap_or_default(), places }
    }
}

pub fn find(scope: Scope<'_>, lull: &Lull) -> Vec<Findings> {
    let Scope { input, subject, symbols } = scope;
    let start = || InLulls::new(lull, Analyses::new(symbols));
    let Analysed { observer: InLulls { observer: analyses, .. }, threads, .. } =
        Question::about(subject.clone()).ask(&input.unfiltered(), start);
    let scheduler = &analyses.scheduler;
    let words = Wording { symbols, names: TaskNames::new(&threads, scheduler) };

    let timed = analyses.spans.into_iter().chain(analyses.system_calls.into_iter().flatten());
    let mut spans = Vec::from_iter(timed.map(|(name, it)| (name, it.finish(scheduler))));
    spans.sort_by_key(|(_, report)| Reverse(report.slowest.first().map(|it| it.duration_ns)));
    let gaps = analyses.gaps.into_iter().map(|(name, gaps)| (name, gaps.finish(scheduler)));
    let mut gaps = Vec::from_iter(gaps.filter(|(_, report)| {
        report.hits >= FEWEST_HITS && report.long_gaps <= report.hits / HITS_A_LONG_GAP
    }));
    gaps.sort_by_key(|(_, report)| Reverse(report.longest.first().map(|gap| gap.duration_ns)));
    let (timers, wakeups) = (analyses.timers.finish(), analyses.wakeups.finish());

    let mut all = Vec::new();
    all.extend(
        spans
            .iter()
            .take(SHOWN_SERIES)
            .map(|(name, it)| (words.spans(name, it), Cases::of_spans(it))),
    );
    all.extend(
        gaps.iter().take(SHOWN_SERIES).map(|(name, it)| (words.gaps(name, it), Cases::of_gaps(it))),
    );
    all.extend([
        (words.sections("Interrupts off", &analyses.interrupts_off.finish()), Cases::default()),
        (words.sections("Preemption off", &analyses.preemption_off.finish()), Cases::default()),
        (words.calls(&analyses.slowest.finish().calls), Cases::default()),
        (words.sections("Late timers", &timers), Cases::of_sections(&timers.worst, true)),
        (
            words.sections("Waits for a CPU after waking", &wakeups),
            Cases::of_sections(&wakeups.worst, false),
        ),
    ]);
    let (mut all, cases): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    for (findings, answer) in all.iter_mut().zip(root_causes(scope, &cases, lull)) {
        let places = Places::without_lines(symbols);
        let roots = RootCauses { answer: &answer, names: &words.names, places: &places };
        findings.places.iter_mut().zip(0..).for_each(|(place, index)| place.explain(&roots, index));
    }
    all.retain(|findings| !findings.places.is_empty());
    all
}

/// Follows all the cases to their roots, in one more pass.
fn root_causes(
    Scope { input, symbols, .. }: Scope<'_>,
    cases: &[Cases],
    lull: &Lull,
) -> Vec<Answer> {
    let delays: Vec<_> = cases.iter().flat_map(Cases::delays).cloned().collect();
    if delays.is_empty() {
        return Vec::new();
    }
    let places = UserPlaces::of(input.files()[0].trace.metadata());
    let start = || InLulls::new(lull, Finder::new(symbols, &places, &delays));
    let finder = Question::default().ask(&input.unfiltered(), start).observer.observer;
    let mut found = finder.finish().into_iter();
    cases.iter().map(|it| it.answer(found.by_ref().take(it.delays().len()).collect())).collect()
}

struct Wording<'a> {
    symbols: &'a SymbolTable,
    names: TaskNames<'a>,
}

impl Wording<'_> {
    fn of_task(&self, start: u64, length: u64, pid: i32, cpu: u32) -> Place {
        Place::new(start, length, self.names.task(pid), Track::of(pid, cpu))
    }

    fn spans(&self, probe: &str, report: &SpanReport) -> Findings {
        let place = |span: &Span| self.of_task(span.ts, span.duration_ns, span.pid, span.cpu);
        let (heading, places) =
            (format!("Slowest calls of {probe}"), report.slowest.iter().map(place));
        Findings::new(&heading, report.wall.as_ref(), "call", places.collect())
    }

    fn gaps(&self, hit: &str, report: &GapReport) -> Findings {
        let place = |gap: &Gap| self.of_task(gap.ts, gap.duration_ns, gap.pid, gap.cpu);
        let answer = report.summary.as_ref().map(|summary| {
            let (gaps, median) =
                (counted(summary.totals.count, "gap"), format_nanos(summary.median_ns));
            format!("{} long of {gaps}; median {median}.", report.long_gaps)
        });
        Findings {
            heading: format!("Long gaps between hits of {hit}"),
            answer: answer.unwrap_or_default(),
            places: report.longest.iter().map(place).collect(),
        }
    }

    fn sections(&self, heading: &str, report: &SectionReport) -> Findings {
        let place = |section: &Section| {
            let who = format!("{} on CPU {}", self.names.task(section.pid), section.cpu);
            let (text, track) = match section.origin {
                Origin::Code(site) => (
                    format!("{who}, in {}", function_at(self.symbols, site.address)),
                    Track::Cpu(section.cpu),
                ),
                _ => (who, Track::of(section.pid, section.cpu)),
            };
            Place::new(section.ts, section.duration_ns, text, track)
        };
        Findings::new(
            heading,
            report.summary.as_ref(),
            "time",
            report.worst.iter().map(place).collect(),
        )
    }

    fn calls(&self, calls: &[SlowCall]) -> Findings {
        let place = |slow: &SlowCall| {
            let function = function_at(self.symbols, slow.call.function);
            let mut text = format!("{function} in {}", self.names.task(slow.pid));
            if slow.call.asleep_ns > 0 {
                text += &format!(", {} off the CPU", format_nanos(slow.call.asleep_ns));
            }
            Place::new(slow.call.ts, slow.call.total_ns, text, Track::of(slow.pid, slow.cpu))
        };
        Findings::new("Slowest calls", None, "call", calls.iter().map(place).collect())
    }
}
