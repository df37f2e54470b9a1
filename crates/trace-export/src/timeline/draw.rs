//! Draws a trace on a [`Timeline`].

mod findings;
mod section;
mod tracks;

use std::ops::Range;
use std::path::PathBuf;

use trace_analysis::root_cause::{Cases, Finder, UserPlaces};
use trace_analysis::subject::Subject;
use trace_analysis::survey::Survey;
use trace_analysis::{Analysed, LossWindows, Question};
use trace_format::format::SymbolTable;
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

/// Draws the tasks and CPUs of `subject`, by the evidence of all.
pub fn draw(input: &Input, subject: Subject, symbols: &SymbolTable) -> Result<Drawn, DrawError> {
    let mut timeline = Timeline::default();
    let losses = survey(input, &subject, &mut timeline)?;
    let tracks = Tracks::new(symbols, &mut timeline);
    let Analysed { observer: tracks, threads, .. } =
        Question::about(subject.clone()).ask_around(&input.unfiltered(), &losses, tracks);
    let places = input.files().first().map(|file| UserPlaces::of(file.trace.metadata()));
    let places = places.unwrap_or_default();
    let explain = |cases: &Cases| {
        let mut finder = Finder::new(symbols, &places, cases.delays());
        if !cases.delays().is_empty() {
            finder = Question::default().ask_around(&input.unfiltered(), &losses, finder).observer;
        }
        cases.answer(finder.finish())
    };
    tracks.finish(&threads, &subject, &explain)?;
    let mut section_damage = None;
    for file in input.files().iter().filter(|file| file.trace.has_latency_text()) {
        section_damage = section::draw(&file.trace, &mut timeline)?.or(section_damage);
    }
    describe(input, &mut timeline)?;
    Ok(Drawn { timeline, section_damage })
}

/// Finds where events are missing, and refuses a trace that is too long for a page.
fn survey(
    input: &Input,
    subject: &Subject,
    timeline: &mut Timeline,
) -> Result<LossWindows, DrawError> {
    let (mut events, mut start, mut last_fitting) = (0, None, 0);
    input.try_for_each(|record| {
        let start = *start.get_or_insert(record.timestamp());
        events += usize::from(matches!(record, Record::Event(_)));
        if events > MOST_EVENTS {
            return Err(DrawError::TooManyEvents(start..last_fitting));
        }
        last_fitting = record.timestamp().saturating_sub(1);
        Ok(())
    })?;
    let mut survey = Survey::default();
    input.unfiltered().read(|record| survey.observe(&record));
    for (cpu, time) in
        survey.doubtful_ends(input).into_iter().filter(|(cpu, _)| subject.has_cpu(*cpu))
    {
        timeline.span(
            Track::Cpu(cpu),
            Lane::Lost,
            time,
            "the file is damaged, and events may be missing",
        );
    }
    Ok(survey.finish(input))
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
    let damage = input.files().iter().flat_map(|file| file.trace.damage());
    timeline.warnings.extend(damage.map(|damage| format!("The file is damaged: {damage}")));
    timeline.warnings.extend(input.lacks());
    if file.counts_ticks(0) {
        let warning = "The trace's clock does not count time: each tick is drawn as a nanosecond.";
        timeline.warnings.push(warning.to_owned());
    }
    Ok(())
}
