//! Feeds a trace to an analysis, and says what the trace lacks.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use trace_analysis::scheduler::Scheduler;
use trace_analysis::{Decoder, LossReplay, LossWindows, Observation, What};
use trace_format::format::SymbolTable;
use trace_format::{Metadata, Record, Trace};

use super::lttng::Lttng;
use super::names::TaskNames;
use super::watch::{CompiledWatch, End, Family, Hit, Watch};
use crate::exit::Outcome;
use crate::input;

/// An analysis, as a [`Source`] sees it.
pub trait Observer {
    /// `family` holds the threads that the question is about.
    fn observe(&mut self, seen: &Observation<'_>, hit: Hit, family: &Family);
}

enum Reader {
    File(Trace),
    Lttng(Box<Lttng>),
}

pub struct Source {
    path: PathBuf,
    reader: Reader,
    pub family: Family,
    /// How the recording ended, if the trace was made just now.
    pub recording: Option<Outcome>,
    has_losses: Cell<bool>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = match Lttng::open(path) {
            Some(folder) => Reader::Lttng(Box::new(folder)),
            None => Reader::File(input::open_trace(path)?),
        };
        let (family, has_losses) = Default::default();
        Ok(Self { path: path.to_owned(), reader, family, recording: None, has_losses })
    }

