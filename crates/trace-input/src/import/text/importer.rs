//! Decides what each line of a text is, and gathers the lines of one event.

mod graph_lines;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_format::saved_text::Line;
use trace_format::write::ScratchTrace;
use trace_format::{Lost, Trace};

use super::annotation::{Annotation, resembles_event};
use super::body::{self, Bodies, Outcome};
use super::columns::{Columns, Task};
use super::graph::{Graph, GraphLine};
use super::scan::Scanner;
use super::tally::{LineCount, Tally};
use crate::import::{EventHead, ImportError, InputKind, Writer};

/// No event is larger, so further lines are not its own.
const LONGEST_EVENT: usize = 1 << 20;

type Done = Result<(), ImportError>;

/// The latest event, which later lines may belong to.
#[derive(Default)]
struct OpenEvent {
    head: Option<EventHead>,
    number: u64,
    text: Vec<u8>,
    /// The length of the lines that are surely its own.
    sure_length: usize,
    is_ended: bool,
}

/// Where the text is, as to the dump after an oops.
#[derive(Clone, Copy, PartialEq)]
enum Dump {
    Outside,
    Announced,
    Inside,
}

/// A line that is as wide as a terminal, so that the next may be the rest of it.
enum Wrap {
    Event { blanks: usize },
    Annotation,
}

pub(super) struct Importer {
    writer: Writer,
    bodies: Bodies,
    graph: Graph,
    tally: Tally,
    open: OpenEvent,
    wrap: Option<Wrap>,
    /// Lines since the latest event that say nothing. They count only if another event follows.
    strays: LineCount,
    /// Whether a header or an event has come, and the dump that it is in has not ended.
    is_among_events: bool,
    has_header: bool,
    is_graph_header: bool,
    dump: Dump,
    /// The buffer of the lines that do not name one.
    buffer: usize,
    counts_ticks: Option<bool>,
    /// The task on each CPU, by a graph's banners.
    running: FxHashMap<u32, i32>,
    /// A graph without a task column names a CPU's first task only in the banner after it.
    waiting: BTreeMap<u32, Vec<u8>>,
    waiting_size: usize,
}

impl Importer {
    pub fn new() -> Self {
        Self {
            writer: Writer::new(InputKind::EventText),
            bodies: Bodies::default(),
            graph: Graph::default(),
            tally: Tally::default(),
            open: OpenEvent::default(),
            wrap: None,
            strays: LineCount::default(),
            is_among_events: false,
            has_header: false,
            is_graph_header: false,
            dump: Dump::Outside,
            buffer: 0,
            counts_ticks: None,
            running: FxHashMap::default(),
            waiting: BTreeMap::new(),
            waiting_size: 0,
        }
    }

    pub fn has_events(&self) -> bool {
        self.tally.events > 0 || self.open.head.is_some()
    }

    pub fn note_damage(&mut self, sentence: String) {
        self.writer.note_damage(sentence);
    }

    pub fn take(&mut self, line: &Line<'_>) -> Done {
        let wrap = self.wrap.take();
        if !line.text.starts_with(b"# ") {
            if let Some(columns) = Columns::parse(line.text) {
                return self.event(line, &columns);
            }
            let is_trusted = |graph: &GraphLine<'_>| graph.has_columns || self.is_graph_header;
            if let Some(graph) = GraphLine::parse(line.text).filter(is_trusted) {
                return self.graph_line(line, &graph);
            }
        }
        if body::frame_in(line.text).is_some() && body::starts_stack(&self.open.text) {
            self.tally.unreadable.absorb(&mut self.strays);
            self.extend_open_event(line, true);
            return Ok(());
        }
        match Annotation::parse(line.text) {
            Some(annotation) => {
                self.wrap = line.fills_terminal().then_some(Wrap::Annotation);
                self.annotation(annotation)
            }
            None => match wrap.filter(|_| !line.is_prompt() && !line.is_from_kernel_log) {
                Some(Wrap::Event { blanks }) if self.open.text.len() < LONGEST_EVENT => {
                    self.open.text.extend(std::iter::repeat_n(b' ', blanks));
                    self.add_to_open_event(line.whole, line);
                    Ok(())
                }
                Some(Wrap::Annotation) if !self.has_events() => Ok(()),
                _ => self.stray(line),
            },
        }
    }

    /// Appends `text`, which ends `line` and is surely the open event's.
    #[inline]
    fn add_to_open_event(&mut self, text: &[u8], line: &Line<'_>) {
        let open = &mut self.open;
        open.text.extend_from_slice(text);
        (open.sure_length, open.is_ended) = (open.text.len(), line.is_ended);
        self.wrap = line.fills_terminal().then_some(Wrap::Event { blanks: line.end_blanks });
    }

