//! From function_graph's lines back to its entry and exit events.

mod line;

use rustc_hash::FxHashMap;

pub(super) use line::{Action, GraphLine};

use super::place;
use crate::import::{EventHead, EventType, FieldType, FieldValue, ImportError, Writer};

/// Far beyond the kernel's return stack.
const DEEPEST: usize = 1024;

struct Exit {
    head: EventHead,
    function: u64,
    depth: usize,
    /// Its start and its length.
    times: Option<(u64, u64)>,
    value: Option<u64>,
}

#[derive(Default)]
struct Thread {
    /// The function and the start of each open call; 0 for one whose entry the text lacks.
    calls: Vec<(u64, u64)>,
    now: u64,
}

#[derive(Default)]
struct Cpu {
    now: u64,
    /// A leaf's length may include an interrupt that came before its entry. So its exit waits for
    /// the CPU's next line, and is no later than that.
    leaf_exit: Option<Exit>,
    /// The function last entered at each depth, by any task. The kernel names an exit only if it
    /// is from another.
    entered: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Graph {
    /// `funcgraph_entry` and `funcgraph_exit`.
    types: Option<(EventType, EventType)>,
    /// By pid; an idle or unknown task also by its CPU.
    threads: FxHashMap<(i32, u32), Thread>,
    cpus: FxHashMap<(usize, u32), Cpu>,
    pub lacks_durations: bool,
    /// Whether trace-cmd or tcmd printed the lines, and not the kernel.
    pub is_report: bool,
}

impl Graph {
    /// The time of a line in a text without times, where calls are laid end to end.
    pub fn made_up_time(&mut self, head: &EventHead, line: &GraphLine<'_>) -> u64 {
        let thread = self.threads.entry(thread_key(head)).or_default();
        let cpu = self.cpus.entry((head.buffer, head.cpu)).or_default();
        let (mut now, duration) = (thread.now.max(cpu.now), line.duration.unwrap_or(0));
        if matches!(line.action, Action::Exit { .. }) {
            let start = thread.calls.get(thread.depth_of(line)).map_or(0, |call| call.1);
            now = now.max(start.saturating_add(duration));
        }
        let is_leaf = matches!(line.action, Action::Leaf { .. });
        cpu.now = if is_leaf { now.saturating_add(duration) } else { now };
        thread.now = cpu.now;
        now
    }

    /// Writes what must come before any event with this head.
    #[inline]
    pub fn settle(&mut self, head: &EventHead, writer: &mut Writer) -> Result<(), ImportError> {
        if self.cpus.is_empty() {
            return Ok(());
        }
        let cpu = self.cpus.get_mut(&(head.buffer, head.cpu));
        let Some(mut exit) = cpu.and_then(|cpu| cpu.leaf_exit.take()) else { return Ok(()) };
        let start = exit.times.map_or(exit.head.time, |(start, _)| start);
        exit.head.time = exit.head.time.min(head.time.max(start));
        self.write_exit(&exit, writer)
    }

    /// Writes the events of a call's line. Returns false for any other line.
    pub fn write(
        &mut self,
        head: &EventHead,
        line: &GraphLine<'_>,
        writer: &mut Writer,
    ) -> Result<bool, ImportError> {
        self.settle(head, writer)?;
        let (entry_type, _) = self.types(writer);
        let thread = self.threads.entry(thread_key(head)).or_default();
        let depth = thread.depth_of(line);
        let cpu = self.cpus.entry((head.buffer, head.cpu)).or_default();
        let on_cpu = cpu.entered.get(depth).copied().filter(|_| !self.is_report);
        let mut entered = thread.calls.get(depth).map(|call| call.0).into_iter().chain(on_cpu);
        let entered = entered.find(|&function| function != 0);
        thread.calls.resize(depth, (0, 0));
        let (function, value) = match line.action {
            Action::Enter { function } => (place::address(function, writer), None),
            Action::Leaf { function, value } => (place::address(function, writer), value),
            Action::Exit { function, value } => {
                let named = function.map(|function| place::address(function, writer));
                // Only a report leaves out the name where the entry is missing.
                (named.or(entered).unwrap_or_else(|| writer.symbol(b"(unknown)", b"", 0)), value)
            }
            _ => return Ok(false),
        };
        let mut exit = Exit { head: *head, function, depth, times: None, value };
        if !matches!(line.action, Action::Exit { .. }) {
            writer.event(head, entry_type, &[function.into(), (depth as u64).into()])?;
        }
        if matches!(line.action, Action::Enter { .. }) {
            thread.calls.push((function, head.time));
            cpu.entered.resize(cpu.entered.len().max(depth + 1), 0);
            cpu.entered[depth] = function;
            return Ok(true);
        }
        self.lacks_durations |= line.duration.is_none();
        if matches!(line.action, Action::Leaf { .. }) {
            exit.times = line.duration.map(|duration| (head.time, duration));
            exit.head.time = head.time.saturating_add(line.duration.unwrap_or(0));
            cpu.leaf_exit = Some(exit);
        } else {
            exit.times =
                line.duration.map(|duration| (head.time.saturating_sub(duration), duration));
            self.write_exit(&exit, writer)?;
        }
        Ok(true)
    }

    pub fn finish(&mut self, writer: &mut Writer) -> Result<(), ImportError> {
        let mut exits =
            std::mem::take(&mut self.cpus).into_values().filter_map(|cpu| cpu.leaf_exit);
        exits.try_for_each(|exit| self.write_exit(&exit, writer))
    }

    fn write_exit(&mut self, exit: &Exit, writer: &mut Writer) -> Result<(), ImportError> {
        let (_, exit_type) = self.types(writer);
        let (start, duration) = exit.times.unwrap_or_default();
        let end = start.saturating_add(duration);
        let values = [exit.function, exit.depth as u64, start, end, exit.value.unwrap_or(0)];
        let count = if exit.times.is_some() { 4 + usize::from(exit.value.is_some()) } else { 2 };
        writer.event(&exit.head, exit_type, &values.map(FieldValue::from)[..count])
    }

    fn types(&mut self, writer: &mut Writer) -> (EventType, EventType) {
        *self.types.get_or_insert_with(|| {
            let fields = [
                ("func", FieldType::Address),
                ("depth", FieldType::I32),
                ("calltime", FieldType::U64),
                ("rettime", FieldType::U64),
                ("retval", FieldType::Address),
            ];
            let print = |arrow| format!(r#""{arrow} %ps (%d)", (void *)REC->func, REC->depth"#);
            (
                writer.declare("ftrace", "funcgraph_entry", &fields[..2], Some(&print("-->"))),
                writer.declare("ftrace", "funcgraph_exit", &fields, Some(&print("<--"))),
            )
        })
    }
}

impl Thread {
    /// Without indentation, the braces tell.
    fn depth_of(&self, line: &GraphLine<'_>) -> usize {
        let is_exit = matches!(line.action, Action::Exit { .. });
        line.depth.unwrap_or(self.calls.len().saturating_sub(is_exit.into())).min(DEEPEST)
    }
}

fn thread_key(head: &EventHead) -> (i32, u32) {
    (head.pid, if head.pid > 0 { 0 } else { head.cpu })
}
