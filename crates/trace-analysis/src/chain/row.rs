//! One line of a call chain.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use trace_format::latency::{Action, Context, Step};

use super::is_tracer_function;

/// A stretch of a section: one step, its repeats, a loop, or steps that are not shown.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Row {
    /// What it stands for.
    pub kind: RowKind,
    /// When it first began, since the start of the section.
    pub start_ns: u64,
    /// The time from each of its steps to the next step, added up.
    pub duration_ns: u64,
    /// The longest of those times.
    pub longest_ns: u64,
    /// Its steps; for a loop, its rounds.
    pub count: u64,
    /// Equal for rows that fold into one.
    pub(super) key: u64,
}

/// What a [`Row`] stands for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RowKind {
    /// A step, or the same step several times.
    Step(Label),
    /// Steps that came round several times. Each has the totals of all rounds.
    Loop(Vec<Row>),
    /// Quick steps that gave way to keep the chain short.
    Skipped,
    /// Steps that were cut out of the text.
    Omitted,
    /// Steps that the kernel overwrote when its buffer was full.
    Lost,
}

/// What a step was.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    /// The kind of step.
    pub kind: StepKind,
    /// The function as the kernel printed it, the event's text, or the task woken or switched to.
    pub text: String,
    /// The function's caller, in the function layout.
    pub caller: Option<String>,
    /// The calls open around it. In the function layout this is inferred from the callers.
    pub depth: usize,
    /// What the CPU was serving.
    pub context: Context,
    /// The task on the CPU, with its name cut short.
    pub comm: String,
    /// That task's thread id.
    pub pid: i32,
    /// The CPU.
    pub cpu: u32,
}

/// The kinds of step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// A call in the function layout.
    Call,
    /// The start of a call in the graph layout.
    Enter,
    /// A whole call in the graph layout.
    Leaf {
        /// Its length.
        duration_ns: u64,
    },
    /// The end of a call in the graph layout.
    Exit {
        /// The length of the whole call.
        duration_ns: u64,
    },
    /// A task was woken.
    Wakeup {
        /// The task.
        pid: i32,
    },
    /// A task got the CPU.
    Switch {
        /// The task.
        pid: i32,
        /// The kernel priority of the task that gave way.
        previous_priority: i32,
    },
    /// A trace event.
    Event,
}

impl Row {
    /// The most steps of a loop's body that [`lines`](Self::lines) makes room for.
    pub const LOOP_LINES: usize = 12;

    pub(super) fn new(kind: RowKind, start_ns: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        discriminant(&kind).hash(&mut hasher);
        if let RowKind::Step(label) = &kind {
            label.hash_identity(&mut hasher);
        }
        Self { kind, start_ns, duration_ns: 0, longest_ns: 0, count: 1, key: hasher.finish() }
    }

    /// The lines that it takes: one, and for a loop its body or as much of it and a line more.
    pub fn lines(&self) -> usize {
        match &self.kind {
            RowKind::Loop(body) => 1 + body.len().min(Self::LOOP_LINES + 1),
            _ => 1,
        }
    }

    /// The steps that it stands for.
    pub(crate) fn steps(&self) -> u64 {
        match &self.kind {
            RowKind::Loop(body) => body.iter().map(|row| row.count).sum(),
            _ => self.count,
        }
    }

    pub(super) fn add_time(&mut self, other: &Self) {
        self.duration_ns = self.duration_ns.saturating_add(other.duration_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}

impl Label {
    pub(super) fn of(step: &Step<'_>) -> Self {
        let (mut caller, mut depth) = (None, 0);
        let (kind, text) = match step.action {
            Action::Call { function, caller: called_from } => {
                caller = called_from.map(str::to_owned);
                (StepKind::Call, function)
            }
            Action::Enter { function, depth: open } => {
                depth = open;
                (StepKind::Enter, function)
            }
            Action::Leaf { function, depth: open, duration_ns } => {
                depth = open;
                (StepKind::Leaf { duration_ns }, function)
            }
            Action::Exit { function, depth: open, duration_ns } => {
                depth = open;
                (StepKind::Exit { duration_ns }, function.unwrap_or(""))
            }
            Action::Wakeup(task) => (StepKind::Wakeup { pid: task.pid }, task.comm),
            Action::Switch(task) => {
                let previous_priority = task.running_priority;
                (StepKind::Switch { pid: task.pid, previous_priority }, task.comm)
            }
            Action::Event(text) => (StepKind::Event, text),
            _ => (StepKind::Event, ""),
        };
        let Step { comm, pid, cpu, context, .. } = *step;
        Self {
            kind,
            text: text.to_owned(),
            caller,
            depth,
            context,
            comm: comm.to_owned(),
            pid,
            cpu,
        }
    }

    /// The function, or its caller if the function is the tracer's own.
    pub fn site(&self) -> &str {
        match &self.caller {
            Some(caller) if is_tracer_function(&self.text) => caller,
            _ => &self.text,
        }
    }

    /// Arguments and an event's fields differ from one repeat to the next, so they do not count.
    fn hash_identity(&self, hasher: &mut impl Hasher) {
        let name = self.text.split(['(', ':']).next();
        let depth = if self.kind == StepKind::Call { 0 } else { self.depth };
        (discriminant(&self.kind), name, &self.caller, depth, self.context, self.pid).hash(hasher);
    }
}
