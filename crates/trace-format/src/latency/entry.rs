//! What a line below the header can say.

use super::{function_layout, graph_layout};

/// One line of a latency trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry<'a> {
    /// Something that the kernel recorded.
    Step(Step<'a>),
    /// A frame of the last [`Action::Stack`], innermost first.
    Frame(&'a str),
    /// `[...]`: whoever saved the text left lines out here.
    Omitted,
    /// A line that the tracer did not write, such as a prompt or a console message.
    Foreign(&'a str),
    /// A piece of one of the tracer's lines, so that a name may be cut short.
    Broken(&'a str),
}

/// One record of the tracer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The task on the CPU. The kernel cuts the name to seven or eight characters.
    pub comm: &'a str,
    /// That task's thread id.
    pub pid: i32,
    /// The CPU.
    pub cpu: u32,
    /// What the CPU was serving.
    pub context: Context,
    /// The time, by the measure of `clock`.
    pub time_us: u64,
    /// What `time_us` counts from, and in.
    pub clock: Clock,
    /// What happened.
    pub action: Action<'a>,
}

/// The meaning of a step's time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// Microseconds since the section began.
    Section,
    /// Microseconds since boot, as the graph layout had it before Linux 5.1.
    Boot,
    /// Thousands of ticks of a counter such as `x86-tsc`, since the section began.
    /// The header's latency then has that unit too.
    Ticks,
}

/// What a CPU was serving.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Context {
    /// The task itself.
    Task,
    /// A softirq.
    SoftIrq,
    /// A hardware interrupt.
    HardIrq,
    /// A non-maskable interrupt.
    Nmi,
}

/// What a step records. Functions are text for [`Place::parse`](super::Place::parse).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action<'a> {
    /// A call, in the function layout.
    Call {
        /// The function called.
        function: &'a str,
        /// Its caller.
        caller: Option<&'a str>,
    },
    /// The start of a call that makes further calls, in the graph layout.
    Enter {
        /// The function called.
        function: &'a str,
        /// The calls open around it.
        depth: usize,
    },
    /// A whole call that makes no further calls, in the graph layout.
    Leaf {
        /// The function called.
        function: &'a str,
        /// The calls open around it.
        depth: usize,
        /// Its length.
        duration_ns: u64,
    },
    /// The end of a call, in the graph layout.
    Exit {
        /// The function, where the kernel names it.
        function: Option<&'a str>,
        /// The calls open around it.
        depth: usize,
        /// Its length.
        duration_ns: u64,
    },
    /// A task was woken.
    Wakeup(TaskChange<'a>),
    /// A task got the CPU.
    Switch(TaskChange<'a>),
    /// A kernel stack, whose frames follow.
    Stack,
    /// A trace event or a marker, as the kernel printed it.
    Event(&'a str),
}

/// The task that a wakeup or a switch is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskChange<'a> {
    /// Its name.
    pub comm: &'a str,
    /// Its thread id.
    pub pid: i32,
    /// The CPU that it is to run on.
    pub cpu: u32,
    /// The kernel priority of the task that was running; lower is more urgent.
    pub running_priority: i32,
}

/// Whether `line` is a legend, a rule or a blank, which say nothing of their own.
pub(super) fn is_decoration(line: &str) -> bool {
    if line.starts_with('#') {
        // A task's name may start with the comment sign.
        return parse_step(line).is_none();
    }
    line.bytes().all(|byte| matches!(byte, b'-' | b'=' | b' ' | b'`'))
        || graph_layout::is_decoration(line)
}

/// Whether `line` can only come after the header.
pub(super) fn is_body(line: &str) -> bool {
    // The last form is an entry of a trace whose `latency-format` option was off.
    !matches!(parse(line), Entry::Foreign(_))
        || !line.starts_with('#') && line.contains("] ") && line.contains(" <-")
}

pub(super) fn parse(line: &str) -> Entry<'_> {
    if let Some(frame) = line.strip_prefix("=> ") {
        return Entry::Frame(frame.trim_start());
    }
    match parse_step(line) {
        Some(step) => Entry::Step(step),
        None if is_omission(line) => Entry::Omitted,
        None => Entry::Foreign(line),
    }
}

fn parse_step(line: &str) -> Option<Step<'_>> {
    graph_layout::parse(line).or_else(|| function_layout::parse(line))
}