    pub fn name(&self) -> std::path::Display<'_> {
        self.path.display()
    }

    /// The trace, unless it is LTTng's.
    pub fn trace(&self) -> Option<&Trace> {
        match &self.reader {
            Reader::File(trace) => Some(trace),
            Reader::Lttng(_) => None,
        }
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.trace().map(|trace| &**trace.metadata())
    }

    pub fn symbols(&self) -> &SymbolTable {
        match &self.reader {
            Reader::File(trace) => trace.metadata().symbols(),
            Reader::Lttng(folder) => &folder.symbols,
        }
    }

    pub fn task_names<'a>(&'a self, scheduler: &'a Scheduler) -> TaskNames<'a> {
        match &self.reader {
            Reader::File(trace) => TaskNames::new(Some(trace.metadata()), scheduler),
            Reader::Lttng(folder) => TaskNames::new(None, scheduler).with(folder.task_names()),
        }
    }

    /// Whether the trace can hold one of these events. LTTng's are not known before reading.
    pub fn may_have(&self, end: &End) -> bool {
        self.metadata().is_none_or(|metadata| end.formats(metadata.formats()).next().is_some())
    }

    /// Runs an analysis over the trace. If events were lost it takes a second pass, and a second
    /// observer from `start`, which is told where each loss begins.
    pub fn analyse<O: Observer>(&self, watch: &Watch, start: impl Fn() -> O) -> Result<O> {
        let (mut observer, mut family) = (start(), self.family.clone());
        let mut windows = LossWindows::default();
        self.read(watch, |seen, hit| {
            windows.observe(seen);
            if windows.is_empty() {
                family.observe(seen);
                observer.observe(seen, hit, &family);
            }
        })?;
        if let Reader::Lttng(folder) = &self.reader {
            folder.add_losses(&mut windows);
        }
        if windows.is_empty() {
            return Ok(observer);
        }
        self.has_losses.set(true);
        drop(observer);
        self.analyse_around_losses(watch, start(), windows.replay())
    }

    fn analyse_around_losses<O: Observer>(
        &self,
        watch: &Watch,
        mut observer: O,
        mut losses: LossReplay,
    ) -> Result<O> {
        let mut family = self.family.clone();
        self.read(watch, |seen, hit| {
            while let Some(edge) = losses.next_before(seen.ts) {
                observer.observe(&edge, Hit::default(), &family);
            }
            if !matches!(seen.what, What::Lost) {
                family.observe(seen);
                observer.observe(seen, hit, &family);
            }
        })?;
        Ok(observer)
    }

    fn read(&self, watch: &Watch, mut visit: impl FnMut(&Observation<'_>, Hit)) -> Result<()> {
        let trace = match &self.reader {
            Reader::File(trace) => trace,
            Reader::Lttng(folder) => return folder.read(watch, &mut visit),
        };
        let watch = CompiledWatch::new(watch, trace.metadata().formats())?;
        let decoder = Decoder::new(trace.metadata());
        let mut records = trace.records();
        while let Some(record) = records.next_record() {
            let hit = match &record {
                Record::Event(event) => watch.hit(event),
                Record::Lost(_) => Hit::default(),
            };
            visit(&decoder.decode(&record), hit);
        }
        Ok(())
    }

    /// Visits the events from `since` to `until`, each with its name.
    pub fn revisit(
        &self,
        since: u64,
        until: u64,
        mut visit: impl FnMut(&Observation<'_>, &str),
    ) -> Result<()> {
        let Reader::File(trace) = &self.reader else {
            return self.read(&Watch::default(), |seen, _| {
                if (since..=until).contains(&seen.ts) {
                    visit(seen, "other");
                }
            });
        };
        let decoder = Decoder::new(trace.metadata());
        let mut records =
            trace.select(trace_format::Selection::default().since(since).until(until));
        while let Some(record) = records.next_record() {
            let format = match &record {
                Record::Event(event) => event.format(),
                Record::Lost(_) => None,
            };
            visit(&decoder.decode(&record), format.map_or("unknown", |format| format.name()));
        }
        Ok(())
    }

    /// Whether an analysis has met a loss, or damage.
    pub fn is_incomplete(&self) -> bool {
        self.has_losses.get() || self.trace().is_some_and(|trace| !trace.damage().is_empty())
    }

    /// The error for a trace that lacks what a question needs, with the line that would record it.
    pub fn lacks(&self, what: &str, record_flags: &str) -> anyhow::Error {
        self.finish();
        let advice = match (&self.reader, self.recording) {
            (_, Some(_)) => "check that the recorded work reaches that code".to_owned(),
            _ if !self.family.is_everyone() => {
                "that is, in the threads that -P selects; leave -P out to count all".to_owned()
            }
            (Reader::Lttng(folder), _) => {
                format!("its events are: {}", folder.event_names().join(", "))
            }
            (Reader::File(trace), _) if trace.has_latency_text() => format!(
                "it holds a latency tracer's worst section, which `tcmd report` shows\n  \
                 record them with: tcmd record {record_flags} COMMAND"
            ),
            _ => format!("record them with: tcmd record {record_flags} COMMAND"),
        };
        anyhow::anyhow!("{} has no {what}\n  {advice}", self.name())
    }

    /// Suggests the trace's events that are spelt nearly like one of `names`, which it lacks.
    pub fn suggest<'a>(
        &self,
        error: anyhow::Error,
        names: impl IntoIterator<Item = &'a String>,
    ) -> anyhow::Error {
        let Some(formats) = self.metadata().map(Metadata::formats) else { return error };
        let unknown = names.into_iter().filter(|&name| !self.may_have(&End::of([name])));
        let nearest = unknown.filter_map(|name| {
            let distances = formats
                .iter()
                .map(|format| (strsim::damerau_levenshtein(name, format.name()), format.name()));
            distances
                .min()
                .filter(|(distance, _)| *distance <= name.len() / 4)
                .map(|(_, near)| near)
        });
        match nearest.collect::<Vec<_>>().join(" and ") {
            near if near.is_empty() => error,
            near => anyhow::anyhow!("{error}\n  or did you mean {near}?"),
        }
    }

    /// Gives the closing warnings, and the outcome that they and the recording amount to.
    pub fn finish(&self) -> Outcome {
        if self.has_losses.get() {
            warn!(
                "the trace lost events, and whatever spans a loss is left out\n  record with a larger -b"
            );
        }
        let read = match &self.reader {
            Reader::Lttng(folder) => folder.finish(),
            Reader::File(trace) => {
                warn_of_limits(trace);
                input::report_damage(&self.path, trace)
            }
        };
        if read == Outcome::Done { self.recording.unwrap_or(read) } else { read }
    }
}

fn warn_of_limits(trace: &Trace) {
    let extras = trace.metadata().extras();
    let dropped = extras.losses.iter().fold(0u64, |sum, loss| sum.saturating_add(loss.dropped));
    if dropped > 0 {
        warn!(
            "the kernel dropped {dropped} events without marking where; the figures may span them"
        );
    }
    for filter in &extras.filters {
        note!("the recording was filtered: {filter}");
    }
    if let Some(buffer) = trace.buffers().iter().find(|buffer| !buffer.counts_nanoseconds()) {
        warn!("the trace's clock is {}, so each \"ns\" is one of its ticks", buffer.clock);
    }
}
