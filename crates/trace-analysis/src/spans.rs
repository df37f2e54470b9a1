//! Times the spans between two events, such as a function's entry and its return.

mod frame;
mod stack;
mod tally;

use rustc_hash::FxHashMap;

use self::frame::Step;
pub use self::frame::{EVENT_ENDINGS, Frame, FrameFields};
pub use self::stack::Times;
use self::stack::{Open, Stack};
use self::tally::Tally;
use crate::causes::Share;
use crate::distribution::Summary;
use crate::observation::Observation;
use crate::scheduler::{Mark, Scheduler};
use crate::subject::Subject;
use crate::sweep::{ThreadTable, sweep};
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
    /// A call's place on its stack, so that an end finds its beginning even if others have none.
    Frame(Frame),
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
    /// The start and end of a span of about the median length, to compare the longest with.
    pub usual: Option<(u64, u64)>,
    /// Beginnings without an end.
    pub unfinished: u64,
    /// Ends without a beginning.
    pub unstarted: u64,
    /// Pairs left out because events between them were lost.
    pub left_out: u64,
    /// The time of the spans that lie in no other. The totals of `wall` and `on_cpu` count the time of
    /// a nested span again.
    pub outermost: Times,
    /// Those of `unfinished` that are over: an exception or `longjmp` left them, or an exit that has
    /// no probe. Only [`Key::Frame`] tells.
    pub abandoned: u64,
    /// Those of `unfinished` that were dropped because too many were open.
    pub given_up: u64,
    /// When the oldest span of a thread that may still be running began.
    pub open_since: Option<u64>,
    /// Pairs left out under [`Spans::doubting`].
    pub doubted: u64,
    /// The signs that ends are missing from the spans that were paired by thread.
    pub doubts: Doubts,
}

/// What a pass over a trace has seen of ends that are missing without a mark, as the returns are that
/// a return probe drops.
#[derive(Debug, Clone, Default)]
pub struct Doubts {
    /// For each thread that went on from an unfinished span, when the oldest such began.
    since: FxHashMap<i64, u64>,
    /// Whether a thread went on from an unfinished span to another, which may then have got its end.
    pub(crate) has_buried_span: bool,
    /// The most spans that were open at once.
    pub(crate) most_open: usize,
}

/// What spans nest in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Thread(i64),
    Goroutine(u64),
}

impl Owner {
    #[inline]
    fn of(seen: &Observation<'_>, frame: Option<Frame>) -> Self {
        match frame {
            Some(Frame { goroutine: goroutine @ 1.., .. }) => Self::Goroutine(goroutine),
            _ => Self::Thread(seen.thread()),
        }
    }
}

/// Pairs beginnings with ends. Give the [`Scheduler`] each observation first.
#[derive(Debug)]
pub struct Spans {
    stacks: ThreadTable<Owner, Stack>,
    keyed: FxHashMap<u128, Mark>,
    tally: Tally,
    doubts: Doubts,
    /// How many spans that go by thread are open.
    open: usize,
}

impl Spans {
    /// Keeps the `top` longest spans.
    pub fn new(top: usize) -> Self {
        let tally = Tally::new(top);
        Self {
            stacks: ThreadTable::default(),
            keyed: FxHashMap::default(),
            tally,
            doubts: Doubts::default(),
            open: 0,
        }
    }

    /// Counts only the spans that begin on the CPUs of `subject`.
    #[doc(hidden)]
    pub fn select_cpus(&mut self, subject: &Subject) {
        self.tally.subject = subject.clone();
    }

    /// Keeps every span that is measured, until [`Self::take_ended`] takes it.
    #[doc(hidden)]
    pub fn keep_each(&mut self) {
        self.tally.ended.get_or_insert_default();
    }

    /// The spans that have ended since the last call, innermost first.
    #[doc(hidden)]
    pub fn take_ended(&mut self) -> impl Iterator<Item = Span> {
        self.tally.ended.iter_mut().flat_map(|ended| ended.drain(..))
    }

    pub(crate) fn longest(&mut self) -> &mut Top<Span> {
        &mut self.tally.slowest
    }

    pub(crate) fn restart(&mut self, top: usize) {
        let subject = std::mem::take(&mut self.tally.subject);
        *self = Self::new(top);
        self.tally.subject = subject;
    }

    /// For a second pass: leaves out the pairs that an end which the first pass missed may have shifted.
    pub fn doubting(mut self, first_pass: &Doubts) -> Self {
        self.doubts.since.clone_from(&first_pass.since);
        self
    }

    /// `seen` begins a span.
    #[inline]
    pub fn begin(&mut self, seen: &Observation<'_>, key: Key, scheduler: &mut Scheduler) {
        let frame = match key {
            Key::Thread => None,
            Key::Frame(frame) => Some(frame),
            Key::Value(value) => {
                if self.keyed.len() == MOST_KEYS {
                    self.give_up_older_keys();
                }
                let replaced = self.keyed.insert(value, scheduler.mark(seen));
                return self.tally.unfinished +=
                    replaced.map_or(0, |mark| self.tally.weight(mark.cpu));
            }
        };
        sweep(&mut self.stacks, |_, stack| !stack.open().is_empty());
        let stack = self.stacks.entry(Owner::of(seen, frame)).or_default();
        match frame {
            Some(frame) if !self.tally.is_new_call(stack, frame, seen, scheduler) => return,
            Some(_) => {}
            None => {
                self.open += 1;
                self.doubts.most_open = self.doubts.most_open.max(self.open);
            }
        }
        if stack.open().len() == MOST_NESTED {
            stack.drop_oldest(MOST_NESTED / 2);
            self.tally.give_up(MOST_NESTED / 2);
        }
        stack.push(scheduler.mark(seen), frame);
    }

