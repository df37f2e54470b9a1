//! Each turn of a thread on a CPU, with the waits before it, as `perf sched` counts them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::per_cpu::PerCpu;
use crate::scheduler::{Scheduler, Stretch, StretchKind, TaskState};
use crate::{Departure, Observation, What};

/// The time from a switch to a thread until the switch away from it.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    /// When it began, if the trace tells.
    pub start: Option<u64>,
    /// When and why the thread had last left a CPU.
    pub left: Option<(u64, Departure)>,
    /// Since when it had been ready to run.
    pub ready: Option<u64>,
}

/// What a switch ends.
#[derive(Debug, Clone)]
pub struct Change {
    /// The turn of the thread that leaves.
    pub turn: Turn,
    /// The wait for a CPU of the thread that comes. It is empty for one that was not met before.
    pub delay: Option<Range<u64>>,
}

#[derive(Debug, Default)]
pub struct Turns {
    scheduler: Scheduler,
    /// The current or the next turn of each thread, and of each CPU's idle task.
    turns: FxHashMap<i64, Turn>,
    running: PerCpu<Option<i32>>,
    /// Switches away from a thread that no switch had started.
    pub stray_switches: u64,
    /// The waits for a CPU during which events were lost.
    pub left_out: u64,
}

impl Turns {
    pub fn observe(&mut self, seen: &Observation<'_>) -> Option<Change> {
        let What::Switch { previous, departure, next } = seen.what else {
            self.scheduler.observe(seen, drop);
            return None;
        };
        let (mut start, mut delay) =
            (None, self.scheduler.task(next.pid).is_none().then_some(seen.ts));
        self.scheduler.observe(seen, |Stretch { start: since, kind, certain, .. }| match kind {
            StretchKind::Task { state: TaskState::Running, .. } => start = Some(since),
            StretchKind::Task { state: TaskState::Woken | TaskState::Preempted, .. } => {
                delay = certain.then_some(since);
                self.left_out += u64::from(!certain);
            }
            _ => {}
        });
        let was = self.running.at(seen.cpu).replace(next.pid);
        self.stray_switches += u64::from(was.is_some_and(|was| was != previous.pid));
        let key = |pid: i32| if pid == 0 { seen.processor() } else { pid.into() };
        let turn = Turn { start, ..self.turns.remove(&key(previous.pid)).unwrap_or_default() };
        if departure != Departure::Exited {
            // The idle task is always ready.
            let (left, ready) =
                (Some((seen.ts, departure)), (previous.pid == 0).then_some(seen.ts));
            self.turns.insert(key(previous.pid), Turn { start: None, left, ready });
        }
        let delay = delay.filter(|_| next.pid != 0);
        if delay.is_some() {
            self.turns.entry(key(next.pid)).or_default().ready = delay;
        }
        Some(Change { turn, delay: delay.map(|since| since..seen.ts) })
    }

    /// Events of the CPU were lost before `ts`. Any thread may have run there meanwhile.
    pub fn lose(&mut self, ts: u64, cpu: u32) {
        for edge in [What::LossBegins, What::Lost] {
            self.scheduler.observe(&Observation::new(ts, cpu, -1, edge), drop);
        }
        self.turns.clear();
        *self.running.at(cpu) = None;
    }
}