    fn event(&mut self, line: &Line<'_>, columns: &Columns<'_>) -> Done {
        // Old versions of atrace end with a made-up line at time 0.
        if columns.time == 0 && columns.task.name == b"dummy" {
            return Ok(());
        }
        self.close_event(true)?;
        if self.counts_ticks.is_none() && columns.counts_ticks {
            self.writer.set_clock("counter");
        }
        if *self.counts_ticks.get_or_insert(columns.counts_ticks) != columns.counts_ticks {
            self.tally.unreadable.add(line.number, line.text);
            return Ok(());
        }
        let flags = columns.flags.unwrap_or_default();
        let head = EventHead {
            buffer: self.buffer_named(columns.instance),
            cpu: columns.cpu,
            time: columns.time,
            pid: columns.task.pid,
            flags: flags.bits,
            preempt_count: flags.preempt_count,
        };
        self.tally.lacks_flags |= columns.flags.is_none();
        self.bodies.has_cut_names = columns.is_narrow;
        self.name_task(columns.task, columns.is_narrow);
        if let Some(tgid) = columns.tgid {
            self.writer.set_tgid(head.pid, tgid);
        }
        let mut rest = Scanner(columns.body);
        if rest.eat(b"funcgraph_entry:")
            || rest.eat(b"funcgraph_exit:")
            || rest.eat(b"fgraph_retaddr_entry:")
        {
            self.graph.is_report = true;
            let graph = GraphLine::parse(rest.0).filter(|graph| graph.has_columns);
            match graph
                .map(|graph| self.graph.write(&head, &graph, &mut self.writer))
                .transpose()?
            {
                Some(true) => self.tally.events += 1,
                _ => self.tally.unreadable.add(line.number, line.text),
            }
            return Ok(());
        }
        (self.open.head, self.open.number) = (Some(head), line.number);
        self.add_to_open_event(columns.body, line);
        Ok(())
    }

    #[inline]
    fn buffer_named(&mut self, instance: &[u8]) -> usize {
        if instance.is_empty() {
            self.buffer
        } else {
            self.writer.buffer(&String::from_utf8_lossy(instance))
        }
    }

    #[inline]
    fn name_task(&mut self, task: Task<'_>, may_be_cut: bool) {
        let is_known =
            || self.writer.task_name(task.pid).is_some_and(|name| name.starts_with(task.name));
        // The kernel's `<...>`, or systrace's `<4581>`.
        let is_nameless = matches!(task.name, [b'<', b'.' | b'0'..=b'9', .., b'>']);
        if task.pid > 0 && !is_nameless && !(may_be_cut && is_known()) {
            self.writer.name_task(task.pid, task.name);
        }
    }

    fn extend_open_event(&mut self, line: &Line<'_>, is_sure: bool) {
        let open = &mut self.open;
        if open.head.is_some() && open.text.len() < LONGEST_EVENT {
            open.text.push(b'\n');
            if is_sure {
                self.add_to_open_event(line.text, line);
            } else {
                open.text.extend_from_slice(line.text);
            }
        }
    }

    /// Writes the open event. Strays are part of the trace only if it `goes_on` after them.
    fn close_event(&mut self, goes_on: bool) -> Done {
        if !goes_on || !self.is_among_events {
            self.strays = LineCount::default();
            self.open.text.truncate(self.open.sure_length);
        }
        self.is_among_events = goes_on;
        let mut outcome = Outcome::Whole;
        if let Some(head) = self.open.head.take() {
            self.graph.settle(&head, &mut self.writer)?;
            outcome = self.bodies.write(&head, &self.open.text, &mut self.writer)?;
            match outcome {
                Outcome::Unreadable => self.tally.unreadable.add(self.open.number, &self.open.text),
                _ => self.tally.events += 1,
            }
        }
        self.open.text.clear();
        match outcome {
            Outcome::FreeText => self.tally.continuations.absorb(&mut self.strays),
            _ => self.tally.unreadable.absorb(&mut self.strays),
        }
        Ok(())
    }

    /// A line that is neither an event nor an annotation.
    fn stray(&mut self, line: &Line<'_>) -> Done {
        if resembles_event(line.text) || self.tally.is_graph && line.text.ends_with(b"}") {
            self.close_event(self.is_among_events)?;
            self.tally.unreadable.add(line.number, line.text);
        } else if is_hex_dump(line.text) && self.strays.count == 0 {
            self.extend_open_event(line, true);
        } else if !line.is_from_kernel_log && (self.has_events() || !line.is_prompt()) {
            self.strays.add(line.number, line.text);
            self.extend_open_event(line, false);
        }
        Ok(())
    }

