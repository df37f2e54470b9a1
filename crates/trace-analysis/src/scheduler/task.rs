//! One thread: its state, and while someone watches it, where its time goes.

use std::borrow::Cow;
use std::rc::Rc;

use super::processor::Processor;
use super::{Charge, Ledger, NameKey, Names, Stretch, StretchKind, WokenBy};
use crate::distribution::Totals;
use crate::losses::{LossMoment, LossWatch};
use crate::observation::{Departure, Frames, Observation, TaskRef, What, padded_comm, until_nul};
use crate::per_cpu::PerCpu;

/// What a task is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// It has a CPU.
    Running,
    /// It lost its CPU and is ready to go on.
    Preempted,
    /// It was woken and is ready to run.
    Woken,
    /// It waits, and a signal may wake it.
    Sleeping,
    /// It waits uninterruptibly.
    Blocked,
}

/// How a task that wakes again and again uses its CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rhythm {
    /// The average time that it runs after waking.
    pub run_ns: u64,
    /// The average time from one waking to the next.
    pub period_ns: u64,
    /// Whether every period is within half of that average.
    pub is_regular: bool,
}

/// What the scheduler's events have said of a thread.
#[derive(Debug, Default)]
pub struct Task {
    comm: [u8; 16],
    priority: i32,
    cpu: u32,
    pub(super) state: Option<TaskState>,
    since: u64,
    pub(super) loss_moment: LossMoment,
    pub(super) queue: Option<u32>,
    pub(super) waker: WokenBy,
    /// Time off the CPU before this is in the ledger already.
    settled: u64,
    pub(super) account: Option<Account>,
    /// Events that contradicted the state: the trace lacks some of this thread's switches.
    pub(super) doubts: u32,
    /// The threads that have ended under this id.
    pub(super) exits: u32,
    call: Option<NameKey>,
    /// The system call and the function of its sleep, by its stack.
    sleep_site: (Option<NameKey>, Option<NameKey>),
    /// The softirq in which it left its CPU.
    pub(super) softirq: Option<NameKey>,
    /// When it last began to run after a wait, if that is known, and how long it has run since.
    burst: (u64, u64),
    has_burst: bool,
    periods: Totals,
    run_ns: u64,
}

/// Where a thread's time goes. It is kept only while there is a mark on the thread.
#[derive(Debug)]
pub(super) struct Account {
    /// Shared with the marks, and copied on writing.
    pub(super) ledger: Rc<Ledger>,
    /// Each mark holds one of these.
    pub(super) watch: Rc<()>,
}

impl Account {
    pub(super) fn new(empty: &Rc<Ledger>) -> Self {
        Self { ledger: Rc::clone(empty), watch: Rc::new(()) }
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        Rc::strong_count(&self.watch) > 1
    }
}

