//! Follows a delay from the thread that suffered it to whatever spent the time.
//!
//! An analysis first finds its worst delays. A [`Finder`] then takes the events around those
//! again, and keeps a bounded history of each thread and CPU. It divides each delay by the
//! thread's states. A wait is replaced by what its waker did meanwhile, and so on, until the time
//! is spent by something that was not itself waiting. The parts sum to the delay.

mod cpu;
mod finder;
mod history;
mod late_interrupts;
mod places;
mod stack;
mod thread;
mod timeline;
mod timerlat;
mod verdict;
mod walk;

use std::ops::Range;
use std::rc::Rc;

use crate::causes::Name;
pub use finder::Finder;
pub use places::{Occasion, UserPlace, UserPlaces};
pub use stack::without_tracer;
pub(crate) use stack::{interrupted_frames, place_in};
pub use timerlat::{Noise, TimerlatSplit};
pub use verdict::{Answer, Cases, Finding};

/// A stretch of time to explain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delay {
    /// Its start and end.
    pub time: Range<u64>,
    /// The CPU on which it ended.
    pub cpu: u32,
    /// Who suffered it.
    pub victim: Victim,
}

/// Who suffered a [`Delay`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    /// This thread.
    Thread(i32),
    /// This thread, whose timer was due at the start.
    Sleeper(i32),
    /// The timer interrupt, which was due at the start.
    TimerInterrupt,
    /// The thread or interrupt that wrote the event at the end.
    LastEvent,
    /// This thread, which never sleeps, in its longest interruption within the time.
    Spinner {
        /// The thread.
        pid: i32,
        /// The length that it measured.
        noise_ns: u64,
    },
}

/// What spent a part of a delay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A thread ran its own code.
    Running,
    /// A thread was in page faults, on its CPU or waiting for the disk.
    PageFaults,
    /// A thread was in a system call, mostly on its CPU.
    SystemCall,
    /// A thread mostly waited for the disk.
    Io,
    /// A thread slept until a time that it had chosen.
    Sleep,
    /// A task had the CPU that a thread of the chain was ready for.
    Preempted,
    /// The same, where that thread held a lock that a task of higher priority than both awaited.
    PriorityInversion,
    /// The scheduler kept a ready thread from a CPU, to enforce a limit.
    Throttled(Limit),
    /// A task had interrupts off.
    IrqsOff,
    /// A task of lower priority stayed in the kernel, where it could not be preempted.
    PreemptOff,
    /// A timer's interrupt came late, and the trace does not tell why.
    TimerLate,
    /// A handler or softirq ran.
    Interrupts,
    /// A thread waited for a device, or for something that the trace does not show.
    Waiting,
    /// A thread was ready, and its CPU was leaving idle or switching.
    Runnable,
    /// The CPU stalled with nothing of the kernel's in the way.
    Hardware,
    /// The trace does not tell.
    Unknown,
}

/// What the scheduler throttles for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Limit {
    /// The share of each period that real-time tasks may have.
    RealTimeRuntime,
    /// The time that is reserved for normal tasks since Linux 6.12.
    FairServer,
    /// One of those two.
    RealTime,
    /// A `SCHED_DEADLINE` task's own runtime.
    DeadlineRuntime,
    /// A control group's quota.
    GroupQuota,
}

/// What a trace would need to show the next link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// `sched_switch`.
    Switches,
    /// `sched_waking`.
    Wakeups,
    /// The starts and expiries of timers.
    Timers,
    /// Interrupts, and the devices' events.
    Interrupts,
    /// System calls and page faults.
    KernelEntries,
    /// The stacks of timer interrupts.
    InterruptStacks,
    /// The sections with interrupts off.
    IrqSections,
    /// Events that were lost.
    LostEvents,
}

/// A place in the code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CodePlace {
    /// A kernel address.
    Kernel(u64),
    /// A place in a program.
    User(Rc<UserPlace>),
    /// An address in a program that the trace has no name for.
    UserAddress(u64),
}

/// A thread on the way from a delay's victim to its root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    /// The thread.
    pub pid: i32,
    /// Its kernel priority.
    pub priority: Option<i32>,
    /// What held it up.
    pub state: LinkState,
    /// For how long, within the delay.
    pub time: Range<u64>,
}

/// What held up a [`Link`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkState {
    /// It waited for the next link.
    Waiting(Wait),
    /// It slept past the time for which it had set a timer.
    TimerDue,
    /// It was ready for this CPU.
    Ready(u32),
    /// It ran on this CPU.
    Running(u32),
}

/// Where a thread waited.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wait {
    /// The system call.
    pub call: Option<Name>,
    /// Whether it was in a page fault.
    pub in_fault: bool,
    /// The kernel function that went to sleep.
    pub function: Option<Name>,
    /// The place in the program, or a worker's work function.
    pub at: Option<CodePlace>,
    /// Whether it waited for a block request.
    pub for_disk: bool,
    /// Whether the next link held a lock that it wanted.
    pub for_lock: bool,
}

