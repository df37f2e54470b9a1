//! A latency tracer's section as a short call chain: repeats and loops folded, and the time
//! between records given to the function that was running.

mod fold;
mod row;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use trace_format::latency::{Action, Clock, Context, Entry, Header, Place, Step};

use fold::Folder;
pub use row::{Label, Row, RowKind, StepKind};

/// Frames beyond the kernel's own limit can only come from a damaged text.
const DEEPEST_STACK: usize = 256;

/// The tracer's own functions, which open and close a section but are no part of it.
const TRACER_FUNCTIONS: &[&str] = &[
    "trace_hardirqs_o",
    "tracer_hardirqs_o",
    "time_hardirqs_o",
    "trace_preempt_o",
    "tracer_preempt_o",
    "start_critical_timing",
    "stop_critical_timing",
    "__trace_stack",
    "__ftrace_trace_stack",
    "probe_wakeup",
    "__traceiter_",
];

/// Whether `function` belongs to the tracer and not to the code that it measured.
pub fn is_tracer_function(function: &str) -> bool {
    TRACER_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix))
}

/// What happened during one section of a latency tracer.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Chain {
    /// The steps in order of time.
    pub rows: Vec<Row>,
    /// The first step, unless the buffer overflowed. For a wakeup tracer it is the wakeup.
    pub first: Option<Label>,
    /// The step that ended the section; `None` if the text stops before it.
    pub last: Option<Label>,
    /// The stack at the section's end, innermost first.
    pub stack: Vec<String>,
    /// For a wakeup tracer, the stack of the waker.
    pub wakeup_stack: Vec<String>,
    /// The functions by the time from their records to the next record, longest first.
    pub functions: Vec<FunctionShare>,
    /// The part of the section that went to hardware interrupts.
    pub hard_irq_ns: u64,
    /// The part that went to softirqs.
    pub soft_irq_ns: u64,
    /// The kernel's entries that the text holds.
    pub entries: u64,
    /// Whether the text has the layout of the `display-graph` option.
    pub is_graph: bool,
    /// Whether someone cut lines out and marked the place.
    pub abridged: bool,
    /// Whether the text ends as a whole one does: with a stack, or with the mark of lines cut out.
    pub has_ending: bool,
    /// Lines between the entries that the tracer did not write.
    pub foreign_lines: u64,
    /// Pieces of the tracer's lines that could not be put together, so that names may be cut short.
    pub broken_lines: u64,
    /// Whether the trace clock was a counter, so that a "microsecond" is a thousand ticks.
    pub counts_ticks: bool,
}

/// The time that went to one function.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionShare {
    /// The function, without an offset.
    pub function: String,
    /// How often it was called.
    pub calls: u64,
    /// The time from each of its records to the next record.
    pub total_ns: u64,
}

/// A step whose length is known only when the next one arrives.
struct OpenStep {
    row: Row,
    /// For a graph's step, the function that runs once the step itself is over.
    parent: Option<String>,
}

#[derive(Clone, Copy)]
enum StackOf {
    Nothing,
    Wakeup,
    LatestStep,
}

/// Builds a [`Chain`] from the entries of a latency trace, in memory that does not grow with
/// their number.
pub struct ChainBuilder {
    chain: Chain,
    folder: Folder,
    latency_ns: u64,
    overflowed: bool,
    origin_us: Option<u64>,
    open: Option<OpenStep>,
    previous: Option<Label>,
    /// The functions that are running, outermost first. Unknown ones are empty.
    callers: Vec<String>,
    shares: FxHashMap<String, FunctionShare>,
    stack_of: StackOf,
    pending_foreign_lines: u64,
}

impl ChainBuilder {
    /// Starts the chain of the section that `header` describes. It will take at most
    /// `line_limit` lines, by the measure of [`Row::lines`]; the quickest steps give way.
    pub fn new(header: &Header, line_limit: usize) -> Self {
        let overflowed = header.entries_written > header.entries_kept;
        Self {
            chain: Chain::default(),
            folder: Folder::new(line_limit),
            latency_ns: header.latency_us.saturating_mul(1000),
            overflowed,
            origin_us: None,
            open: overflowed.then(|| OpenStep { row: Row::new(RowKind::Lost, 0), parent: None }),
            previous: None,
            callers: Vec::new(),
            shares: FxHashMap::default(),
            stack_of: StackOf::Nothing,
            pending_foreign_lines: 0,
        }
    }