/// `...`, `[...]`, `--- snip ---` or `[20 lines cut here]`.
fn is_omission(line: &str) -> bool {
    const WORDS: [&str; 9] =
        ["snip", "cut", "omit", "skip", "remov", "trim", "trunc", "delet", "elid"];
    let inner = line.trim_matches(['[', ']', '(', ')', '<', '>', ' ', '-', '8']);
    let dots = inner.chars().all(|c| matches!(c, '.' | '…' | ' '));
    let words = inner.trim_matches(['.', '…', ' ']).to_ascii_lowercase();
    let is_enclosed = line.trim_matches(char::is_alphanumeric) == line && !line.contains('_');
    // The kernel starts each of its warnings with "cut here".
    let is_remark = is_enclosed && words != "cut here" && words.len() < 48;
    dots && (inner.contains('…') || inner.matches('.').count() > 1)
        || words == "snip"
        || is_remark
            && words.split(' ').any(|word| WORDS.iter().any(|start| word.starts_with(start)))
}

/// Whether the kernel's stacks commonly end with this frame, so that it is no start of another name.
pub(super) fn ends_stack(frame: &str) -> bool {
    const OUTERMOST: &str = "ret_from_fork ret_from_fork_asm ret_from_kernel_thread kthread \
        entry_SYSCALL_64_after_hwframe entry_SYSCALL_64_fastpath do_syscall_64 system_call_fastpath \
        tracesys ret_fast_syscall __sys_trace_return el0_svc el0_svc_naked el0_sync el0t_64_sync \
        el0t_32_sync work_pending ret_from_exception handle_exception system_call_common \
        common_startup_64 secondary_startup_64 secondary_startup_64_no_verify start_secondary \
        start_kernel x86_64_start_kernel secondary_start_kernel __secondary_switched \
        __primary_switched cpu_startup_entry ret_from_intr common_interrupt apic_timer_interrupt \
        asm_sysvec_apic_timer_interrupt asm_common_interrupt asm_exc_page_fault page_fault 0";
    let place = super::Place::parse(frame);
    // An offset shows that the name before it is whole.
    place.offset.is_some() || OUTERMOST.split(' ').any(|name| name == place.function)
}

/// The context that flags such as `dNh4.` show.
pub(super) fn context_of(flags: &str) -> Context {
    // Real-time kernels insert a column, so look for the letter and not for its place.
    let mut letters = flags.bytes().skip(2).take(2);
    let context = letters.find_map(|letter| match letter {
        b'z' | b'Z' => Some(Context::Nmi),
        b'h' | b'H' => Some(Context::HardIrq),
        b's' => Some(Context::SoftIrq),
        _ => None,
    });
    context.unwrap_or(Context::Task)
}

/// `comm-pid`
pub(super) fn task(text: &str) -> Option<(&str, i32)> {
    let (comm, pid) = text.trim().rsplit_once('-')?;
    Some((comm, pid.parse().ok()?))
}

/// A decimal number such as `12.345`, times ten to the power of `digits`.
pub(super) fn scaled(text: &str, digits: u32) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut value: u64 = whole.parse().ok()?;
    let mut fraction = fraction.chars();
    for _ in 0..digits {
        let digit = fraction.next().map_or(Some(0), |c| c.to_digit(10))?;
        value = value.checked_mul(10)?.checked_add(digit.into())?;
    }
    Some(value)
}

/// `144:120:R   + [000]     143: 49:R hog`, or the same with `==>`.
pub(super) fn task_change(text: &str) -> Option<Action<'_>> {
    let (before, rest) = text.split_once(" [")?;
    let (cpu, rest) = rest.split_once(']')?;
    let (running, arrow) = before.rsplit_once(' ')?;
    let mut next = rest.splitn(3, ':');
    let (pid, _priority, state_and_name) = (next.next()?, next.next()?, next.next()?);
    let change = TaskChange {
        comm: state_and_name.split_once(' ').map_or("", |(_, comm)| comm),
        pid: pid.trim().parse().ok()?,
        cpu: cpu.parse().ok()?,
        running_priority: running.split(':').nth(1)?.trim().parse().ok()?,
    };
    match arrow {
        "+" => Some(Action::Wakeup(change)),
        "==>" => Some(Action::Switch(change)),
        _ => None,
    }
}
