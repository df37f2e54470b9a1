//! A trace as one HTML page that works offline: tracks, findings and a table of events.
//!
//! The caller says what happened, in any order but for the events themselves; this module only
//! lays it out. Times are the trace's timestamps, in nanoseconds.

mod columns;
pub mod draw;
mod html;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;

/// More events would take a browser too long to open.
pub const MOST_EVENTS: usize = 3_000_000;
/// The page searches the events' text as one string, whose length browsers limit.
const MOST_TEXT: usize = 400 << 20;

/// A row of the page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    /// A CPU's tasks, interrupts and events.
    Cpu(u32),
    /// A CPU's clock, in kHz.
    Frequency(u32),
    /// A CPU's idle state plus one, or 0 while it is awake.
    Idle(u32),
    /// A task's states, calls, probe hits and markers, by its pid.
    Task(i32),
}

/// A strip of a track, whose spans do not overlap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Who ran.
    Tasks,
    /// Soft interrupts.
    SoftIrqs,
    /// Interrupt handlers.
    Irqs,
    /// Labels start with `running`, `runnable` or `blocked`; any other is a sleep.
    States,
    /// The calls at one depth.
    Calls(u32),
    /// Stretches whose events are missing.
    Lost,
    /// The values of a [`Track::Frequency`] or [`Track::Idle`].
    Counter,
}

/// A line of the event table.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// Not before the last row's.
    pub timestamp: u64,
    /// Where it happened.
    pub cpu: u32,
    /// The running task.
    pub pid: i32,
    /// That task's name at the time.
    pub comm: &'a str,
    /// The event's name.
    pub name: &'a str,
    /// The event's text.
    pub text: &'a [u8],
    /// A probe hit or a marker, which is also drawn on its task's track.
    pub notable: bool,
}

/// One analysis's results, for the side panel.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    /// What was looked for.
    pub heading: String,
    /// The answer in a sentence; may be empty.
    pub answer: String,
    /// The places worth a look.
    pub places: Vec<Place>,
}

/// A finding that the page can jump to.
#[derive(Debug, Clone)]
pub struct Place {
    /// Its length, as text.
    pub figure: String,
    /// What happened there.
    pub text: String,
    /// When.
    pub time: Range<u64>,
    /// The track to bring into sight.
    pub track: Track,
}

/// The page cannot hold another event.
#[derive(Debug, thiserror::Error)]
#[error("a page holds at most {MOST_EVENTS} events and {} MiB of their text", MOST_TEXT >> 20)]
pub struct PageFull;

#[derive(Debug, Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    /// A label's index, or a counter's value.
    value: u32,
}

/// Gives each distinct text a number.
#[derive(Debug, Default)]
struct Names {
    indexes: FxHashMap<Box<str>, u32>,
    texts: Vec<Box<str>>,
}

impl Names {
    fn index_of(&mut self, text: &str) -> u32 {
        self.indexes.get(text).copied().unwrap_or_else(|| {
            let index = self.texts.len() as u32;
            self.indexes.insert(text.into(), index);
            self.texts.push(text.into());
            index
        })
    }
}

/// The event table, a vector a column.
#[derive(Debug, Default)]
struct Events {
    timestamps: Vec<u64>,
    cpus: Vec<u32>,
    tasks: Vec<u32>,
    kinds: Vec<u32>,
    text_lengths: Vec<u32>,
    text: Vec<u8>,
}

/// The page in the making.
#[derive(Debug, Default)]
pub struct Timeline {
    /// The heading, such as the trace's file name.
    pub title: String,
    /// A line beside the heading.
    pub summary: String,
    /// What the reader must know before trusting the picture.
    pub warnings: Vec<String>,
    /// The side panel.
    pub findings: Vec<Findings>,
    events: Events,
    kinds: Names,
    notable_kinds: Vec<bool>,
    comms: Names,
    /// Each pid and name that an event had, numbered.
    tasks: FxHashMap<(i32, u32), u32>,
    /// Each task's latest name.
    task_names: FxHashMap<i32, u32>,
    labels: Names,
    tracks: BTreeMap<Track, BTreeMap<Lane, Vec<Span>>>,
}