impl Task {
    /// The latest name, if an event has given one.
    pub fn comm(&self) -> Option<Cow<'_, str>> {
        Some(String::from_utf8_lossy(until_nul(&self.comm))).filter(|comm| !comm.is_empty())
    }

    /// Its rhythm, once it has woken three times.
    pub fn rhythm(&self) -> Option<Rhythm> {
        let Totals { count, min_ns, max_ns, .. } = self.periods;
        let period_ns = self.periods.mean_ns();
        let is_regular =
            (max_ns - period_ns.min(max_ns)).max(period_ns.saturating_sub(min_ns)) <= period_ns / 2;
        (count >= 2).then(|| Rhythm { run_ns: self.run_ns / count, period_ns, is_regular })
    }

    /// Whether its state is older than the same event's copy in another buffer could be.
    pub(super) fn has_waited(&self, now: u64) -> bool {
        const LATEST_COPY_NS: u64 = 100_000;
        now.saturating_sub(self.since) > LATEST_COPY_NS
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.is_watched())
    }

    /// False once it has exited, and no mark can ask about that.
    pub(super) fn is_needed(&self) -> bool {
        self.exits == 0 || self.state.is_some() || self.is_watched()
    }

    pub(super) fn charge(&mut self, cause: Charge, time_ns: u64) {
        if let Some(account) = &mut self.account {
            Rc::make_mut(&mut account.ledger).add(cause, time_ns, 1);
        }
    }

    #[inline(always)]
    pub(super) fn stretch(
        &self,
        pid: i32,
        end: u64,
        losses: &LossWatch,
        names: &Names,
    ) -> Option<Stretch> {
        let (state, priority, waker) = (self.state?, self.priority, self.waker.named(names));
        let kind = StretchKind::Task { state, priority, waker };
        let certain = losses.is_whole_since(self.loss_moment);
        Some(Stretch { start: self.since, end, cpu: self.cpu, pid, kind, certain })
    }

    /// Books the time that it has been off the CPU, waiting in the queue of `cpu` if it was ready.
    #[inline]
    pub(super) fn settle(&mut self, now: u64, cpu: u32, processors: &PerCpu<Processor>) {
        let from = std::mem::replace(&mut self.settled, now);
        if self.is_watched() {
            self.book(from, now, cpu, processors);
        }
    }

    fn book(&mut self, from: u64, now: u64, cpu: u32, processors: &PerCpu<Processor>) {
        match (self.state, processors.get(cpu)) {
            (Some(TaskState::Sleeping | TaskState::Blocked), _) => {
                let (call, function) = std::mem::take(&mut self.sleep_site);
                let wait =
                    Charge::Waiting { call: call.or(self.call), function, waker: self.waker };
                self.charge(wait, now.saturating_sub(from));
            }
            (Some(TaskState::Preempted | TaskState::Woken), Some(processor)) => {
                processor.blame(cpu, from, now, |cause, time| self.charge(cause, time));
            }
            (Some(TaskState::Running) | None, _) => self.doubts += 1,
            (_, None) => self.charge(Charge::Runnable, now.saturating_sub(from)),
        }
    }

    #[inline]
    pub(super) fn leave(
        &mut self,
        seen: &Observation<'_>,
        task: TaskRef<'_>,
        departure: Departure,
        moment: LossMoment,
    ) {
        match (self.state, &mut self.burst) {
            (Some(TaskState::Running), (_, ran)) => {
                *ran = ran.saturating_add(seen.ts.saturating_sub(self.since));
            }
            (None, _) => {}
            _ => self.doubts += 1,
        }
        let state = match departure {
            Departure::Preempted => Some(TaskState::Preempted),
            Departure::Sleeping => Some(TaskState::Sleeping),
            Departure::Blocked => Some(TaskState::Blocked),
            Departure::Exited => None,
        };
        self.exits += u32::from(state.is_none());
        self.change(state, seen.ts, task, moment);
        self.queue = (departure == Departure::Preempted).then_some(seen.cpu);
        (self.waker, self.sleep_site) = (WokenBy::Unknown, (None, None));
        self.account.take_if(|account| !account.is_watched());
    }

    #[inline]
    pub(super) fn wake(
        &mut self,
        ts: u64,
        task: TaskRef<'_>,
        queue: Option<u32>,
        moment: LossMoment,
    ) {
        self.change(Some(TaskState::Woken), ts, task, moment);
        self.queue = queue;
    }

    #[inline]
    pub(super) fn arrive(&mut self, seen: &Observation<'_>, task: TaskRef<'_>, moment: LossMoment) {
        if self.state != Some(TaskState::Preempted) {
            let (start, ran) = std::mem::replace(&mut self.burst, (seen.ts, 0));
            if std::mem::replace(&mut self.has_burst, true) {
                self.periods.add(seen.ts.saturating_sub(start));
                self.run_ns = self.run_ns.saturating_add(ran);
            }
        }
        self.change(Some(TaskState::Running), seen.ts, task, moment);
        self.cpu = seen.cpu;
    }

    pub(super) fn forget_state(&mut self) {
        (self.state, self.has_burst, self.call) = (None, false, None);
    }

    #[inline]
    fn change(&mut self, state: Option<TaskState>, ts: u64, task: TaskRef<'_>, moment: LossMoment) {
        (self.state, self.since, self.settled, self.loss_moment) = (state, ts, ts, moment);
        self.priority = task.priority;
        self.comm = padded_comm(task.comm);
    }

    #[inline]
    pub(super) fn note_call(&mut self, what: &What<'_>, names: &mut Names) {
        let is_waiting = matches!(self.state, Some(TaskState::Sleeping | TaskState::Blocked));
        match what {
            What::SyscallEntry(name) if self.is_watched() => {
                self.call = Some(names.key(name.as_bytes()))
            }
            What::Stack(frames) if self.is_watched() && is_waiting => {
                let (call, function) = sleep_site(frames);
                let mut name = |text: &str| names.key(text.as_bytes());
                self.sleep_site = (call.map(&mut name), function.map(&mut name));
            }
            What::Stack(_) => {}
            _ => self.call = None,
        }
    }
}

/// The system call and the function that went to sleep, from the stack of a `sched_switch`.
fn sleep_site<'a>(frames: &Frames<'a>) -> (Option<&'a str>, Option<&'a str>) {
    let call = frames.functions().filter_map(crate::calls::system_call_of).last();
    let is_scheduler = |function: &&str| function.contains("schedule");
    let below_scheduler = frames.functions().skip_while(|function| !is_scheduler(function));
    (call, below_scheduler.into_iter().find(|function| !is_scheduler(function)))
}
