//! From an analysis's worst cases to delays, and from their explanations to one verdict.

use std::cmp::Reverse;
use std::ops::Range;

use trace_format::format::SymbolTable;

use super::stack::TaskStack;
use super::{CodePlace, Delay, Explanation, Kind, RootCause, Victim, length};
use crate::gaps::{Gap, GapReport};
use crate::observation::{NoiseSample, Switchable};
use crate::sections::{Origin, Section};
use crate::spans::{Key, SpanReport};

/// The delays that a verdict rests on.
#[derive(Debug, Clone, Default)]
pub struct Cases {
    /// The worst cases, and then those of usual length.
    delays: Vec<Delay>,
    worst: usize,
}

/// A cause, summed over the delays of which it is the root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The sums, with the chain of the delay in which it took longest.
    pub cause: RootCause,
    /// The number of those delays.
    pub delays: u64,
}

/// The explanations of an analysis's worst cases.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    /// One for each case, in their order.
    pub worst: Vec<Explanation>,
    /// Their roots, the weightiest first.
    pub findings: Vec<Finding>,
}

impl Cases {
    fn of(delays: impl Iterator<Item = Delay>) -> Self {
        let delays: Vec<_> = delays.collect();
        Self { worst: delays.len(), delays }
    }

    /// Why were the longest gaps longer than their threads' usual ones?
    pub fn of_gaps(report: &GapReport) -> Self {
        let victim = |pid| if pid == 0 { Victim::LastEvent } else { Victim::Thread(pid) };
        let mut cases = Self::of(report.longest.iter().map(|gap| Delay {
            time: span(gap.ts, gap.duration_ns),
            cpu: gap.cpu,
            victim: victim(gap.pid),
        }));
        for series in &report.series {
            let Some(pid) =
                series.pid.filter(|&pid| report.longest.iter().any(|gap| gap.pid == pid))
            else {
                continue;
            };
            let usual = series.usual.iter().cloned();
            cases.delays.extend(usual.map(|time| Delay {
                time,
                cpu: series.cpu,
                victim: victim(pid),
            }));
        }
        cases
    }

    /// What has kept a thread from its next hit?
    #[doc(hidden)]
    pub fn of_open_gap(gap: &Gap) -> Self {
        let time = span(gap.ts, gap.duration_ns);
        Self::of([Delay { time, cpu: gap.cpu, victim: Victim::Thread(gap.pid) }].into_iter())
    }

    /// What made the slowest spans slow, or if they do not stand out, what took their time?
    pub fn of_spans(report: &SpanReport) -> Self {
        let mut cases = Self::of(report.slowest.iter().map(|it| {
            // A span that stayed on its CPU may be an interrupt's, whatever thread it names.
            let is_threads = !matches!(it.key, Key::Value(_)) && it.pid != 0 && it.causes.len() > 1;
            let victim = if is_threads { Victim::Thread(it.pid) } else { Victim::LastEvent };
            Delay { time: span(it.ts, it.duration_ns), cpu: it.cpu, victim }
        }));
        let usual = report.usual.map(|(start, end)| start..end);
        cases.delays.extend(usual.map(|time| Delay { time, cpu: 0, victim: Victim::LastEvent }));
        cases
    }

    /// What delayed these wakeups, or these samples of timerlat or osnoise? `from_timer` says that
    /// each began when a timer was due.
    pub fn of_sections(sections: &[Section], from_timer: bool) -> Self {
        Self::of(sections.iter().map(|section| {
            let Section { ts, duration_ns, cpu, pid, period_ns, .. } = *section;
            let (time, victim) = match section.origin {
                Origin::Noise(NoiseSample::TIMER_INTERRUPT) => {
                    (span(ts, duration_ns), Victim::TimerInterrupt)
                }
                _ if from_timer => (span(ts, duration_ns), Victim::Sleeper(pid)),
                Origin::Noise(_) => (
                    ts.saturating_sub(period_ns.max(duration_ns))..ts,
                    Victim::Spinner { pid, noise_ns: duration_ns },
                ),
                _ => (span(ts, duration_ns), Victim::Thread(pid)),
            };
            Delay { time, cpu, victim }
        }))
    }

    /// What a [`Finder`](super::Finder) has to explain.
    pub fn delays(&self) -> &[Delay] {
        &self.delays
    }

