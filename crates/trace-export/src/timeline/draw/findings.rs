//! Runs the analyses over the drawn events, and words their results for the side panel.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::timeline::{Findings, Place, Track};
use trace_analysis::gaps::{Gap, GapReport, Gaps};
use trace_analysis::root_cause::{Answer, Cases};
use trace_analysis::scheduler::Scheduler;
use trace_analysis::sections::{
    CriticalSections, Origin, Ranking, Section, SectionReport, TimerDelays,
};
use trace_analysis::slowest::{SlowCall, Slowest};
use trace_analysis::subject::Subject;
use trace_analysis::{Observation, Switchable, Threads, What};
use trace_format::Event;
use trace_format::format::{EventFormat, SymbolTable};

use super::tracks::track_of;
use trace_print::answers::names::TaskNames;
use trace_print::answers::places::{Places, function_at};
use trace_print::answers::root_cause::RootCauses;
use trace_print::units::format_nanos;
use trace_print::words::counted;

/// The places that each analysis lists.
const TOP: usize = 5;
/// The events whose gaps are explained.
const MOST_GAP_EVENTS: usize = 3;

/// Whether an event is one that the user planted: a probe or a marker.
pub fn is_notable(format: &EventFormat) -> bool {
    let is_marker =
        format.system() == "ftrace" && matches!(format.name(), "print" | "bprint" | "bputs");
    let first_field = format.fields().first().map(|field| field.name());
    is_marker
        || format.system() == "user_events"
        || first_field.is_some_and(|name| name.starts_with("__probe_"))
}

/// Follows some delays to their root causes, in another pass.
pub type Explain<'a> = dyn Fn(&Cases) -> Answer + 'a;

pub struct Analyses<'a> {
    symbols: &'a SymbolTable,
    scheduler: Scheduler,
    interrupts_off: CriticalSections<'a>,
    preemption_off: CriticalSections<'a>,
    wakeups: Ranking,
    timers: TimerDelays,
    slowest: Slowest<'a>,
    /// By event name.
    gaps: BTreeMap<String, Gaps>,
}

impl<'a> Analyses<'a> {
    pub fn new(symbols: &'a SymbolTable) -> Self {
        Self {
            symbols,
            scheduler: Scheduler::default(),
            interrupts_off: CriticalSections::new(Switchable::Interrupts, symbols, TOP),
            preemption_off: CriticalSections::new(Switchable::Preemption, symbols, TOP),
            wakeups: Ranking::new(TOP),
            timers: TimerDelays::new(TOP),
            slowest: Slowest::new(symbols, TOP),
            gaps: BTreeMap::new(),
        }
    }

    pub fn observe(&mut self, seen: &Observation<'_>, subject: &Subject) {
        self.timers.observe(seen);
        self.scheduler.observe(seen, |stretch| {
            if subject.has(stretch.pid) && subject.has_cpu(stretch.cpu) {
                self.timers.add_wakeup(&stretch);
                self.wakeups.add_wakeup(stretch);
            }
        });
        let is_selected = subject.has(seen.pid) && subject.has_cpu(seen.cpu);
        for sections in [&mut self.interrupts_off, &mut self.preemption_off] {
            if is_selected { sections.observe(seen) } else { sections.observe_bystander(seen) }
        }
        if subject.has(seen.pid)
            || !matches!(seen.what, What::CallEntry { .. } | What::CallExit { .. })
        {
            self.slowest.observe(seen);
        }
    }

    /// Follows the rate of each probe and marker. Call it after [`Self::observe`].
    pub fn note_hit(&mut self, event: Event<'_>, seen: &Observation<'_>) {
        // A return probe only repeats its entry's rate.
        let has_own_rate =
            |format: &&EventFormat| is_notable(format) && format.field("__probe_func").is_none();
        if let Some(format) = event.format().filter(has_own_rate) {
            let gaps =
                self.gaps.entry(format.name().to_owned()).or_insert_with(|| Gaps::new(TOP, None));
            gaps.hit(seen, &mut self.scheduler);
        }
    }