    /// `seen` ends a span.
    #[inline]
    pub fn end(&mut self, seen: &Observation<'_>, key: Key, scheduler: &Scheduler) {
        match key {
            Key::Thread => self.end_latest(seen, scheduler),
            Key::Frame(frame) => self.end_call(seen, frame, scheduler),
            Key::Value(value) => match self.keyed.remove(&value) {
                Some(mark) => {
                    let times = self.tally.measure(&mark, seen, key, scheduler);
                    self.tally.outermost.add(times.unwrap_or_default());
                }
                None => self.tally.unstarted += self.tally.weight(seen.cpu),
            },
        }
    }

    #[inline]
    fn end_latest(&mut self, seen: &Observation<'_>, scheduler: &Scheduler) {
        let stack = self.stacks.get_mut(&Owner::Thread(seen.thread()));
        let Some(stack) = stack.filter(|stack| !stack.open().is_empty()) else {
            return self.tally.unstarted += self.tally.weight(seen.cpu);
        };
        self.open -= 1;
        let index = stack.open().len() - 1;
        if self.doubts.since.get(&seen.thread()).is_some_and(|&since| seen.ts >= since) {
            stack.remove(index);
            self.tally.doubted += 1;
        } else {
            self.tally.close(stack, index, seen, Key::Thread, scheduler);
        }
    }

    #[inline]
    fn end_call(&mut self, seen: &Observation<'_>, frame: Frame, scheduler: &Scheduler) {
        let mut has_ended = false;
        if let Some(stack) = self.stacks.get_mut(&Owner::of(seen, Some(frame))) {
            while let Some((index, open)) = stack.find(frame)
                && (frame.step == Step::Return || open.returns_to(frame))
            {
                self.tally.close(stack, index, seen, Key::Frame(frame), scheduler);
                has_ended = true;
            }
        }
        // What the function tail-calls has other callers too.
        if !has_ended && frame.step == Step::Return {
            self.tally.unstarted += self.tally.weight(seen.cpu);
        }
    }

    #[cold]
    fn give_up_older_keys(&mut self) {
        let mut times: Vec<_> = self.keyed.values().map(|mark| mark.ts).collect();
        let middle = *times.select_nth_unstable(MOST_KEYS / 2).1;
        self.keyed.retain(|_, mark| mark.ts > middle);
        self.tally.give_up(MOST_KEYS - self.keyed.len());
    }

    /// The spans so far; those still open count as unfinished.
    pub fn finish(self, scheduler: &Scheduler) -> SpanReport {
        let Self { stacks, keyed, tally, mut doubts, .. } = self;
        let is_selected = |mark: &Mark| tally.subject.has_cpu(mark.cpu);
        let open = || stacks.values().flat_map(Stack::open).filter(|open| is_selected(&open.mark));
        // A marked loss explains a missing end.
        let is_unexplained = |open: &&Open| !scheduler.has_lost_events_since(&open.mark);
        let may_run = |open: &&Open| !open.is_outlived && !scheduler.has_exited_since(&open.mark);
        let oldest_buried = |(owner, stack): (&Owner, &Stack)| {
            let buried = stack
                .open()
                .iter()
                .filter(is_unexplained)
                .find(|open| open.is_buried && open.frame.is_none());
            if let Owner::Thread(thread) = owner { Some((*thread, buried?.mark.ts)) } else { None }
        };
        doubts.since = stacks.iter().filter_map(oldest_buried).collect();
        doubts.has_buried_span = !doubts.since.is_empty();
        let mut slowest = tally.slowest.into_longest_first();
        if !scheduler.saw_switches() {
            slowest.iter_mut().for_each(|span| span.causes.clear());
        }
        let wall = tally.wall.summary();
        let usual = wall.as_ref().map(|wall| tally.latest[wall.median_ns.max(1).ilog2() as usize]);
        SpanReport {
            wall,
            usual: usual.filter(|(start, end)| start < end),
            on_cpu: tally.on_cpu.summary().filter(|_| scheduler.saw_switches()),
            slowest,
            unfinished: tally.unfinished
                + (open().count() + keyed.values().filter(|mark| is_selected(mark)).count()) as u64,
            unstarted: tally.unstarted,
            left_out: tally.left_out,
            outermost: tally.outermost,
            abandoned: tally.abandoned + open().filter(|open| open.is_outlived).count() as u64,
            given_up: tally.given_up,
            open_since: open()
                .filter(is_unexplained)
                .filter(may_run)
                .map(|open| open.mark.ts)
                .min(),
            doubted: tally.doubted,
            doubts,
        }
    }
}

impl Key {
    /// Whether the span is a goroutine's, so that its thread's time says nothing of it.
    pub fn is_goroutine(self) -> bool {
        matches!(self, Self::Frame(Frame { goroutine: 1.., .. }))
    }
}
