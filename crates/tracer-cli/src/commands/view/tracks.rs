//! Turns a trace's events into the timeline's tracks and table.

use std::ops::Range;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use trace_analysis::calls::{Call, CallTracker};
use trace_analysis::scheduler::{Stretch, StretchKind, TaskState};
use trace_analysis::{Decoder, LossWindows, Observation};
use trace_export::timeline::{Lane, MOST_EVENTS, Row, Timeline, Track};
use trace_format::{Event, Loss, Lost, Metadata, Record};

use super::findings::{Analyses, is_notable};
use crate::answers::words::counted;
use crate::input::Input;
use crate::printer::{Options, Printer};

/// Where a trace's events are missing, or may be.
pub struct Survey {
    pub losses: LossWindows,
    /// In a damaged file, the time after each CPU's last event: its data may have been cut there.
    pub doubtful_ends: Vec<(u32, Range<u64>)>,
}

/// A first pass, which also refuses a trace that is too long for a page.
pub fn survey(input: &Input, decoder: &Decoder<'_>) -> Result<Survey> {
    let mut last_on_cpu = FxHashMap::default();
    let mut losses = LossWindows::default();
    let (mut events, mut start, mut last_fitting) = (0, None, 0);
    input.for_each(|record| {
        losses.observe(&decoder.decode(&record));
        last_on_cpu.insert(record.stream().cpu, record.timestamp());
        let start = *start.get_or_insert(record.timestamp());
        events += usize::from(matches!(record, Record::Event(_)));
        if events > MOST_EVENTS {
            bail!(
                "the trace has more than the {MOST_EVENTS} events that a page holds\n{}",
                narrower(start, last_fitting)
            );
        }
        last_fitting = record.timestamp().saturating_sub(1);
        Ok(())
    })?;
    let mut doubtful_ends = Vec::new();
    if !input.files()[0].trace.damage().is_empty() {
        let end = last_on_cpu.values().copied().max().unwrap_or(0);
        for (cpu, last) in last_on_cpu.into_iter().filter(|(_, last)| *last < end) {
            losses.add(cpu, last, end);
            doubtful_ends.push((cpu, last..end));
        }
    }
    Ok(Survey { losses, doubtful_ends })
}

fn narrower(start: u64, end: u64) -> String {
    let seconds = |time| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    let (since, until) = (seconds(start), seconds(end));
    format!("  narrow it with --since and --until; this much fits: --since {since} --until {until}")
}

/// The track on which a task's calls belong. Each CPU has an idle task of its own.
pub fn track_of(pid: i32, cpu: u32) -> Track {
    if pid > 0 { Track::Task(pid) } else { Track::Cpu(cpu) }
}

pub struct Tracks<'a> {
    metadata: &'a Metadata,
    timeline: &'a mut Timeline,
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
}

impl<'a> Tracks<'a> {
    pub fn new(metadata: &'a Metadata, timeline: &'a mut Timeline) -> Self {
        Self {
            metadata,
            timeline,
            calls: CallTracker::new(metadata.symbols()),
            printer: Printer::new(Options::default()),
            text: Vec::new(),
            stretches: Vec::new(),
            first_time: None,
            last_time: 0,
            last_in_stream: FxHashMap::default(),
            lost_stretches: 0,
            lost_events: 0,
        }
    }

    /// Passes an observation to the analyses, and draws what it ends.
    pub fn draw(&mut self, seen: &Observation<'_>, analyses: &mut Analyses<'_>) {
        analyses.observe(seen, &mut self.stretches);
        self.draw_stretches(analyses);
        if let Some(call) = self.calls.observe(seen) {
            draw_call(&call, self.metadata, self.timeline);
        }
    }

    fn draw_stretches(&mut self, analyses: &Analyses<'_>) {
        let names = analyses.names();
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
                            &names.task(pid),
                        );
                    }
                    self.timeline.span(
                        Track::Task(pid),
                        Lane::States,
                        start..end,
                        &state_label(state, cpu),
                    );
                    self.timeline.name_task(pid, &names.comm(pid));
                }
                _ => {}
            }
        }
    }

    pub fn draw_loss(&mut self, loss: &Loss<'_>) {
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

    /// Adds an event to the table, and to its counter if it has one.
    pub fn list(&mut self, event: Event<'_>, analyses: &Analyses<'_>) -> Result<()> {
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
            comm: &analyses.names().comm(event.pid()),
            name: event.format().map_or("unknown event", |format| format.name()),
            text: self.text.trim_ascii_end(),
            notable: event.format().is_some_and(is_notable),
        };
        let listed = self.timeline.event(row);
        listed.or_else(|full| bail!("{full}\n{}", narrower(start, timestamp.saturating_sub(1))))
    }

    /// Draws what is still going on at the trace's end.
    pub fn finish(mut self, analyses: &Analyses<'_>) {
        analyses.scheduler().finish(self.last_time, |stretch| self.stretches.push(stretch));
        self.draw_stretches(analyses);
        if self.lost_stretches > 0 {
            let (least, places) = (self.lost_events, counted(self.lost_stretches, "place"));
            self.timeline.warnings.push(format!(
                "Events were lost: at least {least} in {places}, hatched on the CPUs' tracks. What they may hide is left blank."
            ));
        }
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
