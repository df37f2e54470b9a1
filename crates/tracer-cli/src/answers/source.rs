//! The trace that a question is put to, and the errors that say what it lacks.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::subject::Subject;
use trace_analysis::symbols::Symbols;
use trace_analysis::type_table::TypeTable;
use trace_analysis::{Decoder, Observation, Observer, Question, Threads};
use trace_format::format::{EventFormat, SymbolTable};
use trace_format::{RecordSource, Trace};
use trace_input::file::InputFile;
use trace_input::import::InputKind;
use trace_input::request::Select;
use trace_input::{Input, name_of};
use trace_record::watch::Incident;

use crate::exit::Outcome;
use crate::input;

/// The most event names that an error lists.
const LISTED: usize = 40;

pub struct TraceInput {
    input: Input,
    symbols: Symbols,
    pub subject: Subject,
    /// How the recording ended, if the trace was made just now.
    pub recording: Option<Outcome>,
    has_losses: Cell<bool>,
    unrecorded_cpus: Cell<Vec<u32>>,
}

impl TraceInput {
    /// `subject` is widened by the names, and narrowed by the CPUs, that `select` has.
    pub fn open(paths: &[PathBuf], select: Select, subject: Subject) -> Result<Self> {
        let input = input::open_paths(paths, select)?;
        let (subject, symbols) = (input::subject_of(&input, subject)?, input::symbols_of(&input));
        let (has_losses, unrecorded_cpus) = Default::default();
        Ok(Self { input, symbols, subject, recording: None, has_losses, unrecorded_cpus })
    }

    pub fn name(&self) -> String {
        Vec::from_iter(self.files().iter().map(|file| name_of(&file.path))).join(" with ")
    }

    pub fn files(&self) -> &[InputFile] {
        self.input.files()
    }

    /// The first file's trace.
    pub fn trace(&self) -> Option<&Trace> {
        self.files().first().map(|file| &file.trace)
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// What a watch saved this file for, if there is only one.
    pub fn incident(&self) -> Option<Incident> {
        let [file] = self.files() else { return None };
        Incident::of(file.trace.metadata())
    }

    pub fn selection(&self) -> &Select {
        self.input.selection()
    }

    /// The event formats of all the files.
    pub fn formats(&self) -> impl Iterator<Item = &EventFormat> {
        self.files().iter().flat_map(|file| file.trace.metadata().formats().iter())
    }

    pub fn symbols(&self) -> &SymbolTable {
        &self.symbols
    }

    /// Whether the trace can hold one of these events.
    pub fn may_have(&self, end: &Endpoint) -> bool {
        self.files()
            .iter()
            .any(|file| end.formats(file.trace.metadata().formats()).next().is_some())
    }

    /// Runs an analysis over the trace; see [`trace_analysis::analyse`].
    pub fn analyse<O: Observer>(
        &self,
        endpoints: &Endpoints,
        start: impl Fn() -> O,
    ) -> Result<(O, Threads)> {
        let events = self.input.unfiltered();
        let done = Question::new(&events, endpoints, self.subject.clone())?.ask(&events, start);
        self.has_losses.set(done.met_losses);
        self.unrecorded_cpus.set(done.unrecorded_cpus);
        Ok((done.observer, done.threads))
    }

    /// Visits the events from `since` to `until`, each with its name.
    pub fn revisit(&self, since: u64, until: u64, mut visit: impl FnMut(&Observation<'_>, &str)) {
        let decoders =
            Vec::from_iter(self.files().iter().map(|file| Decoder::new(file.trace.metadata())));
        let mut records = self.input.revisit(since, until);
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
        let record = format!("record them with: tcmd record {record_flags} COMMAND");
        let is_converted = |file: &InputFile| {
            !matches!(InputKind::of(&file.trace), InputKind::TraceDat | InputKind::LatencyText)
        };
        let advice = if self.recording.is_some() {
            "check that the recorded work reaches that code".to_owned()
        } else if !self.subject.is_everyone() {
            "that is, in the selected threads; leave -P out, and --comm, to count all".to_owned()
        } else if !self.input.selection().is_everything() {
            "that is, in the selected times and CPUs; leave the selection out to count all"
                .to_owned()
        } else if self.files().iter().any(is_converted) {
            format!("its events are: {}\n  {record}", self.event_names().join(", "))
        } else if self.files().iter().any(|file| file.trace.has_latency_text()) {
            format!(
                "it holds a latency tracer's worst section, which `tcmd report` shows\n  {record}"
            )
        } else {
            record
        };
        anyhow::anyhow!("{} has no {what}\n  {advice}", self.name())
    }

    fn event_names(&self) -> Vec<String> {
        let mut names = TypeTable::default();
        self.input.read(|record| {
            if let Some(event) = record.event() {
                names.get(event, || {
                    event.format().map(|format| format!("{}:{}", format.system(), format.name()))
                });
            }
        });
        BTreeSet::from_iter(names.into_values().flatten()).into_iter().take(LISTED).collect()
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
        let cpus =
            Vec::from_iter(self.unrecorded_cpus.take().iter().map(u32::to_string)).join(", ");
        if !cpus.is_empty() {
            warn!(
                "tasks were sent to CPU {cpus}, of which the trace has no event: one that seems to wait may have run there\n  record all CPUs"
            );
        }
        if self.has_losses.get() {
            // Otherwise a file is cut, or there is a time between two files.
            let was_overrun = self.input.problems().iter().any(|problem| !problem.is_damage());
            let advice = if was_overrun { "\n  record with a larger -b" } else { "" };
            warn!("the trace lost events, and whatever spans a loss is left out{advice}");
        }
        self.files().iter().for_each(|file| warn_of_limits(&file.trace));
        let read = input::warn_of_damage(&self.input);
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