    /// Takes the next line of the trace.
    pub fn push(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::Step(step) => self.step(step),
            Entry::Frame(frame) => self.frame(frame),
            Entry::Broken(_) => self.chain.broken_lines += 1,
            Entry::Omitted => self.omission(),
            _ => self.pending_foreign_lines += 1,
        }
    }

    /// The finished chain.
    pub fn finish(mut self) -> Chain {
        if let Some(open) = &self.open {
            let end_ns = open.row.start_ns;
            self.close(end_ns);
        }
        if self.chain.last.is_none() {
            self.chain.stack.clear();
        }
        let mut functions: Vec<_> = self.shares.into_values().collect();
        functions.sort_by(|a, b| (b.total_ns, &a.function).cmp(&(a.total_ns, &b.function)));
        Chain { rows: self.folder.finish(), functions, ..self.chain }
    }

    fn step(&mut self, step: &Step<'_>) {
        self.chain.foreign_lines += std::mem::take(&mut self.pending_foreign_lines);
        self.chain.entries += 1;
        self.chain.counts_ticks |= step.clock == Clock::Ticks;
        self.chain.has_ending = step.action == Action::Stack && self.chain.last.is_some();
        if step.action == Action::Stack {
            return self.begin_stack();
        }
        self.stack_of = StackOf::Nothing;
        let origin_us = if step.clock == Clock::Boot { step.time_us } else { 0 };
        let since_start_us = step.time_us.saturating_sub(*self.origin_us.get_or_insert(origin_us));
        let now_ns = since_start_us.saturating_mul(1000);
        self.close(now_ns);

        let (label, parent) = self.label(step);
        if self.previous.is_none() && !self.overflowed {
            self.chain.first = Some(label.clone());
        }
        self.note_ending(&label);
        self.previous = Some(label.clone());
        self.open = Some(OpenStep { row: Row::new(RowKind::Step(label), now_ns), parent });
    }

    /// A section ends with a switch, or with the call before the tracer's own closing record.
    fn note_ending(&mut self, label: &Label) {
        self.chain.last = match label.kind {
            StepKind::Switch { .. } => Some(label.clone()),
            StepKind::Call | StepKind::Leaf { .. } if is_tracer_function(&label.text) => {
                self.previous.clone()
            }
            _ => None,
        };
    }

    fn begin_stack(&mut self) {
        if matches!(self.previous, Some(Label { kind: StepKind::Wakeup { .. }, .. })) {
            self.stack_of = StackOf::Wakeup;
            self.chain.wakeup_stack.clear();
        } else {
            self.stack_of = StackOf::LatestStep;
            self.chain.stack.clear();
        }
    }

    fn frame(&mut self, frame: &str) {
        let stack = match self.stack_of {
            StackOf::Nothing => return,
            StackOf::Wakeup => &mut self.chain.wakeup_stack,
            StackOf::LatestStep => &mut self.chain.stack,
        };
        if stack.len() < DEEPEST_STACK {
            stack.push(frame.to_owned());
        }
    }

    /// The time until the next step belongs to the missing lines, not to the step before them.
    fn omission(&mut self) {
        (self.chain.abridged, self.chain.has_ending) = (true, true);
        if self.chain.last.is_some() {
            return;
        }
        let now_ns = self.open.as_ref().map_or(0, |open| open.row.start_ns);
        self.close(now_ns);
        self.callers.clear();
        self.open = Some(OpenStep { row: Row::new(RowKind::Omitted, now_ns), parent: None });
    }

    fn label(&mut self, step: &Step<'_>) -> (Label, Option<String>) {
        let mut label = Label::of(step);
        match label.kind {
            StepKind::Call => {
                label.depth = self.infer_depth(&label);
                return (label, None);
            }
            StepKind::Enter | StepKind::Leaf { .. } | StepKind::Exit { .. } => {}
            _ => return (label, None),
        }
        self.chain.is_graph = true;
        let depth = label.depth.min(DEEPEST_STACK);
        if label.text.is_empty() {
            label.text = self.callers.get(depth).cloned().unwrap_or_default();
        }
        self.callers.resize(depth, String::new());
        let parent = self.callers.last().filter(|name| !name.is_empty()).cloned();
        match label.kind {
            StepKind::Enter => self.callers.push(label.text.clone()),
            // A leaf stands for two of the kernel's entries.
            StepKind::Leaf { .. } => self.chain.entries += 1,
            _ => {}
        }
        (label, parent)
    }

    /// The function layout has no returns: a call from a function that is still open ends
    /// everything that began inside that function.
    fn infer_depth(&mut self, label: &Label) -> usize {
        let caller = label.caller.as_deref().map(|caller| Place::parse(caller).function);
        let position = self.callers.iter().rposition(|open| Some(open.as_str()) == caller);
        self.callers.truncate(position.map_or(0, |index| index + 1).min(DEEPEST_STACK));
        if position.is_none() {
            self.callers.extend(caller.map(str::to_owned));
        }
        self.callers.push(Place::parse(&label.text).function.to_owned());
        self.callers.len() - 1
    }

    fn close(&mut self, end_ns: u64) {
        let Some(OpenStep { mut row, parent }) = self.open.take() else { return };
        // The tracer writes its last records after it has measured the section.
        row.duration_ns = end_ns.min(self.latency_ns).saturating_sub(row.start_ns);
        row.longest_ns = row.duration_ns;
        if let RowKind::Step(label) = &row.kind {
            self.attribute(label, row.duration_ns, parent.as_deref());
        }
        self.folder.push(row);
    }

    fn attribute(&mut self, label: &Label, time_ns: u64, parent: Option<&str>) {
        let add = |total: &mut u64| *total = total.saturating_add(time_ns);
        match label.context {
            Context::Task => {}
            Context::SoftIrq => add(&mut self.chain.soft_irq_ns),
            _ => add(&mut self.chain.hard_irq_ns),
        }
        match (&label.kind, parent) {
            (&StepKind::Leaf { duration_ns }, Some(parent)) => {
                self.credit(&label.text, 1, duration_ns.min(time_ns));
                self.credit(parent, 0, time_ns.saturating_sub(duration_ns));
            }
            (StepKind::Exit { .. }, Some(parent)) => self.credit(parent, 0, time_ns),
            (StepKind::Call | StepKind::Enter | StepKind::Leaf { .. }, _) => {
                self.credit(label.site(), 1, time_ns);
            }
            _ => {}
        }
    }

    fn credit(&mut self, place: &str, calls: u64, time_ns: u64) {
        let function = Place::parse(place).function;
        if is_tracer_function(function) {
            return;
        }
        let share = self.shares.entry(function.to_owned()).or_insert_with_key(|function| {
            FunctionShare { function: function.clone(), ..FunctionShare::default() }
        });
        share.calls += calls;
        share.total_ns = share.total_ns.saturating_add(time_ns);
    }
}
