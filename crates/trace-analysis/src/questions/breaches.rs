//! The spans, gaps and sections that pass a limit, each as soon as it has ended.
//!
//! It runs the observers of `time`, `why` and `latency`, so those find the same ones in a file.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use trace_format::format::SymbolTable;
use trace_format::{Event, Metadata, Record};

use super::{GapFinder, LatencyKind, LatencyRanker, SpanTimer};
use crate::endpoints::{Endpoint, Endpoints, Hit, Matcher, NoSuchField};
use crate::per_cpu::PerCpu;
use crate::sections::Section;
use crate::spans::{Key, Span};
use crate::subject::Subject;
use crate::{Context, Decoder, Observation, Observer, Pass, Threads, What};

/// More than one event can end.
const ALL: usize = 1 << 16;
/// Cancelled timers are never taken out, so the tables start afresh at this size.
const MOST_TIMERS: usize = 1 << 16;

/// What is held against a limit.
#[derive(Debug, Clone)]
pub enum Measure {
    /// The time from one event to another.
    Spans(Endpoints),
    /// The calls of this function in a function_graph trace.
    Calls(String),
    /// The time between a thread's hits.
    Gaps(Endpoint),
    Latency(LatencyKind),
    /// Any hit is a breach.
    Hits(Endpoint),
}

impl Measure {
    pub fn endpoints(&self) -> Endpoints {
        match self {
            Self::Spans(endpoints) => endpoints.clone(),
            Self::Gaps(end) | Self::Hits(end) => {
                Endpoints { from: end.clone(), ..Endpoints::default() }
            }
            Self::Calls(_) | Self::Latency(_) => Endpoints::default(),
        }
    }
}

/// Something that took too long, or a hit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Breach {
    /// Its time, as its answer gives it.
    pub ts: u64,
    pub duration_ns: u64,
    /// The time of the first event that a trace needs to show it.
    pub since: u64,
    /// The time of the last one.
    pub until: u64,
    pub pid: i32,
    pub cpu: u32,
    /// Breaches that overlap in one lane are one, as are the calls of a recursion.
    pub lane: Option<i64>,
}

impl Breach {
    pub fn new(ts: u64, duration_ns: u64, pid: i32, cpu: u32) -> Self {
        let until = ts.saturating_add(duration_ns);
        Self { ts, duration_ns, since: ts, until, pid, cpu, lane: None }
    }

    /// Whether the two are parts of one delay.
    pub fn is_one_with(&self, other: &Self) -> bool {
        let overlaps = self.ts < other.until && other.ts < self.until;
        overlaps && self.lane.is_some() && self.lane == other.lane
    }
}

#[allow(clippy::large_enum_variant, reason = "one value exists")]
enum Finder<'a> {
    Spans(Box<SpanTimer>),
    Gaps(Box<GapFinder>),
    Latency(LatencyKind, Box<LatencyRanker<'a>>),
    Hits(Vec<Breach>),
}

/// Takes events in order of time.
pub struct BreachFinder<'a> {
    /// The threads whose breaches count.
    pub subject: Subject,
    /// Whether a span or gap of theirs has begun.
    pub has_seen_hit: bool,
    decoder: Decoder<'a>,
    matcher: Matcher,
    threads: Threads,
    finder: Finder<'a>,
    armings: Armings,
    limit_ns: u64,
}

impl<'a> BreachFinder<'a> {
    pub fn new(
        metadata: &'a Arc<Metadata>,
        measure: &Measure,
        limit_ns: u64,
    ) -> Result<Self, NoSuchField> {
        // Parsing the kernel's symbols takes time and memory, and most measures need none.
        static NO_SYMBOLS: LazyLock<SymbolTable> = LazyLock::new(SymbolTable::default);
        let finder = match measure {
            Measure::Spans(_) => Finder::Spans(SpanTimer::new(&NO_SYMBOLS, None, ALL).into()),
            Measure::Calls(name) => {
                Finder::Spans(SpanTimer::new(metadata.symbols(), Some(name), ALL).into())
            }
            Measure::Gaps(_) => Finder::Gaps(GapFinder::new(ALL, Some(limit_ns)).into()),
            &Measure::Latency(kind) => {
                let symbols = if kind.is_wait() { &NO_SYMBOLS } else { metadata.symbols() };
                Finder::Latency(kind, LatencyRanker::new(symbols, Some(kind), ALL).into())
            }
            Measure::Hits(_) => Finder::Hits(Vec::new()),
        };
        let mut finder = Self {
            subject: Subject::default(),
            has_seen_hit: false,
            decoder: Decoder::new(metadata),
            matcher: Matcher::new(&measure.endpoints(), metadata.formats())?,
            threads: Threads::new(vec![Arc::clone(metadata)]),
            finder,
            armings: Armings::default(),
            limit_ns,
        };
        finder.take();
        Ok(finder)
    }

