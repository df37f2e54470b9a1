//! One CPU's recent past: its tasks, handlers, critical sections and timers.

use super::thread::Completion;
use super::timeline::Timeline;
use super::timerlat::Noise;
use crate::causes::Name;
use crate::observation::{CodeSite, Observation, Switchable};
use crate::timers::Expiry;

const DEEPEST_NESTING: usize = 8;
/// A CPU has hundreds of thousands of shorter sections a second, which delay nobody.
const SHORTEST_SECTION_NS: u64 = 5_000;

/// A task's turn on the CPU.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slice {
    pub pid: i32,
    /// Its highest priority in that time.
    pub priority: i32,
    /// A task that the scheduler passed over for it, though that was ready and outranked it.
    pub passed_over: Option<i32>,
}

#[derive(Debug, Clone)]
pub(super) struct Handler {
    pub name: Name,
    pub soft: bool,
    pub start: u64,
    /// Whether it landed on code that could not be preempted.
    pub found_preemption_off: bool,
    /// The last time before it at which the CPU was seen with interrupts on.
    pub last_enabled: u64,
    /// The thread whose packet it receives.
    pub sender: Option<i32>,
}

/// A section with interrupts or preemption off.
#[derive(Debug, Clone, Copy)]
pub(super) struct Off {
    pub pid: i32,
    pub site: CodeSite,
}

#[derive(Debug, Default)]
pub(super) struct Cpu {
    /// `None` where events are missing.
    pub slices: Timeline<Option<Slice>>,
    /// The innermost handler.
    pub handlers: Timeline<Option<Handler>>,
    pub irqs_off: Timeline<Option<Off>>,
    pub preempt_off: Timeline<Option<Off>>,
    pub expiries: Timeline<Expiry>,
    /// The stacks that were taken in hard interrupts, each with the task under it.
    pub stacks: Timeline<(i32, Box<[u64]>)>,
    /// The latency of timerlat's interrupt, and the task under it.
    pub timerlat: Timeline<(u64, i32)>,
    /// By the time at which each ended.
    pub noise: Timeline<Noise>,
    pub open: Vec<Handler>,
    /// Real-time tasks that may be in its queue.
    pub real_time_queue: Vec<i32>,
    /// The thread that raised the pending `NET_RX`.
    pub sender: Option<i32>,
    /// The request that the running handler or thread has completed.
    pub completion: Option<Completion>,
    /// The task that has just gone to sleep, whose stack may follow.
    pub sleeper: Option<i32>,
    /// The time from which all its events are known, and that of its latest.
    pub known_since: u64,
    pub last_seen: u64,
    /// The time of its latest event with interrupts on.
    pub last_enabled: u64,
}

impl Cpu {
    pub(super) fn enter_interrupt(&mut self, seen: &Observation<'_>, soft: bool, name: Name) {
        // Softirqs nest in nothing, so any open handler has lost its exit.
        if soft || self.open.len() == DEEPEST_NESTING {
            self.open.clear();
        }
        let sender = if soft && &*name == "NET_RX" { self.sender.take() } else { None };
        let found_preemption_off = !soft && seen.preempt_depth > 0;
        let handler = Handler {
            name,
            soft,
            start: seen.ts,
            found_preemption_off,
            last_enabled: self.last_enabled,
            sender,
        };
        self.open.push(handler.clone());
        self.handlers.push(seen.ts, Some(handler));
        self.completion = None;
    }

    pub(super) fn leave_interrupt(&mut self, ts: u64, soft: bool) {
        if let Some(index) = self.open.iter().rposition(|handler| handler.soft == soft) {
            self.open.truncate(index);
            self.handlers.push(ts, self.open.last().cloned());
        }
        self.completion = None;
    }

    /// Ends what cannot last beyond a switch of tasks, or is unknown after a loss.
    pub(super) fn end_turn(&mut self, ts: u64) {
        // These have lost their exits, so their lengths are unknown.
        if !std::mem::take(&mut self.open).is_empty()
            && let Some(handler) = self.handlers.last_mut()
        {
            *handler = None;
        }
        self.completion = None;
        self.enable(ts, Switchable::Interrupts);
        self.enable(ts, Switchable::Preemption);
    }

    pub(super) fn disable(&mut self, seen: &Observation<'_>, what: Switchable, site: CodeSite) {
        let sections = self.sections(what);
        // The last one has lost its end.
        if let Some((_, Some(_))) = sections.last() {
            sections.pop();
        }
        // The idle task sleeps with both off.
        if seen.pid != 0 {
            sections.push(seen.ts, Some(Off { pid: seen.pid, site }));
        }
    }

    pub(super) fn enable(&mut self, ts: u64, what: Switchable) {
        let sections = self.sections(what);
        match sections.last() {
            Some((start, Some(_))) if ts.saturating_sub(start) < SHORTEST_SECTION_NS => {
                sections.pop();
            }
            Some((_, Some(_))) => sections.push(ts, None),
            _ => {}
        }
    }

    fn sections(&mut self, what: Switchable) -> &mut Timeline<Option<Off>> {
        match what {
            Switchable::Interrupts => &mut self.irqs_off,
            Switchable::Preemption => &mut self.preempt_off,
        }
    }

    pub(super) fn forget_before(&mut self, ts: u64) {
        self.slices.forget_before(ts);
        self.handlers.forget_before(ts);
        self.irqs_off.forget_before(ts);
        self.preempt_off.forget_before(ts);
        self.expiries.forget_before(ts);
        self.stacks.forget_before(ts);
        self.timerlat.forget_before(ts);
        self.noise.forget_before(ts);
    }
}
