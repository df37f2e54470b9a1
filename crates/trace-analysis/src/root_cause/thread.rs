//! One thread's recent past: its states, what ended its waits, and its entries into the kernel.

use super::timeline::Timeline;
use crate::causes::Name;
use crate::observation::{Departure, TaskRef, until_nul};
use crate::timers::Expiry;

/// What ended a wait.
#[derive(Debug, Clone)]
pub(super) enum Wake {
    /// The trace has no wakeup.
    Unseen,
    /// A thread's own doing. A packet that it sent to this machine counts.
    Task(i32),
    Timer(Expiry),
    /// A handler, or a softirq, that did not run for a thread.
    Interrupt {
        name: Option<Name>,
        cpu: u32,
    },
}

/// A block request that has just been completed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Completion {
    /// When it was issued, and by which thread.
    pub issue: Option<(u64, i32)>,
}

#[derive(Debug, Clone)]
pub(super) struct Sleep {
    pub wake: Wake,
    /// The request that the waker had just completed.
    pub completion: Option<Completion>,
    pub stack: Box<[u64]>,
}

impl Sleep {
    fn new() -> Self {
        Self { wake: Wake::Unseen, completion: None, stack: Box::default() }
    }
}

#[derive(Debug, Clone)]
pub(super) enum State {
    Running {
        cpu: u32,
    },
    /// `cpu` is known once it is in that CPU's queue.
    Ready {
        cpu: Option<u32>,
        priority: i32,
        is_woken: bool,
    },
    Asleep(Box<Sleep>),
    Unknown,
}

/// What a thread's time on a CPU goes to.
#[derive(Debug, Clone)]
pub(super) enum Activity {
    Plain,
    /// `has_ended` is false while the call's return has not been seen.
    Call {
        name: Name,
        has_ended: bool,
    },
    /// No event marks a fault's end. `ip` is 0 if unknown.
    Fault {
        ip: u64,
    },
    Work {
        function: u64,
    },
}

#[derive(Debug, Default)]
pub(super) struct Thread {
    pub states: Timeline<State>,
    pub activities: Timeline<Activity>,
    pub priority: Option<i32>,
    comm: Vec<u8>,
    pub is_kernel_thread: bool,
    /// Whether the trace has the returns of its system calls.
    pub has_calls: bool,
    /// A wakeup that began while the thread was still on its way to sleep.
    early_wake: Option<(Wake, Option<Completion>)>,
}

impl Thread {
    pub(super) fn state(&self) -> Option<&State> {
        self.states.last().map(|(_, state)| state)
    }

    pub(super) fn comm(&self) -> Name {
        String::from_utf8_lossy(&self.comm).into()
    }

    /// Whether the kernel runs it to do the work of interrupts.
    pub(super) fn serves_interrupts(&self) -> bool {
        [&b"ksoftirqd/"[..], b"ktimers/", b"irq/"].iter().any(|name| self.comm.starts_with(name))
    }

    fn describe(&mut self, task: TaskRef<'_>) {
        self.priority = Some(task.priority);
        until_nul(task.comm).clone_into(&mut self.comm);
    }

    pub(super) fn was_running(&mut self, since: u64, cpu: u32) {
        if matches!(self.state(), None | Some(State::Unknown)) {
            self.states.push(since, State::Running { cpu });
        }
    }

    /// `known_since` is the time from which the CPU's switches are all known.
    pub(super) fn leave(
        &mut self,
        ts: u64,
        cpu: u32,
        task: TaskRef<'_>,
        departure: Departure,
        known_since: u64,
    ) {
        self.describe(task);
        match self.states.last_mut() {
            Some(State::Running { .. }) => {}
            None | Some(State::Unknown) => self.states.push(known_since, State::Running { cpu }),
            // A filter hid its arrival.
            Some(state) => *state = State::Unknown,
        }
        let state = match departure {
            Departure::Preempted => {
                self.early_wake = None;
                State::Ready { cpu: Some(cpu), priority: task.priority, is_woken: false }
            }
            Departure::Sleeping | Departure::Blocked => State::Asleep(Box::new(Sleep::new())),
            Departure::Exited => State::Unknown,
        };
        self.states.push(ts, state);
    }

    pub(super) fn arrive(&mut self, ts: u64, cpu: u32, task: TaskRef<'_>) {
        self.describe(task);
        self.early_wake = None;
        match self.states.last_mut() {
            Some(State::Ready { cpu: queue, .. }) => _ = queue.get_or_insert(cpu),
            Some(state @ State::Running { .. }) => *state = State::Unknown,
            _ => {}
        }
        self.states.push(ts, State::Running { cpu });
    }

    /// `queue` is given by `sched_wakeup`, and not by the `sched_waking` before it.
    pub(super) fn wake(
        &mut self,
        ts: u64,
        task: TaskRef<'_>,
        queue: Option<u32>,
        cause: (Wake, Option<Completion>),
        known_since: u64,
    ) {
        self.describe(task);
        if matches!(self.state(), None | Some(State::Unknown)) {
            self.states.push(known_since, State::Asleep(Box::new(Sleep::new())));
        }
        match self.states.last_mut() {
            Some(State::Asleep(sleep)) => {
                let early = self.early_wake.take().filter(|_| queue.is_some());
                (sleep.wake, sleep.completion) = early.unwrap_or(cause);
                let priority = task.priority;
                self.states.push(ts, State::Ready { cpu: queue, priority, is_woken: true });
            }
            Some(State::Ready { cpu, is_woken: true, .. }) => *cpu = queue.or(*cpu),
            Some(State::Running { .. }) => self.early_wake = queue.is_none().then_some(cause),
            _ => {}
        }
    }

    pub(super) fn migrate(&mut self, ts: u64, to: u32) {
        // A wakeup that has not chosen its CPU yet never waited on the old one.
        if let Some(&State::Ready { cpu: Some(_), priority, .. }) = self.state() {
            self.states.push(ts, State::Ready { cpu: Some(to), priority, is_woken: false });
        }
    }

    pub(super) fn leave_call(&mut self, ts: u64) {
        self.has_calls = true;
        if let Some(Activity::Call { has_ended, .. }) = self.activities.last_mut() {
            *has_ended = true;
        }
        self.activities.push(ts, Activity::Plain);
    }

    /// The activity at `ts`, and all the time for which it holds. A call counts only if the trace
    /// would show its return.
    pub(super) fn activity_at(&self, ts: u64) -> Option<(std::ops::Range<u64>, &Activity)> {
        self.activities.at(ts).filter(|(time, activity)| match activity {
            Activity::Call { has_ended, .. } => {
                *has_ended || self.has_calls && time.end == u64::MAX
            }
            _ => true,
        })
    }
}