    pub fn findings(self, threads: &Threads, explain: &Explain<'_>) -> Vec<Findings> {
        let scheduler = &self.scheduler;
        let words =
            Wording { symbols: self.symbols, names: TaskNames::new(threads, scheduler), explain };
        let mut gaps: Vec<_> =
            self.gaps.into_iter().map(|(event, gaps)| (event, gaps.finish(scheduler))).collect();
        // Where many gaps are long there is no rate to speak of, as among unrelated markers.
        gaps.retain(|(_, report)| report.long_gaps <= report.hits / 4);
        gaps.sort_by_key(|(_, report)| Reverse(report.longest.first().map(|gap| gap.duration_ns)));
        let mut all: Vec<_> = gaps
            .iter()
            .take(MOST_GAP_EVENTS)
            .map(|(event, report)| words.gaps(event, report))
            .collect();
        all.push(words.sections("Interrupts off", &self.interrupts_off.finish()));
        all.push(words.sections("Preemption off", &self.preemption_off.finish()));
        all.push(words.calls(&self.slowest.finish().calls));
        all.push(words.waits("Late timers", &self.timers.finish(), true));
        all.push(words.waits("Waits for a CPU after waking", &self.wakeups.finish(), false));
        all.retain(|findings| !findings.places.is_empty());
        all
    }
}

struct Wording<'a> {
    symbols: &'a SymbolTable,
    names: TaskNames<'a>,
    explain: &'a Explain<'a>,
}

impl Wording<'_> {
    /// Each case's root cause, as words to follow its task.
    fn roots(&self, cases: &Cases) -> Vec<String> {
        let (answer, places) = ((self.explain)(cases), Places::without_lines(self.symbols));
        let roots = RootCauses { answer: &answer, names: &self.names, places: &places };
        (0..answer.worst.len()).map(|index| format!(", {}", roots.brief(index))).collect()
    }

    fn waits(&self, heading: &str, report: &SectionReport, from_timer: bool) -> Findings {
        let mut findings = self.sections(heading, report);
        let roots = self.roots(&Cases::of_sections(&report.worst, from_timer));
        findings.places.iter_mut().zip(roots).for_each(|(place, root)| place.text += &root);
        findings
    }

    fn gaps(&self, event: &str, report: &GapReport) -> Findings {
        let place = |(gap, root): (&Gap, String)| {
            place(
                gap.ts,
                gap.duration_ns,
                self.names.task(gap.pid) + &root,
                track_of(gap.pid, gap.cpu),
            )
        };
        let answer = report.summary.as_ref().map(|summary| {
            let (gaps, median) =
                (counted(summary.totals.count, "gap"), format_nanos(summary.median_ns));
            format!("{} long of {gaps}; median {median}.", report.long_gaps)
        });
        Findings {
            heading: format!("Long gaps between hits of {event}"),
            answer: answer.unwrap_or_default(),
            places: report
                .longest
                .iter()
                .zip(self.roots(&Cases::of_gaps(report)))
                .map(place)
                .collect(),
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
                _ => (who, track_of(section.pid, section.cpu)),
            };
            place(section.ts, section.duration_ns, text, track)
        };
        let answer = report.summary.as_ref().map(|summary| {
            let (median, p99) = (format_nanos(summary.median_ns), format_nanos(summary.p99_ns));
            format!("{}; median {median}, p99 {p99}.", counted(summary.totals.count, "time"))
        });
        Findings {
            heading: heading.to_owned(),
            answer: answer.unwrap_or_default(),
            places: report.worst.iter().map(place).collect(),
        }
    }

    fn calls(&self, calls: &[SlowCall]) -> Findings {
        let place = |slow: &SlowCall| {
            let function = function_at(self.symbols, slow.call.function);
            let mut text = format!("{function} in {}", self.names.task(slow.pid));
            if slow.call.asleep_ns > 0 {
                text += &format!(", {} off the CPU", format_nanos(slow.call.asleep_ns));
            }
            place(slow.call.ts, slow.call.total_ns, text, track_of(slow.pid, slow.cpu))
        };
        Findings {
            heading: "Slowest calls".to_owned(),
            answer: String::new(),
            places: calls.iter().map(place).collect(),
        }
    }
}

pub fn place(start: u64, length: u64, text: String, track: Track) -> Place {
    Place { figure: format_nanos(length), text, time: start..start.saturating_add(length), track }
}
