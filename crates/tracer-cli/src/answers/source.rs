//! The trace that a question is put to, and the errors that say what it lacks.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::subject::Subject;
use trace_analysis::{Decoder, Observation, Observer, Question, Threads};
use trace_format::format::SymbolTable;
use trace_format::{Metadata, Trace};
use trace_input::Input;

use super::lttng::Lttng;
use crate::exit::Outcome;
use crate::input;

enum Reader {
    File(Box<Input>),
    Lttng(Box<Lttng>),
}

pub struct TraceInput {
    path: PathBuf,
    reader: Reader,
    pub subject: Subject,
    /// How the recording ended, if the trace was made just now.
    pub recording: Option<Outcome>,
    has_losses: Cell<bool>,
}

impl TraceInput {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = match Lttng::open(path) {
            Some(folder) => Reader::Lttng(Box::new(folder)),
            None => Reader::File(Box::new(Input::open([path])?)),
        };
        let (subject, has_losses) = Default::default();
        Ok(Self { path: path.to_owned(), reader, subject, recording: None, has_losses })
    }

    pub fn name(&self) -> std::path::Display<'_> {
        self.path.display()
    }

    /// The trace, unless it is LTTng's.
    pub fn trace(&self) -> Option<&Trace> {
        match &self.reader {
            Reader::File(input) => Some(&input.files()[0].trace),
            Reader::Lttng(_) => None,
        }
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.trace().map(|trace| &**trace.metadata())
    }

    pub fn symbols(&self) -> &SymbolTable {
        match &self.reader {
            Reader::File(input) => input.files()[0].trace.metadata().symbols(),
            Reader::Lttng(folder) => &folder.symbols,
        }
    }

    /// Whether the trace can hold one of these events. LTTng's are not known before reading.
    pub fn may_have(&self, end: &Endpoint) -> bool {
        self.metadata().is_none_or(|metadata| end.formats(metadata.formats()).next().is_some())
    }

    /// Runs an analysis over the trace; see [`trace_analysis::analyse`].
    pub fn analyse<O: Observer>(
        &self,
        endpoints: &Endpoints,
        start: impl Fn() -> O,
    ) -> Result<(O, Threads)> {
        let (observer, threads, met_losses) = match &self.reader {
            Reader::File(input) => {
                let done =
                    Question::new(&**input, endpoints, self.subject.clone())?.ask(&**input, start);
                (done.observer, done.threads, done.met_losses)
            }
            Reader::Lttng(folder) => folder.analyse(endpoints, &self.subject, start)?,
        };
        self.has_losses.set(met_losses);
        Ok((observer, threads))
    }

    /// Visits the events from `since` to `until`, each with its name.
    pub fn revisit(&self, since: u64, until: u64, mut visit: impl FnMut(&Observation<'_>, &str)) {
        let input = match &self.reader {
            Reader::File(input) => input,
            Reader::Lttng(folder) => return folder.revisit(since..=until, visit),
        };
        let decoder = Decoder::new(input.files()[0].trace.metadata());
        let mut records = input.revisit(since, until);
        while let Some(record) = records.next_record() {
            let format = record.event().and_then(|event| event.format());
            visit(&decoder.decode(&record), format.map_or("unknown", |format| format.name()));
        }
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
            _ if !self.subject.is_everyone() => {
                "that is, in the threads that -P selects; leave -P out to count all".to_owned()
            }
            (Reader::Lttng(folder), _) => {
                format!("its events are: {}", folder.event_names().join(", "))
            }
            _ if self.trace().is_some_and(Trace::has_latency_text) => format!(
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
        let unknown = names.into_iter().filter(|&name| !self.may_have(&Endpoint::of([name])));
        let known = || formats.iter().map(|format| format.name());
        let nearest =
            unknown.filter_map(|name| kernel_tables::nearest(name, known()).into_iter().next());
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
            Reader::File(input) => {
                warn_of_limits(&input.files()[0].trace);
                input::warn_of_damage(input)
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
