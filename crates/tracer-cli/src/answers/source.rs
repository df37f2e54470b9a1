//! The trace that a question is put to, and the errors that say what it lacks.

use std::cell::Cell;
use std::path::PathBuf;

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::subject::Subject;
use trace_analysis::symbols::Symbols;
use trace_analysis::{Decoder, Observation, Observer, Question, Threads};
use trace_format::Trace;
use trace_format::format::{EventFormat, SymbolTable};
use trace_input::Input;
use trace_input::file::InputFile;
use trace_input::request::Select;

use super::lttng::Lttng;
use crate::exit::Outcome;
use crate::input;

enum Reader {
    File(Box<Input>, Box<Symbols>),
    Lttng(Box<Lttng>),
}

pub struct TraceInput {
    name: String,
    reader: Reader,
    pub subject: Subject,
    /// How the recording ended, if the trace was made just now.
    pub recording: Option<Outcome>,
    has_losses: Cell<bool>,
}

impl TraceInput {
    /// `subject` is widened by the names, and narrowed by the CPUs, that `select` has.
    pub fn open(paths: &[PathBuf], select: Select, subject: Subject) -> Result<Self> {
        let (reader, subject) = match paths.first().and_then(|path| Lttng::open(path)) {
            Some(folder) => (Reader::Lttng(Box::new(folder)), subject),
            None => {
                let input = input::open_paths(paths, select)?;
                let (subject, symbols) =
                    (input::subject_of(&input, subject)?, input::symbols_of(&input));
                (Reader::File(Box::new(input), Box::new(symbols)), subject)
            }
        };
        let names: Vec<_> = paths.iter().map(|path| trace_input::name_of(path)).collect();
        let name =
            if names.is_empty() { input::DEFAULT_TRACE.to_owned() } else { names.join(" with ") };
        Ok(Self { name, reader, subject, recording: None, has_losses: Cell::default() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn files(&self) -> &[InputFile] {
        match &self.reader {
            Reader::File(input, _) => input.files(),
            Reader::Lttng(_) => &[],
        }
    }

    /// The first trace, unless it is LTTng's.
    pub fn trace(&self) -> Option<&Trace> {
        self.files().first().map(|file| &file.trace)
    }

    /// The event formats of all the files.
    pub fn formats(&self) -> impl Iterator<Item = &EventFormat> {
        self.files().iter().flat_map(|file| file.trace.metadata().formats().iter())
    }

    pub fn symbols(&self) -> &SymbolTable {
        match &self.reader {
            Reader::File(_, symbols) => symbols,
            Reader::Lttng(folder) => &folder.symbols,
        }
    }

    /// Whether the trace can hold one of these events. LTTng's are not known before reading.
    pub fn may_have(&self, end: &Endpoint) -> bool {
        self.files().is_empty()
            || self.formats().any(|format| end.matches(format.system(), format.name()))
    }

    /// Runs an analysis over the trace; see [`trace_analysis::analyse`].
    pub fn analyse<O: Observer>(
        &self,
        endpoints: &Endpoints,
        start: impl Fn() -> O,
    ) -> Result<(O, Threads)> {
        let (observer, threads, met_losses) = match &self.reader {
            Reader::File(input, _) => {
                let done = Question::new(&**input, endpoints, self.subject.clone())?
                    .ask(&input.unfiltered(), start);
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
            Reader::File(input, _) => input,
            Reader::Lttng(folder) => return folder.revisit(since..=until, visit),
        };
        let decoders =
            Vec::from_iter(input.files().iter().map(|file| Decoder::new(file.trace.metadata())));
        let mut records = input.revisit(since, until);
        while let Some(record) = records.next_record() {
            let format = record.event().and_then(|event| event.format());
            visit(
                &decoders[record.stream().file].decode(&record),
                format.map_or("unknown", |format| format.name()),
            );
        }
    }

    /// Whether an analysis has met a loss, or damage.
    pub fn is_incomplete(&self) -> bool {
        self.has_losses.get() || self.files().iter().any(|file| !file.trace.damage().is_empty())
    }

    /// The error for a trace that lacks what a question needs, with the line that would record it.
    pub fn lacks(&self, what: &str, record_flags: &str) -> anyhow::Error {
        self.finish();
        let advice = match (&self.reader, self.recording) {
            (_, Some(_)) => "check that the recorded work reaches that code".to_owned(),
            _ if !self.subject.is_everyone() => {
                "that is, in the threads that -P or --comm selects; leave it out to count all"
                    .to_owned()
            }
            (Reader::File(input, _), _) if !input.selection().is_everything() => {
                "that is, in the selected times and CPUs; leave the selection out to count all"
                    .to_owned()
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
        let unknown = names.into_iter().filter(|&name| !self.may_have(&Endpoint::of([name])));
        let known = || self.formats().map(|format| format.name());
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
            Reader::File(input, _) => {
                input.files().iter().for_each(|file| warn_of_limits(&file.trace));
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
