//! What an event means to the analyses, whatever recorded it.

use trace_format::format::{Array, SymbolTable};
pub use trace_format::latency::Context;

/// One event, reduced to what the analyses use. A [`Decoder`](crate::Decoder) makes these from a
/// trace.dat; a reader of another format makes its own.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The time in nanoseconds.
    pub ts: u64,
    /// The CPU.
    pub cpu: u32,
    /// The thread on that CPU; 0 is the idle task.
    pub pid: i32,
    /// What the CPU was serving.
    pub context: Context,
    /// How many times preemption was disabled; always 0 on a kernel that does not count that.
    pub preempt_depth: u8,
    /// Whether the CPU had interrupts off, as far as the trace says.
    pub irqs_off: bool,
    /// What happened.
    pub what: What<'a>,
}

impl<'a> Observation<'a> {
    /// An observation in the task's own context.
    pub fn new(ts: u64, cpu: u32, pid: i32, what: What<'a>) -> Self {
        Self { ts, cpu, pid, context: Context::Task, preempt_depth: 0, irqs_off: false, what }
    }

    /// A number for the thread that tells the idle tasks of different CPUs apart.
    pub(crate) fn thread(&self) -> i64 {
        if self.pid <= 0 { self.processor() } else { self.pid.into() }
    }

    /// A number for the CPU that no thread has.
    pub(crate) fn processor(&self) -> i64 {
        i64::MIN + i64::from(self.cpu)
    }
}

/// What happened. Names are bytes that end at the first NUL, if they hold one.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum What<'a> {
    /// The CPU's events are missing from here on; see [`LossWindows`](crate::LossWindows).
    LossBegins,
    /// Events of the CPU were lost before this point.
    Lost,
    /// The CPU went from one task to another.
    Switch {
        /// The task that left.
        previous: TaskRef<'a>,
        /// Why it left.
        departure: Departure,
        /// The task that came.
        next: TaskRef<'a>,
    },
    /// A task was woken.
    Wakeup {
        /// The task.
        task: TaskRef<'a>,
        /// The CPU whose queue it joined. `sched_waking` comes before that is chosen.
        queue: Option<u32>,
    },
    /// A task moved to another CPU's queue.
    Migration {
        /// The task.
        pid: i32,
        /// Its new CPU.
        to: u32,
    },
    /// The thread made a process or thread with this id.
    Fork(i32),
    /// The handler of an interrupt began.
    InterruptEntry {
        /// Whether it is a softirq.
        soft: bool,
        /// The handler, vector or softirq.
        name: &'a [u8],
    },
    /// The innermost handler returned.
    InterruptExit {
        /// Whether it is a softirq.
        soft: bool,
    },
    /// The thread entered the system call of this name.
    SyscallEntry(&'a str),
    /// The thread left a system call.
    SyscallExit,
    /// Interrupts or preemption were turned off.
    Disable(Switchable, CodeSite),
    /// Interrupts or preemption were turned on.
    Enable(Switchable, CodeSite),
    /// The CPU went to sleep (true) or woke (false).
    Idle(bool),
    /// The kernel stack of the CPU's previous event.
    Stack(Frames<'a>),
    /// A call seen by the function tracer.
    Function(CodeSite),
    /// The start of a call seen by function_graph.
    CallEntry {
        /// An address in the function.
        function: u64,
        /// The thread's calls that are open around it.
        depth: usize,
    },
    /// The end of a call seen by function_graph.
    CallExit {
        /// An address in the function.
        function: u64,
        /// The thread's calls that are open around it.
        depth: usize,
        /// The kernel's own measure of the call.
        duration_ns: Option<u64>,
    },
    /// A sample of the hwlat, osnoise or timerlat tracer.
    Noise(NoiseSample),
    /// The osnoise or timerlat tracer measured an interruption, which has just ended.
    Interference(Interference<'a>),
    /// A high-resolution timer was armed.
    TimerStart {
        /// The timer's address.
        timer: u64,
        /// The latest time at which it should fire, on its own clock.
        expires: i64,
    },
    /// A high-resolution timer's function is about to run.
    TimerExpiry {
        /// The timer's address.
        timer: u64,
        /// The time at which the interrupt began to run timers, on the timer's clock.
        now: i64,
        /// The function.
        function: u64,
    },
    /// That function returned.
    TimerExit,
    /// The softirq that receives packets was raised.
    PacketQueued,
    /// User code at this address caused a page fault.
    PageFault(u64),
    /// A request went to a block device.
    DiskIssue(DiskRequest),
    /// A block device finished a request.
    DiskComplete(DiskRequest),
    /// A worker began the work item with this function, or ended one.
    Work(Option<u64>),
    /// Any other event.
    Other,
}

/// A task as a scheduler event names it.
#[derive(Debug, Clone, Copy)]
pub struct TaskRef<'a> {
    /// The thread id.
    pub pid: i32,
    /// The kernel's priority: below 100 is real-time, 120 is nice 0.
    pub priority: i32,
    /// The name.
    pub comm: &'a [u8],
}

/// Why a task left its CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// It could have gone on.
    Preempted,
    /// It waits, and a signal may wake it.
    Sleeping,
    /// It waits uninterruptibly, mostly for I/O or a kernel lock.
    Blocked,
    /// It ended.
    Exited,
}

