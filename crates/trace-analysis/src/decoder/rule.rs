//! The fields that give each kind of event its meaning.

use trace_format::format::{EventFormat, Field};

use super::Decoder;
use super::cause_rule::CauseRule;
use crate::observation::{CodeSite, Departure, Frames, NoiseSample, Switchable, TaskRef, What};

pub(super) const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

pub(super) struct TaskFields {
    pid: Field,
    priority: Field,
    comm: Field,
}

#[expect(clippy::large_enum_variant, reason = "a rule is boxed, and made once for each event")]
pub(super) enum Rule {
    Switch { previous: TaskFields, next: TaskFields, state: Field, old_states: bool },
    Wakeup { task: TaskFields, queue: Option<Field> },
    Migration { pid: Field, to: Field },
    Fork { child: Field },
    IrqEntry { name: Field },
    VectorEntry { name: String },
    SoftIrqEntry { vector: Field },
    InterruptExit { soft: bool },
    NumberedSyscall { number: Field },
    NamedSyscall { name: String },
    SyscallExit,
    Toggle { what: Switchable, on: bool, caller: Field, parent: Field },
    Idle { state: Field },
    Stack { callers: Field, size: Option<Field> },
    Function { address: Field, parent: Field },
    CallEntry { function: Field, depth: Field },
    CallExit { function: Field, depth: Field, times: Option<(Field, Field)> },
    Hwlat { inner: Field, outer: Field },
    Osnoise { longest: Field, runtime: Option<Field> },
    Timerlat { context: Field, latency: Field },
    Cause(CauseRule),
    Other,
}

impl Rule {
    pub(super) fn of(format: &EventFormat) -> Option<Self> {
        let field = |name: &str| format.field(name).cloned();
        let name = format.name();
        Some(match (format.system(), name) {
            ("sched", _) => return Self::of_scheduler(format),
            ("ftrace", _) => return Self::of_tracer(format),
            ("irq", "irq_handler_entry") => Self::IrqEntry { name: field("name")? },
            ("irq", "softirq_entry") => Self::SoftIrqEntry { vector: field("vec")? },
            ("irq", "irq_handler_exit") => Self::InterruptExit { soft: false },
            ("irq", "softirq_exit") => Self::InterruptExit { soft: true },
            ("irq_vectors" | "ipi", _) if name.ends_with("_exit") => {
                Self::InterruptExit { soft: false }
            }
            ("irq_vectors" | "ipi", _) => {
                Self::VectorEntry { name: name.strip_suffix("_entry")?.to_owned() }
            }
            ("raw_syscalls", "sys_enter") => Self::NumberedSyscall { number: field("id")? },
            ("raw_syscalls" | "syscalls", _) if name.starts_with("sys_exit") => Self::SyscallExit,
            ("syscalls", _) => {
                Self::NamedSyscall { name: name.strip_prefix("sys_enter_")?.to_owned() }
            }
            ("preemptirq", _) => Self::Toggle {
                what: if name.starts_with("irq") {
                    Switchable::Interrupts
                } else {
                    Switchable::Preemption
                },
                on: name.ends_with("_enable"),
                caller: field("caller_offs")?,
                parent: field("parent_offs")?,
            },
            ("power", "cpu_idle") => Self::Idle { state: field("state")? },
            _ => Self::Cause(CauseRule::of(format)?),
        })
    }

    fn of_scheduler(format: &EventFormat) -> Option<Self> {
        let field = |name: &str| format.field(name).cloned();
        let task = |prefix: &str| {
            let part = |name| field(&format!("{prefix}{name}"));
            Some(TaskFields { pid: part("pid")?, priority: part("prio")?, comm: part("comm")? })
        };
        Some(match format.name() {
            "sched_switch" => Self::Switch {
                previous: task("prev_")?,
                next: task("next_")?,
                state: field("prev_state")?,
                // Before Linux 4.14, 0x40 was "x", dead; since then it is "P", parked.
                old_states: format.print_format().contains("\"x\""),
            },
            "sched_waking" => Self::Wakeup { task: task("")?, queue: None },
            "sched_wakeup" | "sched_wakeup_new" => {
                Self::Wakeup { task: task("")?, queue: field("target_cpu") }
            }
            "sched_process_fork" => Self::Fork { child: field("child_pid")? },
            "sched_migrate_task" => Self::Migration { pid: field("pid")?, to: field("dest_cpu")? },
            _ => return None,
        })
    }

    fn of_tracer(format: &EventFormat) -> Option<Self> {
        let field = |name: &str| format.field(name).cloned();
        Some(match format.name() {
            "kernel_stack" => Self::Stack { callers: field("caller")?, size: field("size") },
            "function" => Self::Function { address: field("ip")?, parent: field("parent_ip")? },
            "funcgraph_entry" | "fgraph_retaddr_entry" => {
                Self::CallEntry { function: field("func")?, depth: field("depth")? }
            }
            "funcgraph_exit" => Self::CallExit {
                function: field("func")?,
                depth: field("depth")?,
                times: field("calltime").zip(field("rettime")),
            },
            "hwlat" => Self::Hwlat { inner: field("duration")?, outer: field("outer_duration")? },
            "osnoise" => Self::Osnoise { longest: field("max_sample")?, runtime: field("runtime") },
            "timerlat" => {
                Self::Timerlat { context: field("context")?, latency: field("timer_latency")? }
            }
            _ => return None,
        })
    }

