//! Follows function_graph's entries and exits, thread by thread.

use std::ops::Range;

use trace_format::format::SymbolTable;

use crate::losses::{LossMoment, LossWatch};
use crate::observation::{Departure, Observation, What};
use crate::per_cpu::PerCpu;
use crate::sweep::{ThreadTable, sweep};

/// Far beyond the kernel's return stack; a deeper record is damaged.
const DEEPEST: usize = 1024;
const SLEEPERS: &[&str] =
    &["schedule", "__schedule", "schedule_timeout", "io_schedule", "schedule_idle", "__switch_to"];

/// The system call that a kernel function such as `__x64_sys_fsync` stands for.
pub(crate) fn system_call_of(function: &str) -> Option<&str> {
    let (wrapper, name) = function.split_once("sys_").or_else(|| function.split_once("SyS_"))?;
    let is_wrapper = wrapper.is_empty() || wrapper.starts_with("__") && wrapper.ends_with('_');
    // While system calls are traced, 32-bit ARM enters them all through `__sys_trace`.
    name.split('.').next().filter(|name| is_wrapper && !name.starts_with("trace"))
}

/// A call that has returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call<'a> {
    /// An address in the function.
    pub function: u64,
    /// The functions open around it, outermost first; 0 for one whose entry the trace lacks.
    pub callers: &'a [u64],
    /// When it began.
    pub ts: u64,
    /// Its length, by the kernel's own measure where the trace has it.
    pub total_ns: u64,
    /// That, less the traced calls within it.
    pub self_ns: u64,
    /// The part of its length for which the thread was off the CPU.
    pub asleep_ns: u64,
    /// The thread.
    pub pid: i32,
    /// The CPU on which it returned.
    pub cpu: u32,
    /// Whether the trace has its entry. Under `tracing_thresh` it has none.
    pub(crate) has_entry: bool,
    /// False if events may have been lost since its entry.
    pub certain: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Frame {
    ts: u64,
    cpu: u32,
    cpu_changes: u64,
    children_ns: u64,
    /// Interrupts that came between the tracer's making this frame and its entry record. They are
    /// booked to the caller, until the call's length shows that its clock was running by then.
    early_ns: u64,
    /// The thread's `asleep_ns` at the entry.
    asleep_before: u64,
    loss_moment: LossMoment,
}

#[derive(Debug, Default)]
struct Thread {
    functions: Vec<u64>,
    frames: Vec<Frame>,
    last_ts: u64,
    asleep_ns: u64,
    switched_out: Option<u64>,
    /// The calls in which it exited never return.
    has_exited: bool,
}

/// Pairs entries with exits. A call belongs to its thread, so it may end on another CPU.
#[derive(Debug, Default)]
pub struct CallTracker {
    threads: ThreadTable<i64, Thread>,
    losses: LossWatch,
    /// Each CPU's switches and losses so far.
    cpu_changes: PerCpu<u64>,
    resumption: Vec<Range<u64>>,
    /// Functions that sleep in themselves when the calls within them are not traced.
    sleepers: Vec<Range<u64>>,
    saw_switch: bool,
    saw_entry: bool,
    abandoned: u64,
}

impl CallTracker {
    /// A tracker for the kernel that has these symbols. They tell time asleep where the trace has
    /// no `sched_switch`.
    pub fn new(symbols: &SymbolTable) -> Self {
        let is_sleeper = |name: &str| SLEEPERS.contains(&name);
        let (resumption, sleepers) =
            (code_of(symbols, is_resumption), code_of(symbols, is_sleeper));
        Self { resumption, sleepers, ..Self::default() }
    }

