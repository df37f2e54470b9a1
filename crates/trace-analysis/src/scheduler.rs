//! Who ran on each CPU, and what each task did meanwhile.

mod ledger;
mod marks;
mod names;
mod processor;
mod task;

use std::rc::Rc;

use crate::causes::{Name, Waker};
use crate::losses::LossWatch;
use crate::observation::{Context, Departure, Observation, TaskRef, What, until_nul};
use crate::per_cpu::PerCpu;
use crate::sweep::{ThreadTable, sweep};
use ledger::WokenBy;
pub(crate) use ledger::{Charge, Item, Ledger};
pub(crate) use marks::Mark;
use names::NameKey;
pub(crate) use names::Names;
use processor::Processor;
pub use task::{Rhythm, Task, TaskState};

/// A stretch of time that has just ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The CPU; for a task that was off its CPU, the one it ran on next or, asleep, last.
    pub cpu: u32,
    /// The task, or the one that was interrupted; 0 is the idle task, -1 an unknown one.
    pub pid: i32,
    /// What it was.
    pub kind: StretchKind,
    /// False if lost events may hide a change within it.
    pub certain: bool,
}

/// The kinds of [`Stretch`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum StretchKind {
    /// A task was in this state. The `Running` stretches are also the CPUs' slices; the idle task
    /// has no others.
    Task {
        /// The state.
        state: TaskState,
        /// The task's kernel priority.
        priority: i32,
        /// For a wait and for [`TaskState::Woken`], what woke the task.
        waker: Waker,
    },
    /// A handler ran, including the handlers nested in it. A softirq that lost its CPU has a stretch
    /// for each turn.
    Interrupt {
        /// Whether it is a softirq.
        soft: bool,
        /// The handler, vector or softirq.
        name: Name,
    },
}

/// Follows scheduler and interrupt events. Its memory grows with living tasks and with CPUs.
#[derive(Debug, Default)]
pub struct Scheduler {
    tasks: ThreadTable<i32, Task>,
    processors: PerCpu<Processor>,
    names: Names,
    /// Shared by every account that nothing has been charged to.
    empty_ledger: Rc<Ledger>,
    losses: LossWatch,
    saw_switch: bool,
    saw_interrupt: bool,
    saw_wakeup: bool,
}

impl Scheduler {
    /// Takes the next observation, and gives `emit` each stretch that it ends.
    #[inline(always)]
    pub fn observe(&mut self, seen: &Observation<'_>, mut emit: impl FnMut(Stretch)) {
        match seen.what {
            What::Switch { previous, departure, next } => {
                self.switch(seen, previous, departure, next, &mut emit);
            }
            What::Wakeup { task, queue } => self.wake(seen, task, queue, &mut emit),
            What::Migration { pid, to } => self.migrate(seen.ts, pid, to),
            What::InterruptEntry { soft, name } => {
                self.saw_interrupt = true;
                let name = self.names.key(until_nul(name));
                self.processors.at(seen.cpu).enter_interrupt(seen.ts, soft, name);
            }
            What::InterruptExit { soft } => _ = self.leave_interrupt(seen, soft, &mut emit),
            What::SyscallEntry(_) | What::SyscallExit | What::Stack(_) => {
                if let Some(task) = self.tasks.get_mut(&seen.pid) {
                    task.note_call(&seen.what, &mut self.names);
                }
            }
            What::LossBegins | What::Lost => self.lose(seen, &mut emit),
            _ => {}
        }
    }

    /// Gives `emit` the stretches that are still open at `end`, the time of the last event.
    pub fn finish(&self, end: u64, mut emit: impl FnMut(Stretch)) {
        self.processors.iter().filter_map(|(cpu, on)| on.slice(cpu, end)).for_each(&mut emit);
        let off_cpu = self.tasks.iter().filter(|(_, task)| task.state != Some(TaskState::Running));
        let mut off_cpu = Vec::from_iter(off_cpu);
        off_cpu.sort_unstable_by_key(|&(pid, _)| pid);
        let open = off_cpu
            .into_iter()
            .filter_map(|(&pid, task)| task.stretch(pid, end, &self.losses, &self.names));
        open.for_each(emit);
    }

    /// What the scheduler's events have said of a thread. Among thousands of threads, those that
    /// have exited are forgotten.
    pub fn task(&self, pid: i32) -> Option<&Task> {
        self.tasks.get(&pid)
    }

    /// Whether the trace has had a `sched_switch`; without one, all time counts as running.
    pub fn saw_switches(&self) -> bool {
        self.saw_switch
    }

    /// Whether the trace has had a wakeup.
    pub fn saw_wakeups(&self) -> bool {
        self.saw_wakeup
    }

    /// Whether the trace has had an interrupt's or a softirq's entry.
    pub fn saw_interrupts(&self) -> bool {
        self.saw_interrupt
    }