    /// The commonest events have no field to read, and are spared a call.
    #[inline(always)]
    pub(super) fn apply<'a>(
        &'a self,
        data: &'a [u8],
        decoder: &'a Decoder<'_>,
        what: &mut What<'a>,
    ) {
        match self {
            Self::Other => {}
            Self::NamedSyscall { name } => *what = What::SyscallEntry(name),
            Self::SyscallExit => *what = What::SyscallExit,
            _ => self.apply_to_fields(data, decoder, what),
        }
    }

    #[inline(never)]
    fn apply_to_fields<'a>(
        &'a self,
        data: &'a [u8],
        decoder: &'a Decoder<'_>,
        what: &mut What<'a>,
    ) {
        *what = self.read(data, decoder).unwrap_or(What::Other);
    }

    /// `None` for a record that is too short for its fields.
    #[inline(always)]
    fn read<'a>(&'a self, data: &'a [u8], decoder: &'a Decoder<'_>) -> Option<What<'a>> {
        let number = |field: &Field| field.u64(data);
        let depth_of = |field: &Field| usize::try_from(field.i64(data)?).ok();
        Some(match self {
            Self::Switch { previous, next, state, old_states } => What::Switch {
                previous: previous.read(data)?,
                departure: match number(state)? {
                    0x40 if *old_states => Departure::Exited,
                    state => Departure::from_state(state),
                },
                next: next.read(data)?,
            },
            Self::Wakeup { task, queue } => What::Wakeup {
                task: task.read(data)?,
                queue: queue.as_ref().and_then(number).map(|cpu| cpu as u32),
            },
            Self::Migration { pid, to } => {
                What::Migration { pid: number(pid)? as i32, to: number(to)? as u32 }
            }
            Self::Fork { child } => What::Fork(number(child)? as i32),
            Self::IrqEntry { name } => {
                What::InterruptEntry { soft: false, name: name.bytes(data)? }
            }
            Self::VectorEntry { name } => {
                What::InterruptEntry { soft: false, name: name.as_bytes() }
            }
            Self::SoftIrqEntry { vector } => {
                let name = SOFTIRQS.get(number(vector)? as usize).unwrap_or(&"softirq");
                What::InterruptEntry { soft: true, name: name.as_bytes() }
            }
            Self::InterruptExit { soft } => What::InterruptExit { soft: *soft },
            Self::NumberedSyscall { number: id } => {
                What::SyscallEntry(decoder.syscall_name(number(id)?))
            }
            Self::Toggle { what, on, caller, parent } => {
                let site = decoder.site(number(caller)?, number(parent)?);
                if *on { What::Enable(*what, site) } else { What::Disable(*what, site) }
            }
            Self::Idle { state } => What::Idle(number(state)? as u32 != u32::MAX),
            Self::Stack { callers, size } => {
                let addresses = callers.array(data)?;
                let count = size.as_ref().and_then(depth_of).filter(|&count| count > 0);
                let count = count.unwrap_or(addresses.len());
                What::Stack(Frames { addresses, count, symbols: decoder.metadata.symbols() })
            }
            Self::Function { address, parent } => {
                What::Function(CodeSite { address: number(address)?, parent: number(parent)? })
            }
            Self::CallEntry { function, depth } => {
                What::CallEntry { function: number(function)?, depth: depth_of(depth)? }
            }
            Self::CallExit { function, depth, times } => What::CallExit {
                function: number(function)?,
                depth: depth_of(depth)?,
                duration_ns: times
                    .as_ref()
                    .and_then(|(call, end)| number(end)?.checked_sub(number(call)?)),
            },
            Self::Cause(rule) => rule.apply(data)?,
            _ => What::Noise(self.noise(data)?),
        })
    }

    fn noise(&self, data: &[u8]) -> Option<NoiseSample> {
        let micros = |field: &Field| Some(field.u64(data)?.saturating_mul(1000));
        let (tracer, label, duration_ns) = match self {
            Self::Hwlat { inner, outer } => match (micros(inner)?, micros(outer)?) {
                (inner, outer) if inner >= outer => ("hwlat", "inner loop", inner),
                (_, outer) => ("hwlat", "outer loop", outer),
            },
            Self::Osnoise { longest, .. } => {
                ("osnoise", "longest noise of a period", micros(longest)?)
            }
            Self::Timerlat { context, latency } => {
                let label = match context.u64(data)? {
                    0 => NoiseSample::TIMER_INTERRUPT,
                    1 => "thread",
                    _ => "return from user space",
                };
                ("timerlat", label, latency.u64(data)?)
            }
            _ => return None,
        };
        let period_ns = match self {
            Self::Osnoise { runtime: Some(runtime), .. } => micros(runtime)?,
            _ => 0,
        };
        Some(NoiseSample { tracer, label, duration_ns, period_ns })
    }
}

impl TaskFields {
    #[inline(always)]
    fn read<'a>(&self, data: &'a [u8]) -> Option<TaskRef<'a>> {
        Some(TaskRef {
            pid: self.pid.u64(data)? as i32,
            priority: self.priority.u64(data)? as i32,
            comm: self.comm.bytes(data)?,
        })
    }
}