/// A part of a delay, and what spent it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RootCause {
    /// What it was.
    pub kind: Kind,
    /// The task that spent the time, if the trace shows one.
    pub pid: Option<i32>,
    /// That task's kernel priority.
    pub priority: Option<i32>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// The system call or the interrupt.
    pub name: Option<Name>,
    /// Where most of the time was spent.
    pub at: Option<CodePlace>,
    /// The task's kernel stack, innermost first, if it kept others from the CPU.
    pub stack: Vec<u64>,
    /// The time.
    pub total_ns: u64,
    /// The time that it takes in a delay of usual length.
    pub usual_ns: u64,
    /// The part of the time that was spent waiting for the disk.
    pub disk_ns: u64,
    /// The page faults.
    pub faults: u64,
    /// What would let the search go further.
    pub missing: Option<Missing>,
    /// The threads that waited for it, from the victim on.
    pub chain: Vec<Link>,
    /// The task's name, by which a usual delay is matched when each round starts new tasks.
    comm: Option<Name>,
}

impl RootCause {
    fn new(kind: Kind) -> Self {
        Self {
            kind,
            pid: None,
            priority: None,
            cpu: None,
            name: None,
            at: None,
            stack: Vec::new(),
            total_ns: 0,
            usual_ns: 0,
            disk_ns: 0,
            faults: 0,
            missing: None,
            chain: Vec::new(),
            comm: None,
        }
    }

    /// The time beyond what is usual.
    pub fn excess_ns(&self) -> u64 {
        self.total_ns.saturating_sub(self.usual_ns)
    }

    /// Whether the two add up under one heading, leaving their tasks aside.
    fn is_same_work(&self, other: &Self) -> bool {
        let group = |kind| if kind == Kind::Io { Kind::SystemCall } else { kind };
        group(self.kind) == group(other.kind) && self.name == other.name
    }

    fn is_like(&self, other: &Self) -> bool {
        self.pid == other.pid && self.is_same_work(other)
    }

    fn is_kin_of(&self, other: &Self) -> bool {
        self.comm == other.comm
            && (self.comm.is_some() || self.pid == other.pid)
            && self.is_same_work(other)
    }

    /// Tasks of one name, such as a pool's, take turns, and weigh together.
    fn weight_with_kin<'a>(&self, all: impl Iterator<Item = (&'a Self, u128)>) -> u128 {
        let kin = all.filter(|(other, _)| other.is_kin_of(self));
        kin.map(|(_, weight)| weight).fold(0, u128::saturating_add)
    }

    fn add(&mut self, other: &Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.usual_ns = self.usual_ns.saturating_add(other.usual_ns);
        self.disk_ns = self.disk_ns.saturating_add(other.disk_ns);
        self.faults += other.faults;
        if matches!(self.kind, Kind::SystemCall | Kind::Io) {
            let is_mostly_disk = self.disk_ns > self.total_ns / 2;
            self.kind = if is_mostly_disk { Kind::Io } else { Kind::SystemCall };
        }
    }
}

/// A delay, divided among its causes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    /// The time that is explained: the delay's, or for a [`Victim::Spinner`] the part found in it.
    pub time: Range<u64>,
    /// Parts that sum to that time, the one with the most excess first.
    pub parts: Vec<RootCause>,
    /// For a sample of the timerlat tracer, its stages.
    pub timerlat: Option<TimerlatSplit>,
}

impl Explanation {
    /// What made the delay as long as it was.
    pub fn root(&self) -> Option<&RootCause> {
        self.parts.first()
    }

    fn sort(&mut self) {
        let weights = || self.parts.iter().map(|part| (part, part.excess_ns().into()));
        let shares: Vec<_> = self.parts.iter().map(|it| it.weight_with_kin(weights())).collect();
        let mut parts: Vec<_> = shares.into_iter().zip(std::mem::take(&mut self.parts)).collect();
        parts.sort_by_key(|(shared_ns, part)| {
            std::cmp::Reverse((*shared_ns, part.excess_ns(), part.total_ns))
        });
        self.parts = parts.into_iter().map(|(_, part)| part).collect();
    }
}

fn length(time: &Range<u64>) -> u64 {
    time.end.saturating_sub(time.start)
}

/// A timer that is later than this shows that its CPU took no interrupts.
const STALL_NS: u64 = 500_000;

/// Kernel priorities below this are real-time, and those below 0 are deadline tasks'.
const FIRST_NORMAL_PRIORITY: i32 = 100;

fn is_real_time(priority: i32) -> bool {
    priority < FIRST_NORMAL_PRIORITY
}