    fn annotation(&mut self, annotation: Annotation<'_>) -> Done {
        match annotation {
            Annotation::Tracer(name) => {
                self.start_text()?;
                self.is_among_events = true;
                self.is_graph_header = name == b"function_graph";
                self.bodies.has_bare_calls = name == b"function";
            }
            Annotation::Entries { kept, written, cpus } => {
                let tally = &mut self.tally;
                tally.announced = Some(tally.announced.unwrap_or(0).saturating_add(kept));
                tally.overwritten = tally.overwritten.saturating_add(written.saturating_sub(kept));
                self.count_cpus(cpus.unwrap_or(0));
            }
            Annotation::Cpus(count) => self.count_cpus(count),
            Annotation::BufferStarted => self.tally.has_overflowed = true,
            Annotation::Lost { instance, cpu, count } => {
                self.close_event(true)?;
                let head =
                    EventHead { buffer: self.buffer_named(instance), cpu, ..EventHead::default() };
                // The task that comes after a gap need not be the one before it.
                self.stop_waiting(cpu, -1)?;
                self.graph.settle(&head, &mut self.writer)?;
                self.writer.lost(&head, count);
            }
            Annotation::DumpStart(instance) => {
                self.end_dump();
                self.close_event(false)?;
                self.buffer = self.writer.buffer(&String::from_utf8_lossy(instance));
                self.start_text()?;
                self.dump = Dump::Announced;
            }
            Annotation::EmptyDump => self.dump = Dump::Outside,
            Annotation::DumpRule if self.dump == Dump::Announced => self.dump = Dump::Inside,
            Annotation::DumpRule => {
                self.dump = Dump::Outside;
                self.close_event(false)?;
            }
            Annotation::MessagesDropped if self.dump != Dump::Outside || self.is_among_events => {
                self.close_event(self.is_among_events)?;
                self.note_damage(
                    "the kernel's log dropped messages, so events may be missing".into(),
                );
                self.mark_gap()?;
            }
            _ => {}
        }
        Ok(())
    }

    fn count_cpus(&mut self, count: u64) {
        self.writer.description().cpu_count = count.min(ScratchTrace::MAX_CPUS.into()) as u32;
    }

    /// Whatever happened between two texts of one buffer is in neither.
    fn start_text(&mut self) -> Done {
        self.close_event(false)?;
        self.has_header = true;
        self.mark_gap()
    }

    fn mark_gap(&mut self) -> Done {
        self.give_up_waiting()?;
        self.running.clear();
        for head in self.writer.latest_heads().into_iter().filter(|head| head.buffer == self.buffer)
        {
            self.graph.settle(&head, &mut self.writer)?;
            self.writer.lost(&head, Lost::Unknown);
        }
        Ok(())
    }

    fn end_dump(&mut self) {
        if self.dump == Dump::Inside {
            self.note_damage(
                "the dump stops before its closing line, so its newest events are missing".into(),
            );
        }
    }

    /// `None` if nothing in the text is of a trace.
    pub fn finish(mut self) -> Result<Option<Trace>, ImportError> {
        let is_cut = !self.open.is_ended && self.tally.missing().is_some_and(|missing| missing > 1);
        if is_cut && self.open.head.take().is_some() {
            self.note_damage(format!("the text is cut short in line {}", self.open.number));
        } else if !self.open.is_ended && self.open.head.is_some() {
            let sentence = "the last line has no line end, so its last value may be cut short";
            self.writer.note_lack("line end", sentence);
        }
        self.end_dump();
        // What follows a trace is a prompt or a letter, unless the events are yet to come.
        self.close_event(self.has_header && !self.has_events())?;
        self.give_up_waiting()?;
        self.graph.finish(&mut self.writer)?;
        let Self { mut writer, mut tally, .. } = self;
        if tally.events == 0 && tally.unreadable.count > 0 {
            return Err(ImportError::unreadable(
                format!(
                    "it has no event that can be read: {}",
                    tally.unreadable.sentence("cannot be read")
                ),
                "save tracefs's `trace` file as it is, with options/context-info on and options/verbose off",
            ));
        }
        if tally.events == 0 && !self.has_header {
            return Ok(None);
        }
        if tally.overwritten > 0 || tally.has_overflowed {
            // The header gives only the sum over all CPUs.
            let heads = writer.latest_heads();
            let is_counted = heads.len() == 1 && tally.overwritten > 0;
            let count = if is_counted { Lost::Counted(tally.overwritten) } else { Lost::Unknown };
            heads.iter().try_for_each(|head| writer.lost_at_start(head, count))?;
            if !is_counted && tally.overwritten > 0 {
                let count = tally.overwritten;
                writer.note_lack(
                    "start",
                    format!("the buffer overflowed: its {count} oldest events are gone"),
                );
            }
        }
        tally.lacks_durations = self.graph.lacks_durations;
        tally.report(&mut writer);
        writer.finish().map(Some)
    }
}

/// `18 00 00 6e`, with which some events go on.
fn is_hex_dump(line: &[u8]) -> bool {
    let is_byte = |word: &[u8]| word.len() == 2 && word.iter().all(u8::is_ascii_hexdigit);
    line.len() > 8 && line.trim_ascii().split(|&byte| byte == b' ').all(is_byte)
}