    fn switch(
        &mut self,
        seen: &Observation<'_>,
        previous: TaskRef<'_>,
        departure: Departure,
        next: TaskRef<'_>,
        emit: &mut impl FnMut(Stretch),
    ) {
        self.saw_switch = true;
        let processor = self.processors.at(seen.cpu);
        // Two buffers of one file may both hold the event.
        if processor.last_switch == Some((previous.pid, next.pid)) && processor.is_fresh(seen.ts) {
            return;
        }
        // On a real-time kernel a softirq can lose the CPU. It goes on when its task is back.
        let softirq = match seen.context {
            Context::SoftIrq => self.leave_interrupt(seen, true, emit),
            _ => None,
        };
        self.processors.at(seen.cpu).switch(seen, previous, next).into_iter().for_each(&mut *emit);
        sweep(&mut self.tasks, |_, task| task.is_needed());
        if previous.pid != 0 {
            let task = self.tasks.entry(previous.pid).or_default();
            task.leave(seen, previous, departure, self.losses.now());
            task.softirq = softirq;
        }
        if next.pid != 0 {
            let task = self.tasks.entry(next.pid).or_default();
            if task.state != Some(TaskState::Running) {
                let stretch = task.stretch(next.pid, seen.ts, &self.losses, &self.names);
                stretch.into_iter().for_each(|stretch| emit(Stretch { cpu: seen.cpu, ..stretch }));
            }
            task.settle(seen.ts, task.queue.unwrap_or(seen.cpu), &self.processors);
            if let Some(name) = task.softirq.take()
                && self.losses.is_whole_since(task.loss_moment)
            {
                self.processors.at(seen.cpu).enter_interrupt(seen.ts, true, name);
            }
            task.arrive(seen, next, self.losses.now());
        }
    }

    fn wake(
        &mut self,
        seen: &Observation<'_>,
        woken: TaskRef<'_>,
        queue: Option<u32>,
        emit: &mut impl FnMut(Stretch),
    ) {
        self.saw_wakeup = true;
        sweep(&mut self.tasks, |_, task| task.is_needed());
        let task = self.tasks.entry(woken.pid).or_default();
        match task.state {
            // Only a sleeper gets a `sched_waking`, so it has run on a CPU that the trace lacks.
            Some(TaskState::Woken) if queue.is_none() && task.has_waited(seen.ts) => {
                task.doubts += 1
            }
            Some(TaskState::Woken) if self.losses.is_whole_since(task.loss_moment) => {
                task.queue = queue.or(task.queue);
                return;
            }
            Some(TaskState::Running | TaskState::Preempted)
                if self.losses.is_whole_since(task.loss_moment) =>
            {
                return;
            }
            _ => {}
        }
        task.waker = match seen.context {
            Context::Task if seen.pid != 0 => WokenBy::Task(seen.pid),
            _ => WokenBy::Interrupt(self.processors.at(seen.cpu).innermost_interrupt()),
        };
        if matches!(task.state, Some(TaskState::Sleeping | TaskState::Blocked)) {
            task.stretch(woken.pid, seen.ts, &self.losses, &self.names).into_iter().for_each(emit);
            task.settle(seen.ts, seen.cpu, &self.processors);
        }
        task.wake(seen.ts, woken, queue, self.losses.now());
    }

    fn migrate(&mut self, ts: u64, pid: i32, to: u32) {
        let Some(task) = self.tasks.get_mut(&pid) else { return };
        if matches!(task.state, Some(TaskState::Woken | TaskState::Preempted)) {
            // A wakeup that has not chosen its CPU yet never waited on the old one.
            if let Some(queue) = task.queue {
                task.settle(ts, queue, &self.processors);
            }
            task.queue = Some(to);
        }
    }

    /// Gives the handler's name.
    fn leave_interrupt(
        &mut self,
        seen: &Observation<'_>,
        soft: bool,
        emit: &mut impl FnMut(Stretch),
    ) -> Option<NameKey> {
        let handler = self.processors.at(seen.cpu).leave_interrupt(seen.ts, soft)?;
        if let Some(task) = self.tasks.get_mut(&seen.pid).filter(|task| task.is_watched()) {
            let own_ns = seen.ts.saturating_sub(handler.start).saturating_sub(handler.nested_ns);
            task.charge(Charge::Interrupt(handler.name), own_ns);
        }
        let kind = StretchKind::Interrupt { soft, name: self.names.name(handler.name) };
        let Observation { ts: end, cpu, pid, .. } = *seen;
        emit(Stretch { start: handler.start, end, cpu, pid, kind, certain: true });
        Some(handler.name)
    }

    fn lose(&mut self, seen: &Observation<'_>, emit: &mut impl FnMut(Stretch)) {
        let begins = matches!(seen.what, What::LossBegins);
        self.losses.edge(seen.cpu, begins);
        let processor = self.processors.at(seen.cpu);
        if let Some(slice) = processor.slice(seen.cpu, seen.ts) {
            if let Some(task) = self.tasks.get_mut(&slice.pid) {
                task.forget_state();
            }
            emit(Stretch { certain: begins, ..slice });
        }
        processor.forget();
    }
}
