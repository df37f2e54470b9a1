//! Where a thread's time goes.

use std::rc::Rc;

/// The name of an interrupt, a system call or a function.
pub type Name = Rc<str>;

/// What a thread was doing, or what kept it from running.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It ran. Interrupts that the trace does not show count as this too.
    Running,
    /// It was ready, and another task had its CPU.
    Preempted {
        /// That task.
        pid: i32,
        /// That task's kernel priority, the first time.
        priority: i32,
        /// The CPU, the first time.
        cpu: u32,
    },
    /// It was ready, and its CPU was leaving idle or ran a task that the trace does not show.
    Runnable,
    /// It waited.
    Waiting {
        /// The system call, if the trace has system calls or stacks.
        call: Option<Name>,
        /// The kernel function that went to sleep, if the trace has stacks.
        function: Option<Name>,
        /// What ended the wait.
        waker: Waker,
    },
    /// An interrupt or softirq of this name ran on top of it.
    Interrupt(Name),
    /// The trace does not tell.
    Unknown,
}

/// What woke a task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Waker {
    /// The trace has no wakeup for it.
    #[default]
    Unknown,
    /// This thread.
    Task(i32),
    /// An interrupt or softirq, named if the trace has its events.
    Interrupt(Option<Name>),
}

impl Cause {
    /// Whether two stretches add up under one heading.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Preempted { pid, .. }, Self::Preempted { pid: other, .. }) => pid == other,
            _ => self == other,
        }
    }
}

/// The time that went to one cause.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The cause.
    pub cause: Cause,
    /// Its time.
    pub total_ns: u64,
    /// The stretches in which it took any time.
    pub count: u64,
}