    /// Takes the next observation, and gives the call that it ends.
    #[inline(always)]
    pub fn observe(&mut self, seen: &Observation<'_>) -> Option<Call<'_>> {
        match seen.what {
            What::CallEntry { function, depth } if depth < DEEPEST => {
                self.enter(seen, function, depth)
            }
            What::CallExit { function, depth, duration_ns } if depth < DEEPEST => {
                return self.leave(seen, function, depth, duration_ns);
            }
            What::Switch { previous, departure, next } => {
                self.switch(seen, previous.pid, departure, next.pid)
            }
            What::LossBegins | What::Lost => {
                self.losses.edge(seen.cpu, matches!(seen.what, What::LossBegins));
                *self.cpu_changes.at(seen.cpu) += 1;
            }
            _ => {}
        }
        None
    }

    /// Whether the trace has had an entry.
    pub(crate) fn saw_entries(&self) -> bool {
        self.saw_entry
    }

    /// The calls that were entered and have not returned, or whose exit the trace lacks.
    pub(crate) fn unfinished(&self) -> u64 {
        self.abandoned + self.threads.values().map(|thread| known(&thread.functions)).sum::<u64>()
    }

    #[inline]
    fn enter(&mut self, seen: &Observation<'_>, function: u64, depth: usize) {
        self.saw_entry = true;
        sweep(&mut self.threads, |_, thread| {
            self.abandoned += if thread.has_exited { thread.resize(0) } else { 0 };
            !thread.functions.is_empty()
        });
        let thread = self.threads.entry(seen.thread()).or_default();
        let is_early = thread.functions.get(depth) == Some(&0);
        let early_ns =
            thread.frames.get(depth).filter(|_| is_early).map_or(0, |frame| frame.children_ns);
        self.abandoned += thread.resize(depth);
        if !self.saw_switch && thread.last_ts > 0 && holds(&self.resumption, function) {
            thread.sleep(seen.ts.saturating_sub(thread.last_ts));
        }
        thread.last_ts = seen.ts;
        thread.functions.push(function);
        thread.frames.push(Frame {
            ts: seen.ts,
            cpu: seen.cpu,
            cpu_changes: *self.cpu_changes.at(seen.cpu),
            children_ns: 0,
            early_ns,
            asleep_before: thread.asleep_ns,
            loss_moment: self.losses.now(),
        });
    }

    #[inline]
    fn leave(
        &mut self,
        seen: &Observation<'_>,
        function: u64,
        depth: usize,
        duration_ns: Option<u64>,
    ) -> Option<Call<'_>> {
        let thread = self.threads.entry(seen.thread()).or_default();
        self.abandoned += thread.resize(depth + 1);
        thread.last_ts = seen.ts;
        let (entered, frame) = (thread.functions.pop()?, thread.frames.pop()?);
        let has_entry = entered == function;
        self.abandoned += u64::from(!has_entry && entered != 0);
        let total_ns = duration_ns.or(has_entry.then(|| seen.ts.saturating_sub(frame.ts)))?;
        let before_entry_ns = total_ns.saturating_sub(seen.ts.saturating_sub(frame.ts));
        let early_ns = if before_entry_ns > frame.early_ns / 2 { frame.early_ns } else { 0 };
        let children_ns = frame.children_ns.saturating_add(early_ns);
        let self_ns = total_ns.saturating_sub(children_ns);
        // An interrupt just before the exit record is among the children, but not in the total.
        thread.add_to_caller(total_ns.max(children_ns) - early_ns);
        if !self.saw_switch
            && thread.asleep_ns == frame.asleep_before
            && holds(&self.sleepers, function)
        {
            thread.sleep(self_ns);
        }
        let never_left = self.saw_switch
            && (seen.cpu, *self.cpu_changes.at(seen.cpu)) == (frame.cpu, frame.cpu_changes);
        Some(Call {
            function,
            callers: &thread.functions,
            ts: if has_entry { frame.ts } else { seen.ts.saturating_sub(total_ns) },
            total_ns,
            self_ns,
            asleep_ns: (thread.asleep_ns - frame.asleep_before).min(total_ns),
            pid: seen.pid,
            cpu: seen.cpu,
            has_entry,
            certain: self.losses.is_whole_since(frame.loss_moment) || never_left,
        })
    }

    fn switch(&mut self, seen: &Observation<'_>, previous: i32, departure: Departure, next: i32) {
        self.saw_switch = true;
        *self.cpu_changes.at(seen.cpu) += 1;
        let key = |pid| Observation { pid, ..*seen }.thread();
        if let Some(thread) = self.threads.get_mut(&key(previous)) {
            thread.switched_out = Some(seen.ts);
            thread.has_exited = departure == Departure::Exited;
        }
        if let Some(thread) = self.threads.get_mut(&key(next))
            && let Some(since) = thread.switched_out.take()
        {
            thread.sleep(seen.ts.saturating_sub(since));
            thread.has_exited = false;
        }
    }
}

impl Thread {
    /// Makes `depth` calls open, and returns how many entries that gives up.
    #[inline]
    fn resize(&mut self, depth: usize) -> u64 {
        if self.functions.len() == depth {
            return 0;
        }
        let abandoned = known(self.functions.get(depth..).unwrap_or_default());
        // An interrupt that hits the tracer itself runs inside a frame that has no records.
        let dropped = self.frames.drain(depth.min(self.frames.len())..);
        let orphans_ns = dropped.fold(0u64, |sum, frame| sum.saturating_add(frame.children_ns));
        self.add_to_caller(orphans_ns);
        self.functions.resize(depth, 0);
        self.frames.resize(depth, Frame { asleep_before: self.asleep_ns, ..Frame::default() });
        abandoned
    }

    #[inline]
    fn add_to_caller(&mut self, time_ns: u64) {
        if let Some(caller) = self.frames.last_mut() {
            caller.children_ns = caller.children_ns.saturating_add(time_ns);
        }
    }

    fn sleep(&mut self, time_ns: u64) {
        self.asleep_ns = self.asleep_ns.saturating_add(time_ns);
    }
}

fn known(functions: &[u64]) -> u64 {
    functions.iter().filter(|&&function| function != 0).count() as u64
}

/// Whether this is the first function that a thread runs when it is back on a CPU.
pub(crate) fn is_resumption(function: &str) -> bool {
    function.starts_with("finish_task_switch")
}

/// The addresses of the functions whose names are `wanted`.
pub(crate) fn code_of(symbols: &SymbolTable, wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    let functions = symbols.iter().filter(|symbol| wanted(symbol.name));
    functions.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size)).collect()
}

#[inline]
pub(crate) fn holds(ranges: &[Range<u64>], address: u64) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}
