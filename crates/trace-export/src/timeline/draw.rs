//! Draws a trace on a [`Timeline`].

mod findings;
mod section;
mod tracks;

use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use trace_analysis::{Analysed, Decoder, LossWindows, Question};
use trace_format::latency::LatencyError;
use trace_format::{Record, RecordSource};
use trace_input::Input;
use trace_print::units::format_nanos;
use trace_print::words::counted;

use super::{Lane, MOST_EVENTS, PageFull, Timeline, Track};
use tracks::Tracks;

#[derive(Debug, thiserror::Error)]
pub enum DrawError {
    #[error("the trace has more than the {MOST_EVENTS} events that a page holds\n{}", narrower(.0))]
    TooManyEvents(Range<u64>),
    #[error("{PageFull}\n{}", narrower(.0))]
    TooMuchText(Range<u64>),
    #[error(transparent)]
    SectionTooLong(#[from] PageFull),
    #[error(transparent)]
    Section(#[from] LatencyError),
    #[error(
        "{} has no events to draw\n  `tcmd report --summary` shows what it holds, and when",
        .0.display()
    )]
    Empty(PathBuf),
}

fn narrower(fitting: &Range<u64>) -> String {
    let seconds = |time| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    let (since, until) = (seconds(fitting.start), seconds(fitting.end));
    format!("  narrow it with --since and --until; this much fits: --since {since} --until {until}")
}

pub struct Drawn {
    pub timeline: Timeline,
    /// What is wrong with the text of a latency tracer's section.
    pub section_damage: Option<String>,
}

pub fn draw(input: &Input) -> Result<Drawn, DrawError> {
    let mut timeline = Timeline::default();
    let losses = survey(input, &mut timeline)?;
    let tracks = Tracks::new(input.files()[0].trace.metadata(), &mut timeline);
    let Analysed { observer: tracks, threads, .. } =
        Question::default().ask_around(input, &losses, tracks);
    tracks.finish(&threads)?;
    let section_damage = section::draw(&input.files()[0].trace, &mut timeline)?;
    describe(input, &mut timeline)?;
    Ok(Drawn { timeline, section_damage })
}

/// Finds where events are missing, and refuses a trace that is too long for a page.
fn survey(input: &Input, timeline: &mut Timeline) -> Result<LossWindows, DrawError> {
    let decoder = Decoder::new(input.files()[0].trace.metadata());
    let mut last_on_cpu = FxHashMap::default();
    let mut losses = LossWindows::default();
    let (mut events, mut start, mut last_fitting) = (0, None, 0);
    input.try_for_each(|record| {
        losses.observe(&decoder.decode(&record));
        last_on_cpu.insert(record.stream().cpu, record.timestamp());
        let start = *start.get_or_insert(record.timestamp());
        events += usize::from(matches!(record, Record::Event(_)));
        if events > MOST_EVENTS {
            return Err(DrawError::TooManyEvents(start..last_fitting));
        }
        last_fitting = record.timestamp().saturating_sub(1);
        Ok(())
    })?;
    if input.is_damaged() {
        // Each CPU's data may have been cut after its last event.
        let end = last_on_cpu.values().copied().max().unwrap_or(0);
        for (cpu, last) in last_on_cpu.into_iter().filter(|(_, last)| *last < end) {
            losses.add(cpu, last, end);
            let label = "the file is damaged, and events may be missing";
            timeline.span(Track::Cpu(cpu), Lane::Lost, last..end, label);
        }
    }
    Ok(losses)
}

/// Writes the page's summary and warnings.
fn describe(input: &Input, timeline: &mut Timeline) -> Result<(), DrawError> {
    let file = &input.files()[0];
    let (events, extent) = (timeline.event_count(), timeline.extent());
    if events == 0 && extent.is_empty() {
        return Err(DrawError::Empty(file.path.clone()));
    }
    let length = format_nanos(extent.end - extent.start);
    timeline.summary = format!("{} in {length}", counted(events as u64, "event"));
    let damage = file.trace.damage();
    timeline.warnings.extend(damage.iter().map(|damage| format!("The file is damaged: {damage}")));
    if file.counts_ticks(0) {
        let warning = "The trace's clock does not count time: each tick is drawn as a nanosecond.";
        timeline.warnings.push(warning.to_owned());
    }
    Ok(())
}
