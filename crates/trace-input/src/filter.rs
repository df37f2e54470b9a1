//! Decides for each event whether the selection keeps it.

use std::sync::{Mutex, PoisonError};

use regex::bytes::Regex;
use trace_analysis::type_table::grown_to;
use trace_format::filter::{Candidate, Filter};
use trace_format::format::{EventFormat, EventFormats};
use trace_format::print::Tables;
use trace_format::{Event, Loss, Record, Selection};

use crate::Error;
use crate::file::InputFile;
use crate::losses::Tally;
use crate::request::Select;

/// Bits of `common_flags`.
pub const HARD_IRQ: u8 = 0x08;
pub const SOFT_IRQ: u8 = 0x10;

/// The events with which function_graph enters a call.
pub const GRAPH_ENTRIES: &[&str] = &["funcgraph_entry", "fgraph_retaddr_entry"];

/// One `-F`, compiled for each file that has its events.
struct FileFilters {
    text: String,
    by_file: Vec<Option<Filter>>,
}

impl FileFilters {
    fn compile(text: &str, files: &[InputFile]) -> Result<Self, Error> {
        let compile = |file: &InputFile| Filter::compile(text, file.trace.metadata().formats());
        let results: Vec<_> = files.iter().map(compile).collect();
        if let Some(Err(error)) = results.first().filter(|_| results.iter().all(Result::is_err)) {
            return Err(Error::selection(format!("bad filter '{text}': {error}")));
        }
        Ok(Self { text: text.to_owned(), by_file: results.into_iter().map(Result::ok).collect() })
    }

    fn selects(&self, file: usize, id: u16) -> bool {
        self.by_file[file].as_ref().is_some_and(|filter| filter.selects(id))
    }

    #[inline]
    fn matches(&self, event: Event<'_>) -> bool {
        let Some(filter) = &self.by_file[event.stream().file] else { return false };
        let id = event.id();
        filter.selects(id)
            && (filter.is_unconditional(id)
                || event.format().is_some_and(|format| filter.matches(&candidate(event, format))))
    }
}

fn candidate<'a>(event: Event<'a>, format: &'a EventFormat) -> Candidate<'a> {
    let tables = Tables::new(event.metadata().symbols(), event.metadata().printk());
    let comm = event.comm().unwrap_or("<...>").as_bytes();
    Candidate::new(format, event.data(), event.cpu(), comm, tables)
}

/// The selection, compiled.
pub(crate) struct Rules {
    keep: Vec<FileFilters>,
    drop: Vec<FileFilters>,
    hidden_flags: u8,
    /// The selected threads, also those that were chosen by name.
    pub(crate) pids: Vec<i32>,
    chooses_tasks: bool,
    pattern: Option<Regex>,
    /// The ids of each file's stack events.
    stacks: Vec<Vec<u16>>,
    /// For each file, the only event types that can be shown, if the filters say.
    wanted: Vec<Option<Vec<u16>>>,
    /// Whatever the reader gives is shown.
    keeps_all: bool,
}

impl Rules {
    pub(crate) fn compile(select: &Select, files: &[InputFile]) -> Result<Self, Error> {
        let compile = |texts: &[String]| -> Result<Vec<_>, _> {
            texts.iter().map(|text| FileFilters::compile(text, files)).collect()
        };
        let keep = compile(&select.keep)?;
        let formats = files.iter().map(|file| file.trace.metadata().formats());
        Ok(Self {
            wanted: formats.clone().enumerate().map(|file| wanted_ids(&keep, file)).collect(),
            stacks: formats.map(|formats| ids(formats, &["kernel_stack", "user_stack"])).collect(),
            keep,
            drop: compile(&select.drop)?,
            hidden_flags: (u8::from(select.no_irqs) * HARD_IRQ)
                | (u8::from(select.no_softirqs) * SOFT_IRQ),
            pids: select.pids.clone(),
            chooses_tasks: select.chooses_tasks(),
            pattern: select.grep.as_ref().map(|grep| grep.pattern.clone()),
            keeps_all: !select.tests_events(),
        })
    }

    /// Lets the reader pass over the event types that no filter wants.
    pub(crate) fn narrow(&self, file: usize, selection: Selection) -> Selection {
        match &self.wanted[file] {
            Some(ids) => {
                selection.event_ids(ids.iter().copied()).trailers(self.stacks[file].iter().copied())
            }
            None => selection,
        }
    }

    pub(crate) fn unknown_fields(&self) -> impl Iterator<Item = (&str, String)> {
        self.keep.iter().chain(&self.drop).flat_map(|filters| {
            let first = filters.by_file.iter().flatten().take(1);
            let fields = first.flat_map(|filter| filter.unknown_fields());
            fields.map(|field| (filters.text.as_str(), field.to_string()))
        })
    }

