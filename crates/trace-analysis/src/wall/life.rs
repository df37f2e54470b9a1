//! One thread's time, from its first event to its last.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Activity, Purpose, WokenBy};
use crate::Threads;
use crate::causes::{Name, Waker};
use crate::scheduler::{Stretch, StretchKind, TaskState};
use crate::stack_table::{Stack, StackTable};

/// The functions by which a timer wakes a task that sleeps or has a timeout.
const TIMER_WAKERS: [&str; 4] =
    ["hrtimer_wakeup", "process_timeout", "timerfd_tmrproc", "posix_timer_fn"];
/// The functions that call the handler of an interrupt, a softirq or a timer.
const DISPATCHERS: [&str; 6] = [
    "__handle_irq_event_percpu",
    "handle_percpu_devid_irq",
    "handle_softirqs",
    "__do_softirq",
    "__hrtimer_run_queues",
    "call_timer_fn",
];

/// A turn on a CPU with this many samples is shared out among its own. Shorter turns are pooled,
/// since most of them have none.
const SAMPLES_OF_LONG_TURN: u64 = 3;

type Samples = FxHashMap<Stack, u64>;
type Times = FxHashMap<(Stack, Activity), u64>;

#[derive(Default)]
pub(super) struct Life {
    pub(super) has_stacks: bool,
    times: Times,
    booked_until: Option<u64>,
    /// Whether the time up to its first stretch is a sleep. Any other gap is unknown.
    began_asleep: bool,
    unknown_ns: u64,
    short_turns_ns: u64,
    short_turns: Samples,
    this_turn: Samples,
    /// The latest sample, whose stack may be yet to come.
    sample: Option<Stack>,
    absence: Absence,
}

/// The time since the thread last left its CPU. Its stack can come as late as its return.
#[derive(Default)]
struct Absence {
    stack: Stack,
    rival: Option<Name>,
    asleep_ns: u64,
    blocked_ns: u64,
    ready_ns: u64,
    woken_by: Option<WokenBy>,
    waker_stack: Stack,
    was_woken: bool,
    has_ended: bool,
}

impl Life {
    pub(super) fn asleep_since(start: u64) -> Self {
        Self { booked_until: Some(start), began_asleep: true, ..Self::default() }
    }

    pub(super) fn book(&mut self, stretch: &Stretch, counted: &Range<u64>, threads: &Threads) {
        let StretchKind::Task { state, waker, .. } = &stretch.kind else { return };
        self.reach(stretch.start, counted);
        let time_ns = overlap(self.booked_until.unwrap_or(0)..stretch.end, counted);
        self.booked_until = self.booked_until.max(Some(stretch.end));
        self.absence.has_ended |= !matches!(state, TaskState::Sleeping | TaskState::Blocked);
        let absence = &mut self.absence;
        let sum = match state {
            _ if !stretch.certain => &mut self.unknown_ns,
            TaskState::Running => return self.end_turn(time_ns),
            TaskState::Preempted | TaskState::Woken => &mut absence.ready_ns,
            TaskState::Sleeping => &mut absence.asleep_ns,
            TaskState::Blocked => &mut absence.blocked_ns,
        };
        *sum = sum.saturating_add(time_ns);
        if absence.woken_by.is_none() {
            absence.woken_by = match waker {
                Waker::Task(pid) => Some(WokenBy::thread(*pid, threads)),
                Waker::Interrupt(name) => Some(WokenBy::Interrupt(name.clone())),
                Waker::Unknown => None,
            };
        }
    }

    /// Books the time up to `ts` that no stretch has covered.
    pub(super) fn reach(&mut self, ts: u64, counted: &Range<u64>) {
        let gap_ns = overlap(self.booked_until.unwrap_or(ts)..ts, counted);
        let is_sleep = std::mem::take(&mut self.began_asleep);
        let sum = if is_sleep { &mut self.absence.asleep_ns } else { &mut self.unknown_ns };
        *sum = sum.saturating_add(gap_ns);
        self.booked_until = self.booked_until.max(Some(ts));
    }

