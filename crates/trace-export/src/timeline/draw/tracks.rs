//! Turns a trace's events into the timeline's tracks and table.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_analysis::model::{Counter, Fact, Model, Slice, SliceKind, ThreadState};
use trace_analysis::scheduler::TaskState;
use trace_analysis::subject::Subject;
use trace_analysis::{Observation, Observer, Pass, Threads};
use trace_format::format::SymbolTable;
use trace_format::{Event, Loss, Lost};
use trace_print::line::Printer;
use trace_print::words::{counted, task};

use super::DrawError;
use super::findings::{Analyses, is_notable};
use crate::timeline::{Lane, Row, Timeline, Track};

/// The track on which a task's calls belong. Each CPU has an idle task of its own.
pub fn track_of(pid: i32, cpu: u32) -> Track {
    if pid > 0 { Track::Task(pid) } else { Track::Cpu(cpu) }
}

pub struct Tracks<'a> {
    canvas: Canvas<'a>,
    analyses: Analyses<'a>,
    model: Model<'a>,
    printer: Printer,
    text: Vec<u8>,
    first_time: Option<u64>,
    /// The time of the latest event of each buffer's CPU.
    last_in_stream: FxHashMap<usize, u64>,
    losses: u64,
    lost_events: u64,
    /// The times that fit, once the page is full.
    overflow: Option<Range<u64>>,
}

impl<'a> Tracks<'a> {
    pub fn new(symbols: &'a SymbolTable, timeline: &'a mut Timeline) -> Self {
        Self {
            canvas: Canvas { timeline, nested_kind: None },
            analyses: Analyses::new(symbols),
            model: Model::new(symbols),
            printer: Printer::default(),
            text: Vec::new(),
            first_time: None,
            last_in_stream: FxHashMap::default(),
            losses: 0,
            lost_events: 0,
            overflow: None,
        }
    }

    /// Adds an event to the table.
    fn list(&mut self, event: Event<'_>, threads: &Threads) {
        let timestamp = event.timestamp();
        let start = self.first_time.unwrap_or(timestamp);
        self.text.clear();
        if !event.stream().instance.is_empty() {
            self.text.extend_from_slice(format!("[{}] ", event.stream().instance).as_bytes());
        }
        self.printer.body(event, &mut self.text);
        let row = Row {
            timestamp,
            cpu: event.cpu(),
            pid: event.pid(),
            comm: &threads.name(event.pid()),
            name: event.format().map_or("unknown event", |format| format.name()),
            text: self.text.trim_ascii_end(),
            notable: event.format().is_some_and(is_notable),
        };
        if self.canvas.timeline.event(row).is_err() {
            self.overflow.get_or_insert(start..timestamp.saturating_sub(1));
        }
    }

    /// Draws what is still going on at the trace's end.
    pub fn finish(
        mut self,
        threads: &Threads,
        subject: &Subject,
        explain: &super::findings::Explain<'_>,
    ) -> Result<(), DrawError> {
        if let Some(fitting) = self.overflow {
            return Err(DrawError::TooMuchText(fitting));
        }
        self.model.finish(|fact| self.canvas.draw(fact, threads, subject));
        if self.losses > 0 {
            let (least, places) = (self.lost_events, counted(self.losses, "place"));
            self.canvas.timeline.warnings.push(format!(
                "Events were lost: at least {least} in {places}, hatched on the CPUs' tracks. What they may hide is left blank."
            ));
        }
        self.canvas.timeline.findings = self.analyses.findings(threads, explain);
        Ok(())
    }
}

impl Observer for Tracks<'_> {
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.analyses.observe(seen, pass.subject);
        self.model
            .observe(seen, pass.event, |fact| self.canvas.draw(fact, pass.threads, pass.subject));
        let Some(event) = pass.event else { return };
        self.first_time.get_or_insert(seen.ts);
        self.last_in_stream.insert(event.stream().index, seen.ts);
        if pass.subject.has(seen.pid) {
            self.analyses.note_hit(event, seen);
            if pass.subject.has_cpu(seen.cpu) {
                self.list(event, pass.threads);
            }
        }
    }

    fn note_loss(&mut self, loss: &Loss<'_>) {
        let start = self.last_in_stream.get(&loss.stream.index).copied().or(self.first_time);
        let label = match loss.count {
            Lost::Counted(count) => format!("{} lost", counted(count, "event")),
            Lost::Unknown => "an unknown number of events lost".to_owned(),
        };
        let time = start.unwrap_or(loss.timestamp)..loss.timestamp;
        self.canvas.timeline.span(Track::Cpu(loss.stream.cpu), Lane::Lost, time, &label);
        self.losses += 1;
        let count = if let Lost::Counted(count) = loss.count { count } else { 1 };
        self.lost_events = self.lost_events.saturating_add(count);
    }
}

struct Canvas<'a> {
    timeline: &'a mut Timeline,
    /// Markers and calls would share their lanes, so the kind that comes first has them.
    nested_kind: Option<SliceKind>,
}

impl Canvas<'_> {
    fn draw(&mut self, fact: Fact<'_>, threads: &Threads, subject: &Subject) {
        let is_selected = |pid, cpu| subject.has(pid) && subject.has_cpu(cpu);
        match fact {
            Fact::State(ThreadState { start, end, cpu, pid, state, .. })
                if pid > 0 && is_selected(pid, cpu) =>
            {
                let name = threads.name(pid);
                if state == TaskState::Running {
                    self.timeline.span(Track::Cpu(cpu), Lane::Tasks, start..end, &task(&name, pid));
                }
                self.timeline.span(
                    Track::Task(pid),
                    Lane::States,
                    start..end,
                    &state_label(state, cpu),
                );
                self.timeline.name_task(pid, &name);
            }
            Fact::Slice(slice) if is_selected(slice.pid, slice.cpu) => self.draw_slice(&slice),
            Fact::Counter(Counter { name, cpu: Some(cpu), ts, value, .. })
                if subject.has_cpu(cpu) =>
            {
                match name {
                    "cpu_idle" => self.timeline.counter(Track::Idle(cpu), ts, (value + 1) as u32),
                    _ => self.timeline.counter(Track::Frequency(cpu), ts, value as u32),
                }
            }
            _ => {}
        }
    }

    fn draw_slice(&mut self, &Slice { kind, name, start, end, cpu, pid, depth, .. }: &Slice<'_>) {
        let (track, lane) = match kind {
            SliceKind::Interrupt => (Track::Cpu(cpu), Lane::Irqs),
            SliceKind::SoftIrq => (Track::Cpu(cpu), Lane::SoftIrqs),
            SliceKind::Call | SliceKind::Marker
                if *self.nested_kind.get_or_insert(kind) == kind =>
            {
                (track_of(pid, cpu), Lane::Calls(depth as u32))
            }
            _ => return,
        };
        self.timeline.span(track, lane, start..end, name);
    }
}

fn state_label(state: TaskState, cpu: u32) -> String {
    match state {
        TaskState::Running => return format!("running on CPU {cpu}"),
        TaskState::Preempted => "runnable, preempted",
        TaskState::Woken => "runnable, woken",
        TaskState::Blocked => "blocked",
        _ => "sleeping",
    }
    .to_owned()
}