    pub(crate) fn targets(&self, files: &[InputFile]) -> Vec<(String, Vec<String>)> {
        let targets = |filter: &FileFilters| {
            let mut names = Vec::new();
            for (index, file) in files.iter().enumerate() {
                let formats = file.trace.metadata().formats().iter();
                let selected = formats.filter(|format| filter.selects(index, format.id()));
                names.extend(
                    selected.map(|format| format!("{}:{}", format.system(), format.name())),
                );
            }
            names.sort();
            names.dedup();
            (filter.text.clone(), names)
        };
        self.keep.iter().chain(&self.drop).map(targets).collect()
    }

    #[inline]
    fn excludes(&self, event: Event<'_>) -> bool {
        event.flags() & self.hidden_flags != 0
            || self.chooses_tasks && !self.pids.contains(&event.pid())
            || self.drop.iter().any(|filter| filter.matches(event))
    }
}

fn ids(formats: &EventFormats, names: &[&str]) -> Vec<u16> {
    names.iter().filter_map(|name| formats.find("ftrace", name)).map(EventFormat::id).collect()
}

fn wanted_ids(keep: &[FileFilters], (file, formats): (usize, &EventFormats)) -> Option<Vec<u16>> {
    let is_wanted = |&id: &u16| keep.iter().any(|filter| filter.selects(file, id));
    // Whether a call is a leaf depends on the event after it, of whatever type.
    if keep.is_empty() || ids(formats, GRAPH_ENTRIES).iter().any(is_wanted) {
        return None;
    }
    Some(formats.iter().map(EventFormat::id).filter(is_wanted).collect())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Shown,
    Hidden,
    /// It depends on the event's text: ask [`EventFilter::matches`].
    ShownIfMatching,
}

/// One pass over the records, in time order.
pub struct EventFilter<'a> {
    rules: &'a Rules,
    /// Whether each stream's latest event was shown, since its stack goes with it.
    latest_shown: Vec<Option<bool>>,
    tally: Tally,
    finished_tally: &'a Mutex<Tally>,
}

impl<'a> EventFilter<'a> {
    pub(crate) fn new(rules: &'a Rules, finished: &'a Mutex<Tally>) -> Self {
        let (latest_shown, tally) = Default::default();
        Self { rules, latest_shown, tally, finished_tally: finished }
    }

    pub fn count_loss(&mut self, loss: &Loss<'_>) {
        self.tally.add(&Record::Lost(*loss));
    }

    /// Whether [`Self::count_event`] may stand in for [`Self::judge`].
    pub fn keeps_all(&self) -> bool {
        self.rules.keeps_all
    }

    #[inline(always)]
    pub fn count_event(&mut self, event: Event<'_>) {
        self.tally.add_event(event);
    }

    #[inline(always)]
    pub fn judge(&mut self, event: &Event<'_>) -> Verdict {
        self.count_event(*event);
        if self.rules.keeps_all { Verdict::Shown } else { self.apply_rules(*event) }
    }

    /// Whether the event's line matches the pattern.
    pub fn matches(&mut self, event: Event<'_>, line: &[u8]) -> bool {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let matches = self.rules.pattern.as_ref().is_none_or(|pattern| pattern.is_match(line));
        if !self.is_stack(event) {
            *self.latest_shown(event) = Some(matches);
        }
        matches
    }

    fn apply_rules(&mut self, event: Event<'_>) -> Verdict {
        let rules = self.rules;
        let is_kept = || rules.keep.iter().any(|filter| filter.matches(event));
        let shown = if rules.pattern.is_some() { Verdict::ShownIfMatching } else { Verdict::Shown };
        if !self.is_stack(event) {
            let passes = (rules.keep.is_empty() || is_kept()) && !rules.excludes(event);
            *self.latest_shown(event) = Some(passes);
            return if passes { shown } else { Verdict::Hidden };
        }
        let latest_shown = *self.latest_shown(event);
        let is_free = rules.keep.is_empty() && (rules.pattern.is_some() || latest_shown.is_none());
        match latest_shown {
            _ if rules.excludes(event) => Verdict::Hidden,
            Some(true) => Verdict::Shown,
            _ if is_free || is_kept() => shown,
            _ => Verdict::Hidden,
        }
    }

    fn is_stack(&self, event: Event<'_>) -> bool {
        self.rules.stacks[event.stream().file].contains(&event.id())
    }

    fn latest_shown(&mut self, event: Event<'_>) -> &mut Option<bool> {
        grown_to(&mut self.latest_shown, event.stream().index)
    }
}

impl Drop for EventFilter<'_> {
    fn drop(&mut self) {
        let mut finished = self.finished_tally.lock().unwrap_or_else(PoisonError::into_inner);
        *finished = std::mem::take(&mut self.tally);
    }
}