    /// Takes the finder's explanations.
    pub fn answer(&self, mut worst: Vec<Explanation>) -> Answer {
        let usual = worst.split_off(self.worst.min(worst.len()));
        for (explanation, delay) in worst.iter_mut().zip(&self.delays) {
            let is_comparable = |usual: &Delay| match usual.victim {
                Victim::LastEvent => length(&delay.time) / 5 > length(&usual.time) / 4,
                victim => victim == delay.victim,
            };
            let own = usual.iter().zip(&self.delays[self.worst..]);
            let own: Vec<_> = own.filter(|(_, it)| is_comparable(it)).map(|it| it.0).collect();
            for part in &mut explanation.parts {
                let mut times: Vec<_> = own.iter().map(|usual| time_like(part, usual)).collect();
                times.sort_unstable();
                part.usual_ns = times.get(times.len() / 2).copied().unwrap_or(0);
            }
            explanation.sort();
        }
        Answer::of(worst)
    }
}

impl Answer {
    /// Sections with `switchable` off are their own cause; with `None`, they are hwlat's stalls.
    pub fn of_sections(
        sections: &[Section],
        switchable: Option<Switchable>,
        symbols: &SymbolTable,
    ) -> Self {
        let explain = |section: &Section| {
            let mut cause = RootCause::new(match switchable {
                Some(Switchable::Interrupts) => Kind::IrqsOff,
                Some(Switchable::Preemption) => Kind::PreemptOff,
                None => Kind::Hardware,
            });
            (cause.cpu, cause.total_ns) = (Some(section.cpu), section.duration_ns);
            cause.pid = switchable.and(Some(section.pid));
            if let Origin::Code(site) = section.origin {
                cause.stack = vec![site.address, site.parent];
                cause.at =
                    TaskStack { symbols, frames: &cause.stack }.place().map(CodePlace::Kernel);
            }
            let time = span(section.ts, section.duration_ns);
            Explanation { time, parts: vec![cause], timerlat: None }
        };
        Self::of(sections.iter().map(explain).collect())
    }

    fn of(worst: Vec<Explanation>) -> Self {
        Self::grouped(worst, RootCause::is_like)
    }

    /// Sums the roots that are `alike` into one finding.
    pub(super) fn grouped(
        worst: Vec<Explanation>,
        alike: fn(&RootCause, &RootCause) -> bool,
    ) -> Self {
        let mut roots: Vec<_> = worst.iter().filter_map(Explanation::root).collect();
        roots.sort_by_key(|root| Reverse(root.excess_ns()));
        // Each delay weighs by its square, so that a heap of jitter does not bury a few long ones.
        let mut findings: Vec<(Finding, u128)> = Vec::new();
        for root in roots {
            let weight =
                u128::from(root.excess_ns() / if may_be_stall(root) { 2 } else { 1 }).pow(2);
            match findings.iter_mut().find(|(finding, _)| alike(&finding.cause, root)) {
                Some((finding, sum)) => {
                    finding.cause.add(root);
                    finding.delays += 1;
                    *sum = sum.saturating_add(weight);
                }
                None => findings.push((Finding { cause: root.clone(), delays: 1 }, weight)),
            }
        }
        let weights = || findings.iter().map(|(finding, weight)| (&finding.cause, *weight));
        let mut ranked = Vec::from_iter(&findings);
        ranked.sort_by_cached_key(|(own, weight)| {
            Reverse((own.cause.weight_with_kin(weights()), *weight))
        });
        Self { findings: ranked.into_iter().map(|(finding, _)| finding.clone()).collect(), worst }
    }
}

/// Whether it is what a stall of the whole machine looks like, wherever that lands.
fn may_be_stall(root: &RootCause) -> bool {
    match root.kind {
        Kind::Interrupts => root.name.as_deref().is_some_and(|name| name.contains("timer")),
        kind => matches!(kind, Kind::TimerLate | Kind::Runnable | Kind::Unknown),
    }
}

pub(super) fn span(start: u64, duration_ns: u64) -> Range<u64> {
    start..start.saturating_add(duration_ns)
}

fn time_like(part: &RootCause, usual: &Explanation) -> u64 {
    let is_same_task =
        |it: &RootCause| it.pid == part.pid || it.comm.is_some() && it.comm == part.comm;
    let like = usual.parts.iter().filter(|it| it.is_same_work(part) && is_same_task(it));
    like.map(|it| it.total_ns).sum()
}