    /// Gives the breaches that `event` ends.
    #[inline]
    pub fn observe(&mut self, event: Event<'_>) -> Vec<Breach> {
        let (record, hit) = (Record::Event(event), self.matcher.hit(&event));
        let seen = self.decoder.decode(&record);
        self.subject.observe(&seen);
        let is_hit = hit.begins.is_some() || matches!(seen.what, What::CallEntry { .. });
        self.has_seen_hit |= is_hit && self.subject.covers(&seen);
        if matches!(self.finder, Finder::Latency(LatencyKind::Timer, _)) {
            self.armings.observe(&seen);
        }
        let pass = Pass { event: Some(event), threads: &self.threads, hit, subject: &self.subject };
        self.finder.observe(&seen, &pass);
        self.take()
    }

    /// Takes an edge of a loss, from a [`LossReplay`](crate::LossReplay).
    pub fn observe_edge(&mut self, edge: &Observation<'_>) {
        let (threads, subject) = (&self.threads, &self.subject);
        self.finder.observe(edge, &Pass { event: None, threads, hit: Hit::default(), subject });
    }

    /// Also tells the observer to keep nothing within the limit.
    #[inline]
    fn take(&mut self) -> Vec<Breach> {
        let limit_ns = self.limit_ns;
        match &mut self.finder {
            Finder::Spans(timer) => {
                let spans = timer.spans.longest().take_over(limit_ns).into_iter();
                Vec::from_iter(spans.map(|span| Breach {
                    lane: lane_of(&span),
                    ..Breach::new(span.ts, span.duration_ns, span.pid, span.cpu)
                }))
            }
            Finder::Gaps(finder) => {
                let gaps = finder.gaps.longest().take_over(limit_ns).into_iter();
                gaps.map(|(_, gap)| Breach::new(gap.ts, gap.duration_ns, gap.pid, gap.cpu))
                    .collect()
            }
            Finder::Latency(kind, ranker) => {
                let sections = ranker.take_over(limit_ns).into_iter();
                sections.map(|section| of_section(*kind, &section, &self.armings)).collect()
            }
            Finder::Hits(hits) => std::mem::take(hits),
        }
    }
}

impl Observer for Finder<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        match self {
            Self::Spans(timer) => timer.observe(seen, pass),
            Self::Gaps(finder) => finder.observe(seen, pass),
            Self::Latency(_, ranker) => ranker.observe(seen, pass),
            Self::Hits(hits) if pass.hit.begins.is_some() && pass.subject.covers(seen) => {
                let pid = if seen.context == Context::Task { seen.pid } else { 0 };
                hits.push(Breach::new(seen.ts, 0, pid, seen.cpu));
            }
            Self::Hits(_) => {}
        }
    }
}

/// A thread's calls nest. Its requests and its goroutines only run side by side.
fn lane_of(span: &Span) -> Option<i64> {
    let nests = !matches!(span.key, Key::Value(_)) && !span.key.is_goroutine();
    nests.then(|| Observation::new(span.ts, span.cpu, span.pid, What::Other).thread())
}

fn of_section(kind: LatencyKind, section: &Section, armings: &Armings) -> Breach {
    let Section { ts, duration_ns, pid, cpu, period_ns, .. } = *section;
    let breach = Breach::new(ts, duration_ns, pid, cpu);
    match kind {
        LatencyKind::Timer => {
            Breach { since: armings.tasks.get(&pid).map_or(ts, |&armed| armed.min(ts)), ..breach }
        }
        // One late timer gives a sample in its interrupt, and another in its thread.
        LatencyKind::Timerlat => Breach { lane: Some(cpu.into()), ..breach },
        LatencyKind::Osnoise | LatencyKind::Hwlat => {
            Breach { since: ts.saturating_sub(period_ns.max(duration_ns)), until: ts, ..breach }
        }
        _ => breach,
    }
}

/// When the timers that woke each task were armed. Only that event tells when one was due.
#[derive(Default)]
struct Armings {
    timers: FxHashMap<u64, u64>,
    running: PerCpu<Option<u64>>,
    tasks: FxHashMap<i32, u64>,
}

impl Armings {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>) {
        match seen.what {
            What::TimerStart { timer, .. } => {
                if self.timers.len() == MOST_TIMERS {
                    self.timers.clear();
                }
                self.timers.insert(timer, seen.ts);
            }
            What::TimerExpiry { timer, .. } => {
                *self.running.at(seen.cpu) = self.timers.remove(&timer);
            }
            What::TimerExit => *self.running.at(seen.cpu) = None,
            What::Wakeup { task, queue: None } => {
                if let Some(armed) = *self.running.at(seen.cpu) {
                    self.tasks.insert(task.pid, armed);
                }
            }
            _ => {}
        }
    }
}