impl Departure {
    /// The meaning of `sched_switch`'s `prev_state`.
    pub fn from_state(state: u64) -> Self {
        const UNINTERRUPTIBLE: u64 = 0x2;
        const DEAD_OR_ZOMBIE: u64 = 0x30;
        const NO_LOAD: u64 = 0x400;
        match state {
            // The bit that marks preemption has moved between kernels, but never into the low byte.
            _ if state & 0xff == 0 => Self::Preempted,
            _ if state & DEAD_OR_ZOMBIE != 0 => Self::Exited,
            _ if state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE => Self::Blocked,
            _ => Self::Sleeping,
        }
    }
}

/// What the `preemptirq` events turn off and on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switchable {
    /// The CPU's interrupts.
    Interrupts,
    /// Preemption.
    Preemption,
}

/// Two kernel addresses: a place, and the place that called its function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeSite {
    /// The place.
    pub address: u64,
    /// The return address of its function.
    pub parent: u64,
}

/// A delay that one of the noise tracers measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoiseSample {
    /// `hwlat`, `osnoise` or `timerlat`.
    pub tracer: &'static str,
    /// What was delayed, in a few words.
    pub label: &'static str,
    /// The delay; of a sample that sums up a period, the longest single one.
    pub duration_ns: u64,
    /// The time before the sample in which the delay lies, if the sample sums up a period.
    pub period_ns: u64,
}

impl NoiseSample {
    /// The label of timerlat's sample in its interrupt.
    pub(crate) const TIMER_INTERRUPT: &'static str = "timer interrupt";
}

/// One of the `osnoise:*_noise` events.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Interference<'a> {
    /// What kind of code ran; [`Context::Task`] is the observation's thread.
    pub source: Context,
    /// The name of the interrupt, the softirq or the thread.
    pub name: &'a [u8],
    /// When it began, on the `local` trace clock.
    pub start: u64,
    /// Its time, without what interrupted it in turn.
    pub duration_ns: u64,
}

/// What ties a block request's completion to its issue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DiskRequest {
    /// The kernel's number of the device.
    pub device: u32,
    /// The first sector.
    pub sector: u64,
}

/// The return addresses of a kernel stack.
#[derive(Debug, Clone, Copy)]
pub struct Frames<'a> {
    pub(crate) addresses: Array<'a>,
    pub(crate) count: usize,
    pub(crate) symbols: &'a SymbolTable,
}

impl<'a> Frames<'a> {
    /// The addresses, innermost first.
    pub fn addresses(&self) -> impl Iterator<Item = u64> + use<'a> {
        let Self { addresses, count, .. } = *self;
        let is_frame = |&address: &u64| ![0, u64::MAX, u32::MAX.into()].contains(&address);
        (0..count).map_while(move |index| addresses.get(index)).take_while(is_frame)
    }

    /// The functions that have a name, innermost first.
    pub fn functions(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let symbols = self.symbols;
        self.addresses().filter_map(move |address| Some(symbols.lookup(address)?.name))
    }
}

/// The first sixteen bytes of a thread's name, which is how most kernels record it.
#[inline]
pub(crate) fn padded_comm(bytes: &[u8]) -> [u8; 16] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    })
}

/// `bytes` up to their first NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}
