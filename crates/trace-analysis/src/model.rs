//! The model of a trace: thread states, slices, wakeups and counters, whatever recorded it.
//!
//! ```no_run
//! use trace_analysis::model::{self, Fact};
//!
//! let trace = trace_format::Trace::open("trace.dat")?;
//! model::read(&trace, |fact, threads| {
//!     if let Fact::Slice(slice) = fact {
//!         println!("{} in {}: {} ns", slice.name, threads.name(slice.pid), slice.end - slice.start);
//!     }
//! });
//! # Ok::<(), trace_format::Error>(())
//! ```

#[doc(hidden)]
pub mod pairing;

use std::borrow::Cow;

use trace_format::format::SymbolTable;
use trace_format::{Event, RecordSource};

use crate::calls::CallTracker;
use crate::losses::LossWatch;
use crate::scheduler::{Scheduler, Stretch, StretchKind, TaskState};
use crate::sections::{CriticalSections, Origin};
use crate::survey::Survey;
use crate::symbols::Symbols;
use crate::{Observation, Observer, Pass, Question, Switchable, Threads, Waker, What};
use pairing::{Edge, Pairing};

/// One thing that a trace tells. It is given when it ends.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Fact<'a> {
    /// A thread was in one state.
    State(ThreadState),
    /// Something began and ended.
    Slice(Slice<'a>),
    /// A quantity took a new value.
    Counter(Counter<'a>),
}

/// A time that a thread spent in one state. A [`TaskState::Woken`] one is a wakeup.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ThreadState {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The CPU; for a thread that was off its CPU, the one it ran on next or, asleep, last.
    pub cpu: u32,
    /// The thread; 0 is the idle task.
    pub pid: i32,
    /// The state.
    pub state: TaskState,
    /// What ended a sleep, or began a wakeup.
    pub waker: Waker,
}

/// Something with a beginning and an end.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Slice<'a> {
    /// What it is.
    pub kind: SliceKind,
    /// The function, call, handler, probe or marker.
    pub name: &'a str,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The CPU on which it ended.
    pub cpu: u32,
    /// The thread that made it, or that it interrupted.
    pub pid: i32,
    /// The thread's slices of its kind that are open around it.
    pub depth: usize,
}

/// The kinds of [`Slice`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SliceKind {
    /// A kernel call that function_graph saw.
    Call,
    /// A system call.
    SystemCall,
    /// An interrupt's handler.
    Interrupt,
    /// A softirq.
    SoftIrq,
    /// From a probe `NAME` to `NAME__return`.
    Probe,
    /// From a marker `B|PID|NAME` to its `E`.
    Marker,
    /// Interrupts were off. Its name is the function that turned them off.
    InterruptsOff,
    /// Preemption was off.
    PreemptionOff,
}

/// A reading of a quantity.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Counter<'a> {
    /// `cpu_frequency` (kHz), `cpu_idle` (the state, or -1 when awake), or a marker's name.
    pub name: &'a str,
    /// The CPU that it describes, if it describes one.
    pub cpu: Option<u32>,
    /// When it was read.
    pub ts: u64,
    /// The value.
    pub value: i64,
}

/// Gives `take` every fact of a trace. What lost events could falsify is left out.
pub fn read(source: &impl RecordSource, take: impl FnMut(Fact<'_>, &Threads)) {
    struct Reader<'a, F>(Model<'a>, F);
    impl<F: FnMut(Fact<'_>, &Threads)> Observer for Reader<'_, F> {
        fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
            self.0.observe(seen, pass.event, |fact| self.1(fact, pass.threads));
        }
    }
    let mut survey = Survey::default();
    source.read(|record| survey.observe(&record));
    let symbols = Symbols::of(source);
    let reader = Reader(Model::new(&symbols), take);
    let done = Question::default().ask_around(source, &survey.finish(source), reader);
    let Reader(model, mut take) = done.observer;
    model.finish(|fact| take(fact, &done.threads));
}