    /// Whether this wakeup is the first of its wait.
    pub(super) fn wake(&mut self) -> bool {
        !std::mem::replace(&mut self.absence.was_woken, true)
    }

    pub(super) fn begin_sample(&mut self, counts: bool) {
        if let Some(stack) = std::mem::replace(&mut self.sample, counts.then(Stack::default)) {
            *self.this_turn.entry(stack).or_default() += 1;
        }
    }

    pub(super) fn take_stack(&mut self, purpose: Purpose, half: Stack) {
        self.has_stacks |= !matches!(purpose, Purpose::Waking(_));
        match purpose {
            Purpose::Sample => self.sample.iter_mut().for_each(|stack| stack.join(half)),
            Purpose::Wait(_) => self.absence.stack.join(half),
            Purpose::Waking(_) => self.absence.waker_stack.join(half),
        }
    }

    pub(super) fn begin_absence(&mut self, rival: Option<Name>, stacks: &StackTable) {
        let past = std::mem::replace(&mut self.absence, Absence { rival, ..Absence::default() });
        let woken_by = match past.woken_by {
            Some(WokenBy::Interrupt(name)) => interrupt(stacks.kernel(past.waker_stack), name),
            Some(woken_by) => woken_by,
            None if past.has_ended => WokenBy::Unknown,
            None => WokenBy::Nothing,
        };
        self.add(past.stack, Activity::Asleep(woken_by.clone()), past.asleep_ns);
        self.add(past.stack, Activity::Blocked(woken_by), past.blocked_ns);
        self.add(past.stack, Activity::Ready(past.rival), past.ready_ns);
    }

    pub(super) fn into_times(mut self, stacks: &StackTable) -> Times {
        self.begin_absence(None, stacks);
        self.end_turn(0);
        self.add(Stack::default(), Activity::Unknown, self.unknown_ns);
        let samples = std::mem::take(&mut self.short_turns);
        self.share_out(self.short_turns_ns, samples);
        self.times
    }

    fn end_turn(&mut self, time_ns: u64) {
        self.begin_sample(false);
        let samples = std::mem::take(&mut self.this_turn);
        if samples.values().sum::<u64>() >= SAMPLES_OF_LONG_TURN {
            return self.share_out(time_ns, samples);
        }
        self.short_turns_ns = self.short_turns_ns.saturating_add(time_ns);
        samples
            .into_iter()
            .for_each(|(stack, count)| *self.short_turns.entry(stack).or_default() += count);
    }

    /// To the last nanosecond. Without a sample, the time has no stack.
    fn share_out(&mut self, mut left_ns: u64, samples: Samples) {
        let mut samples_left: u64 = samples.values().sum();
        for (stack, count) in samples {
            let time_ns =
                (u128::from(left_ns) * u128::from(count) / u128::from(samples_left)) as u64;
            (left_ns, samples_left) = (left_ns - time_ns, samples_left - count);
            self.add(stack, Activity::Running, time_ns);
        }
        self.add(Stack::default(), Activity::Running, left_ns);
    }

    fn add(&mut self, stack: Stack, activity: Activity, time_ns: u64) {
        if time_ns > 0 {
            let sum = self.times.entry((stack, activity)).or_default();
            *sum = sum.saturating_add(time_ns);
        }
    }
}

fn overlap(time: Range<u64>, counted: &Range<u64>) -> u64 {
    time.end.min(counted.end).saturating_sub(time.start.max(counted.start))
}

/// The waker's stack says more than the name of its interrupt.
fn interrupt(stack: &[Name], name: Option<Name>) -> WokenBy {
    if stack.iter().any(|function| TIMER_WAKERS.contains(&&**function)) {
        return WokenBy::Timer;
    }
    let call = stack.windows(2).find(|call| DISPATCHERS.contains(&&*call[1]));
    WokenBy::Interrupt(call.map(|call| call[0].clone()).or(name))
}
