//! Turns a trace's events into the timeline's tracks and table.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_analysis::calls::{Call, CallTracker};
use trace_analysis::scheduler::{Stretch, StretchKind, TaskState};
use trace_analysis::{Observation, Observer, Pass, Threads};
use trace_format::{Event, Loss, Lost, Metadata};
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
    metadata: &'a Metadata,
    timeline: &'a mut Timeline,
    analyses: Analyses<'a>,
    calls: CallTracker,
    printer: Printer,
    text: Vec<u8>,
    stretches: Vec<Stretch>,
    first_time: Option<u64>,
    last_time: u64,
    /// The time of the latest event of each buffer's CPU.
    last_in_stream: FxHashMap<usize, u64>,
    lost_stretches: u64,
    lost_events: u64,
    /// The times that fit, once the page is full.
    overflow: Option<Range<u64>>,
}

impl<'a> Tracks<'a> {
    pub fn new(metadata: &'a Metadata, timeline: &'a mut Timeline) -> Self {
        Self {
            metadata,
            timeline,
            analyses: Analyses::new(metadata),
            calls: CallTracker::new(metadata.symbols()),
            printer: Printer::default(),
            text: Vec::new(),
            stretches: Vec::new(),
            first_time: None,
            last_time: 0,
            last_in_stream: FxHashMap::default(),
            lost_stretches: 0,
            lost_events: 0,
            overflow: None,
        }
    }

    fn draw_stretches(&mut self, threads: &Threads) {
        // What lost events may hide is left blank.
        for Stretch { start, end, cpu, pid, kind, .. } in
            self.stretches.drain(..).filter(|s| s.certain)
        {
            match kind {
                StretchKind::Interrupt { soft, name } => {
                    let lane = if soft { Lane::SoftIrqs } else { Lane::Irqs };
                    self.timeline.span(Track::Cpu(cpu), lane, start..end, &name);
                }
                StretchKind::Task { state, .. } if pid > 0 => {
                    if state == TaskState::Running {
                        self.timeline.span(
                            Track::Cpu(cpu),
                            Lane::Tasks,
                            start..end,
                            &task(&threads.name(pid), pid),
                        );
                    }
                    self.timeline.span(
                        Track::Task(pid),
                        Lane::States,
                        start..end,
                        &state_label(state, cpu),
                    );
                    self.timeline.name_task(pid, &threads.name(pid));
                }
                _ => {}
            }
        }
    }

    /// Adds an event to the table, and to its counter if it has one.
    fn list(&mut self, event: Event<'_>, threads: &Threads) {
        let timestamp = event.timestamp();
        let start = *self.first_time.get_or_insert(timestamp);
        self.last_time = timestamp;
        self.last_in_stream.insert(event.stream().index, timestamp);
        if let Some((track, value)) = counter_reading(event) {
            self.timeline.counter(track, timestamp, value);
        }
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
        if self.timeline.event(row).is_err() {
            self.overflow.get_or_insert(start..timestamp.saturating_sub(1));
        }
    }

    /// Draws what is still going on at the trace's end.
    pub fn finish(mut self, threads: &Threads) -> Result<(), DrawError> {
        if let Some(fitting) = self.overflow {
            return Err(DrawError::TooMuchText(fitting));
        }
        self.analyses.scheduler().finish(self.last_time, |stretch| self.stretches.push(stretch));
        self.draw_stretches(threads);
        if self.lost_stretches > 0 {
            let (least, places) = (self.lost_events, counted(self.lost_stretches, "place"));
            self.timeline.warnings.push(format!(
                "Events were lost: at least {least} in {places}, hatched on the CPUs' tracks. What they may hide is left blank."
            ));
        }
        self.timeline.findings = self.analyses.findings(threads);
        Ok(())
    }
}

impl Observer for Tracks<'_> {
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.analyses.observe(seen, &mut self.stretches);
        self.draw_stretches(pass.threads);
        if let Some(call) = self.calls.observe(seen) {
            draw_call(&call, self.metadata, self.timeline);
        }
        if let Some(event) = pass.event {
            self.analyses.note_hit(event, seen);
            self.list(event, pass.threads);
        }
    }

    fn note_loss(&mut self, loss: &Loss<'_>) {
        let start = self.last_in_stream.get(&loss.stream.index).copied().or(self.first_time);
        let label = match loss.count {
            Lost::Counted(count) => format!("{} lost", counted(count, "event")),
            Lost::Unknown => "an unknown number of events lost".to_owned(),
        };
        let time = start.unwrap_or(loss.timestamp)..loss.timestamp;
        self.timeline.span(Track::Cpu(loss.stream.cpu), Lane::Lost, time, &label);
        self.lost_stretches += 1;
        let count = if let Lost::Counted(count) = loss.count { count } else { 1 };
        self.lost_events = self.lost_events.saturating_add(count);
    }
}

fn draw_call(call: &Call<'_>, metadata: &Metadata, timeline: &mut Timeline) {
    if call.certain {
        let lane = Lane::Calls(call.callers.len() as u32);
        let name = super::findings::function_name(metadata, call.function);
        let time = call.ts..call.ts.saturating_add(call.total_ns);
        timeline.span(track_of(call.pid, call.cpu), lane, time, &name);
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

fn counter_reading(event: Event<'_>) -> Option<(Track, u32)> {
    let number = |field| Some(event.field(field)?.as_u64()? as u32);
    match event.format()?.name() {
        "cpu_frequency" => Some((Track::Frequency(number("cpu_id")?), number("state")?)),
        // The kernel's state for "awake" is -1.
        "cpu_idle" => Some((Track::Idle(number("cpu_id")?), number("state")?.wrapping_add(1))),
        _ => None,
    }
}