#[doc(hidden)]
pub struct Model<'a> {
    symbols: &'a SymbolTable,
    scheduler: Scheduler,
    calls: CallTracker,
    critical: [(SliceKind, CriticalSections<'a>); 2],
    pairing: Pairing,
    losses: LossWatch,
    last_ts: u64,
}

impl<'a> Model<'a> {
    pub fn new(symbols: &'a SymbolTable) -> Self {
        let critical = |kind, what| (kind, CriticalSections::new(what, symbols, 0));
        Self {
            symbols,
            scheduler: Scheduler::default(),
            calls: CallTracker::new(symbols),
            critical: [
                critical(SliceKind::InterruptsOff, Switchable::Interrupts),
                critical(SliceKind::PreemptionOff, Switchable::Preemption),
            ],
            pairing: Pairing::default(),
            losses: LossWatch::default(),
            last_ts: 0,
        }
    }

    pub fn observe(
        &mut self,
        seen: &Observation<'_>,
        event: Option<Event<'_>>,
        mut take: impl FnMut(Fact<'_>),
    ) {
        self.scheduler.observe(seen, |stretch| take_stretch(stretch, &mut take));
        let Observation { ts: end, cpu, pid, .. } = *seen;
        if let Some(call) = self.calls.observe(seen).filter(|call| call.certain) {
            let name = &*function_name(self.symbols, call.function);
            let (start, end) = (call.ts, call.ts.saturating_add(call.total_ns));
            let (kind, depth) = (SliceKind::Call, call.callers.len());
            take(Fact::Slice(Slice { kind, name, start, end, cpu, pid, depth }));
        }
        for (kind, sections) in &mut self.critical {
            sections.observe(seen);
            if let Some((start, pid, origin)) = sections.take_ended() {
                let name = &*match origin {
                    Origin::Code(site) => function_name(self.symbols, site.address),
                    _ => "the idle loop".into(),
                };
                take(Fact::Slice(Slice { kind: *kind, name, start, end, cpu, pid, depth: 0 }));
            }
        }
        if matches!(seen.what, What::LossBegins | What::Lost) {
            self.losses.edge(cpu, matches!(seen.what, What::LossBegins));
        }
        let is_whole = self.losses.is_whole_since(self.losses.now());
        let take_edge = |edge: Edge<'_>| match edge {
            Edge::End(_, slice) if is_whole => take(Fact::Slice(slice)),
            Edge::Counter(counter) => take(Fact::Counter(counter)),
            _ => {}
        };
        match (seen.what, event) {
            (What::SyscallEntry(name), _) => {
                self.pairing.begin(SliceKind::SystemCall, name, seen.into(), take_edge)
            }
            (What::SyscallExit, _) => {
                self.pairing.end(SliceKind::SystemCall, None, seen.into(), take_edge)
            }
            // A thread may visit the blind CPU from anywhere.
            (What::LossBegins | What::Lost, _) => self.pairing.cut(None, take_edge),
            (What::Other | What::Idle(_), Some(event)) => self.pairing.observe(event, take_edge),
            _ => {}
        }
        if event.is_some() {
            self.last_ts = end;
        }
    }

    /// Gives the states that last until the trace's end.
    pub fn finish(&self, mut take: impl FnMut(Fact<'_>)) {
        self.scheduler.finish(self.last_ts, |stretch| take_stretch(stretch, &mut take));
    }
}

#[inline(always)]
fn take_stretch(stretch: Stretch, take: &mut impl FnMut(Fact<'_>)) {
    let Stretch { start, end, cpu, pid, kind, certain } = stretch;
    match kind {
        _ if !certain => {}
        StretchKind::Task { state, waker, .. } => {
            take(Fact::State(ThreadState { start, end, cpu, pid, state, waker }));
        }
        StretchKind::Interrupt { soft, name } => {
            let kind = if soft { SliceKind::SoftIrq } else { SliceKind::Interrupt };
            take(Fact::Slice(Slice { kind, name: &name, start, end, cpu, pid, depth: 0 }));
        }
    }
}

fn function_name(symbols: &SymbolTable, address: u64) -> Cow<'_, str> {
    symbols
        .lookup(address)
        .map_or_else(|| format!("{address:#x}").into(), |symbol| symbol.name.into())
}
