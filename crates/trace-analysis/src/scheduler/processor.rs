//! One CPU: its task, its open interrupts and its recent past.

use std::collections::VecDeque;

use super::{Charge, NameKey, Stretch, StretchKind, TaskState};
use crate::causes::Waker;
use crate::observation::{Observation, TaskRef};

/// The slices that are remembered to explain a wait; time before them stays unexplained.
const HISTORY: usize = 2048;
const DEEPEST_NESTING: usize = 8;
/// The longest time between the copies of one event in two buffers.
const COPY_DELAY_NS: u64 = 100_000;

#[derive(Debug, Clone, Copy)]
struct Slice {
    start: u64,
    /// -1 if unknown.
    pid: i32,
    priority: i32,
}

#[derive(Debug)]
pub(super) struct Handler {
    pub(super) start: u64,
    pub(super) nested_ns: u64,
    pub(super) name: NameKey,
    soft: bool,
}

#[derive(Debug, Default)]
pub(super) struct Processor {
    /// Each slice ends where the next begins; the last is open.
    slices: VecDeque<Slice>,
    handlers: Vec<Handler>,
    pub(super) last_switch: Option<(i32, i32)>,
    /// Switches and losses so far: while it stays the same, so does the CPU's task.
    pub(super) changes: u64,
}

impl Processor {
    pub(super) fn is_fresh(&self, ts: u64) -> bool {
        self.slices.back().is_some_and(|slice| ts.saturating_sub(slice.start) < COPY_DELAY_NS)
    }

    /// The open slice, as if it ended at `end`.
    #[inline]
    pub(super) fn slice(&self, cpu: u32, end: u64) -> Option<Stretch> {
        let Slice { start, pid, priority } = *self.slices.back().filter(|slice| slice.pid >= 0)?;
        let kind = StretchKind::Task { state: TaskState::Running, priority, waker: Waker::Unknown };
        Some(Stretch { start, end, cpu, pid, kind, certain: true })
    }

    /// Returns the slice that ends, unless the trace lacks its start.
    #[inline]
    pub(super) fn switch(
        &mut self,
        seen: &Observation<'_>,
        previous: TaskRef<'_>,
        next: TaskRef<'_>,
    ) -> Option<Stretch> {
        // A filter may have hidden switches, and then it is unknown who ran for how long.
        if let Some(open) = self.slices.back_mut().filter(|open| open.pid != previous.pid) {
            open.pid = -1;
        }
        let ended = self.slice(seen.cpu, seen.ts);
        if self.slices.len() == HISTORY {
            self.slices.pop_front();
        }
        self.slices.push_back(Slice { start: seen.ts, pid: next.pid, priority: next.priority });
        self.handlers.clear();
        self.last_switch = Some((previous.pid, next.pid));
        self.changes += 1;
        ended
    }

    pub(super) fn forget(&mut self) {
        *self = Self { changes: self.changes + 1, ..Self::default() };
    }

    /// Splits a wait for this CPU among the tasks that had it.
    pub(super) fn blame(
        &self,
        cpu: u32,
        from: u64,
        mut until: u64,
        mut charge: impl FnMut(Charge, u64),
    ) {
        for &Slice { start, pid, priority } in self.slices.iter().rev() {
            let start = start.max(from);
            if start < until {
                let cause = if pid > 0 {
                    Charge::Preempted { pid, priority, cpu }
                } else {
                    Charge::Runnable
                };
                charge(cause, until - start);
                until = start;
            }
            if until <= from {
                return;
            }
        }
        charge(Charge::Runnable, until.saturating_sub(from));
    }

    pub(super) fn enter_interrupt(&mut self, start: u64, soft: bool, name: NameKey) {
        // Softirqs nest in nothing, so any open handler has lost its exit.
        if soft || self.handlers.len() == DEEPEST_NESTING {
            self.handlers.clear();
        }
        self.handlers.push(Handler { start, nested_ns: 0, name, soft });
    }

    pub(super) fn leave_interrupt(&mut self, end: u64, soft: bool) -> Option<Handler> {
        let index = self.handlers.iter().rposition(|handler| handler.soft == soft)?;
        self.handlers.truncate(index + 1);
        let handler = self.handlers.pop()?;
        if let Some(outer) = self.handlers.last_mut() {
            outer.nested_ns = outer.nested_ns.saturating_add(end.saturating_sub(handler.start));
        }
        Some(handler)
    }

    pub(super) fn innermost_interrupt(&self) -> Option<NameKey> {
        self.handlers.last().map(|handler| handler.name)
    }
}