impl Timeline {
    /// Adds a line to the event table, and a tick to its CPU's track.
    pub fn event(&mut self, row: Row<'_>) -> Result<(), PageFull> {
        if self.event_count() >= MOST_EVENTS || self.events.text.len() + row.text.len() >= MOST_TEXT
        {
            return Err(PageFull);
        }
        let kind = self.kinds.index_of(row.name);
        self.notable_kinds.resize(self.kinds.texts.len(), row.notable);
        let comm = self.comms.index_of(row.comm);
        self.task_names.insert(row.pid, comm);
        let next_task = self.tasks.len() as u32;
        let task = *self.tasks.entry((row.pid, comm)).or_insert(next_task);
        self.tracks.entry(Track::Cpu(row.cpu)).or_default();
        if row.notable {
            self.tracks.entry(Track::Task(row.pid)).or_default();
        }
        let events = &mut self.events;
        // The page bisects this column, and a damaged trace's clock can step back.
        events.timestamps.push(row.timestamp.max(events.timestamps.last().copied().unwrap_or(0)));
        events.cpus.push(row.cpu);
        events.tasks.push(task);
        events.kinds.push(kind);
        events.text_lengths.push(row.text.len() as u32 + 1);
        events.text.extend_from_slice(row.text);
        events.text.push(b'\n');
        Ok(())
    }

    /// The number of lines in the event table.
    pub fn event_count(&self) -> usize {
        self.events.timestamps.len()
    }

    /// Sets the name on a task's track, which is otherwise that of its last event.
    pub fn name_task(&mut self, pid: i32, comm: &str) {
        self.task_names.insert(pid, self.comms.index_of(comm));
    }

    /// Adds a labelled slice.
    pub fn span(&mut self, track: Track, lane: Lane, time: Range<u64>, label: &str) {
        let value = self.labels.index_of(label);
        self.push(track, lane, Span { start: time.start, end: time.end.max(time.start), value });
    }

    /// Sets a counter from `timestamp` until it is next set.
    pub fn counter(&mut self, track: Track, timestamp: u64, value: u32) {
        self.push(track, Lane::Counter, Span { start: timestamp, end: u64::MAX, value });
    }

    fn push(&mut self, track: Track, lane: Lane, span: Span) {
        self.tracks.entry(track).or_default().entry(lane).or_default().push(span);
    }

    /// From the first thing on the page to the last.
    pub fn extent(&self) -> Range<u64> {
        let spans = self.tracks.values().flat_map(BTreeMap::values).flatten();
        let edges = spans.flat_map(|span| [span.start, span.end]).filter(|time| *time != u64::MAX);
        let events = [self.events.timestamps.first(), self.events.timestamps.last()];
        let times = edges.chain(events.into_iter().flatten().copied());
        times.clone().min().unwrap_or(0)..times.max().unwrap_or(0)
    }

    /// Writes the page.
    pub fn write_html(mut self, out: &mut impl Write) -> io::Result<()> {
        let extent = self.extent();
        for spans in self.tracks.values_mut().flat_map(BTreeMap::values_mut) {
            untangle(spans, extent.end);
        }
        html::write(&Page { order: self.track_order(), timeline: &self, extent }, out)
    }

    /// Each CPU with its counters, then the tasks: those of the first findings, then the busiest.
    fn track_order(&self) -> Vec<Track> {
        let places = self.findings.iter().take(1).flat_map(|findings| &findings.places);
        let rank = |track: &Track| match *track {
            Track::Cpu(cpu) | Track::Frequency(cpu) | Track::Idle(cpu) => (0, cpu as usize, 0),
            Track::Task(_) => {
                let finding = places.clone().position(|place| place.track == *track);
                (1, finding.unwrap_or(usize::MAX), u64::MAX - self.busy_time(*track))
            }
        };
        let mut order: Vec<_> = self.tracks.keys().copied().collect();
        order.sort_by_cached_key(rank);
        order
    }

    fn busy_time(&self, track: Track) -> u64 {
        let lanes = &self.tracks[&track];
        let is_running =
            |span: &&Span| self.labels.texts[span.value as usize].starts_with("running");
        let running = lanes.get(&Lane::States).into_iter().flatten().filter(is_running);
        let calls = lanes.get(&Lane::Calls(0)).into_iter().flatten();
        running.chain(calls).fold(0, |sum, span| sum.saturating_add(span.end - span.start))
    }

    fn task_label(&self, pid: i32, comm: Option<u32>) -> String {
        format!("{}-{pid}", comm.map_or("<...>", |comm| &self.comms.texts[comm as usize]))
    }
}

/// Sorts a lane, and ends each span where the next begins at the latest.
fn untangle(spans: &mut [Span], last_end: u64) {
    spans.sort_by_key(|span| span.start);
    let mut limit = last_end;
    for span in spans.iter_mut().rev() {
        span.end = span.end.min(limit).max(span.start);
        limit = span.start;
    }
}

/// A finished timeline.
struct Page<'a> {
    timeline: &'a Timeline,
    order: Vec<Track>,
    extent: Range<u64>,
}

impl Page<'_> {
    /// A timestamp as the page's script has it.
    fn time(&self, timestamp: u64) -> u64 {
        timestamp.saturating_sub(self.extent.start)
    }
}
