//! Times the spans between two events, such as a function's entry and its return.

use rustc_hash::FxHashMap;

use crate::causes::{Cause, Share};
use crate::distribution::{Distribution, Summary};
use crate::observation::Observation;
use crate::scheduler::{Mark, Scheduler};
use crate::top::Top;

/// The most spans that one thread, and all keys together, may have open. When more begin, the
/// older half is counted as unfinished, so that an end that never comes cannot fill memory.
const MOST_NESTED: usize = 1 << 14;
const MOST_KEYS: usize = 1 << 17;

/// What ties an end to its beginning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// The thread. Spans nest, so an end belongs to the latest beginning.
    Thread,
    /// A value that both events carry. A second beginning with it replaces the first.
    Value(u128),
}

/// One span.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// When it began.
    pub ts: u64,
    /// Its length.
    pub duration_ns: u64,
    /// The thread that began it.
    pub pid: i32,
    /// The CPU on which it began.
    pub cpu: u32,
    /// What paired its events.
    pub key: Key,
    /// Where the thread's time went, largest first.
    pub causes: Vec<Share>,
}

/// The spans of a trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SpanReport {
    /// Their lengths; `None` without a span.
    pub wall: Option<Summary>,
    /// The time that their thread ran, of the spans that one thread began and ended. `None` if
    /// the trace has no `sched_switch`.
    pub on_cpu: Option<Summary>,
    /// The longest, longest first.
    pub slowest: Vec<Span>,
    /// Beginnings without an end.
    pub unfinished: u64,
    /// Ends without a beginning.
    pub unstarted: u64,
    /// Pairs left out because events between them were lost.
    pub left_out: u64,
}

/// Pairs beginnings with ends. Give the [`Scheduler`] each observation first.
#[derive(Debug)]
pub struct Spans {
    nested: FxHashMap<i64, Vec<Mark>>,
    keyed: FxHashMap<u128, Mark>,
    wall: Distribution,
    on_cpu: Distribution,
    slowest: Top<Span>,
    unfinished: u64,
    unstarted: u64,
    left_out: u64,
}

impl Spans {
    /// Keeps the `top` longest spans.
    pub fn new(top: usize) -> Self {
        Self {
            nested: FxHashMap::default(),
            keyed: FxHashMap::default(),
            wall: Distribution::default(),
            on_cpu: Distribution::default(),
            slowest: Top::new(top),
            unfinished: 0,
            unstarted: 0,
            left_out: 0,
        }
    }

    /// `seen` begins a span.
    #[inline]
    pub fn begin(&mut self, seen: &Observation<'_>, key: Key, scheduler: &mut Scheduler) {
        let mark = scheduler.mark(seen);
        match key {
            Key::Thread => {
                let open = self.nested.entry(seen.thread()).or_default();
                if open.len() == MOST_NESTED {
                    self.unfinished += open.drain(..MOST_NESTED / 2).count() as u64;
                }
                open.push(mark);
            }
            Key::Value(value) => {
                if self.keyed.len() == MOST_KEYS {
                    self.give_up_older_keys();
                }
                self.unfinished += u64::from(self.keyed.insert(value, mark).is_some());
            }
        }
    }

    /// `seen` ends a span.
    #[inline]
    pub fn end(&mut self, seen: &Observation<'_>, key: Key, scheduler: &Scheduler) {
        let mark = match key {
            Key::Thread => self.nested.get_mut(&seen.thread()).and_then(Vec::pop),
            Key::Value(value) => self.keyed.remove(&value),
        };
        let Some(mark) = mark else { return self.unstarted += 1 };
        if key == Key::Thread && scheduler.has_exited_since(&mark) {
            self.unfinished += 1;
            self.unstarted += 1;
        } else if scheduler.is_whole_since(&mark, seen) {
            self.measure(&mark, seen, key, scheduler);
        } else {
            self.left_out += 1;
        }
    }

    #[inline]
    fn measure(&mut self, mark: &Mark, seen: &Observation<'_>, key: Key, scheduler: &Scheduler) {
        let duration_ns = seen.ts.saturating_sub(mark.ts);
        self.wall.add(duration_ns);
        scheduler.explain(mark, seen, |cause, time_ns| {
            if matches!(cause, Cause::Running) {
                self.on_cpu.add(time_ns);
            }
        });
        self.slowest.offer(duration_ns, || {
            let causes = scheduler.ledger_since(mark, seen).into_largest_first();
            Span { ts: mark.ts, duration_ns, pid: mark.pid, cpu: mark.cpu, key, causes }
        });
    }

    #[cold]
    fn give_up_older_keys(&mut self) {
        let mut times: Vec<_> = self.keyed.values().map(|mark| mark.ts).collect();
        let middle = *times.select_nth_unstable(MOST_KEYS / 2).1;
        self.keyed.retain(|_, mark| mark.ts > middle);
        self.unfinished += (MOST_KEYS - self.keyed.len()) as u64;
    }

    /// The spans so far; those still open count as unfinished.
    pub fn finish(self, scheduler: &Scheduler) -> SpanReport {
        let open = self.nested.values().map(Vec::len).sum::<usize>() + self.keyed.len();
        let mut slowest = self.slowest.into_longest_first();
        if !scheduler.saw_switches() {
            slowest.iter_mut().for_each(|span| span.causes.clear());
        }
        SpanReport {
            wall: self.wall.summary(),
            on_cpu: self.on_cpu.summary().filter(|_| scheduler.saw_switches()),
            slowest,
            unfinished: self.unfinished + open as u64,
            unstarted: self.unstarted,
            left_out: self.left_out,
        }
    }
}
