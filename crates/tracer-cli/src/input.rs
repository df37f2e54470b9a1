//! The traces that a command reads, narrowed to the events that its flags select.

mod args;
mod losses;
mod sieve;
mod window;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use trace_format::{Record, Records, Selection, Trace};

pub use args::{InputArgs, SelectArgs};
pub use sieve::{Sieve, Verdict};
#[allow(unused_imports, reason = "only some builds have a command that takes it alone")]
pub use window::WindowArgs;

use self::args::FileRequest;
use self::losses::Tally;
use self::sieve::Rules;
use self::window::Window;
use crate::exit::{Outcome, UsageError};
use crate::printer::{History, Line, Options, Source};

pub const DEFAULT_TRACE: &str = "trace.dat";
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// Opens one trace; `-` is stdin.
pub fn open_trace(path: &Path) -> anyhow::Result<Trace> {
    Trace::open(path).map_err(|error| {
        let is_missing =
            matches!(&error, trace_format::Error::Io(io) if io.kind() == io::ErrorKind::NotFound);
        let remedy = if is_missing {
            "\n  name a trace with -i, or make one with `tcmd record`"
        } else {
            ""
        };
        anyhow::Error::new(error).context(format!("cannot read {}{remedy}", name_of(path)))
    })
}

/// Warns of the damage that reading `trace` has met.
pub fn report_damage(path: &Path, trace: &Trace) -> Outcome {
    let damage = trace.damage();
    for damage in &damage {
        warn!("{}: {damage}", name_of(path));
    }
    if damage.is_empty() { Outcome::Done } else { Outcome::Partial }
}

fn name_of(path: &Path) -> String {
    if path == "-" { "the standard input".to_owned() } else { path.display().to_string() }
}

pub struct InputFile {
    pub path: PathBuf,
    pub trace: Trace,
    /// Added to each time, after every other correction.
    shift: i64,
    ticks_per_second: Option<u64>,
    raw_times: bool,
    ignores_date: bool,
}

impl InputFile {
    fn open(request: FileRequest, args: &InputArgs) -> anyhow::Result<Self> {
        let rate = request.ticks_per_second.map_or(NANOS_PER_SECOND, i128::from);
        Ok(Self {
            trace: open_trace(&request.path)?,
            path: request.path,
            shift: (i128::from(request.offset) * NANOS_PER_SECOND / rate) as i64,
            ticks_per_second: request.ticks_per_second,
            raw_times: args.raw_ts,
            ignores_date: args.nodate,
        })
    }

    /// All of the file's events, on the clock that the flags ask for.
    fn clock(&self) -> Selection {
        let mut selection = Selection::default().shift(self.shift);
        if self.raw_times {
            selection = selection.raw_timestamps();
        }
        if self.ignores_date {
            selection = selection.ignore_date();
        }
        if let Some(rate) = self.ticks_per_second {
            selection = selection.frequency(rate);
        }
        selection
    }

    /// Whether a buffer's times are in a unit that is not known.
    pub fn counts_ticks(&self, buffer: usize) -> bool {
        let buffer = self.trace.buffers().get(buffer);
        let is_counter = buffer.is_some_and(|buffer| !buffer.counts_nanoseconds());
        self.ticks_per_second.is_none() && (self.raw_times || is_counter)
    }

    /// The times of a CPU's first and last event, on the clock that the flags ask for.
    pub fn time_span(&self, buffer: usize, cpu: u32) -> Option<(u64, u64)> {
        if self.shift == 0
            && self.ticks_per_second.is_none()
            && !self.raw_times
            && !self.ignores_date
        {
            return self.trace.time_span(buffer, cpu);
        }
        let mut records = self.trace.select(self.clock().buffers([buffer]).cpus([cpu]));
        let times = std::iter::from_fn(|| records.next_event().map(|event| event.timestamp()));
        times.map(|time| (time, time)).reduce(|(first, _), (_, last)| (first, last))
    }
}

/// Opened traces, and the selection compiled for them.
pub struct Input {
    files: Vec<InputFile>,
    rules: Rules,
    window: Window,
    cpus: Vec<u32>,
    /// What the latest pass over the events has met.
    tally: Mutex<Tally>,
}

impl Input {
    pub fn open(args: &InputArgs, select: &SelectArgs) -> anyhow::Result<Self> {
        let requests = args.requests()?;
        if requests.iter().filter(|request| request.path == Path::new("-")).count() > 1 {
            return Err(UsageError::new("the standard input can be read only once").into());
        }
        let files = requests.into_iter().map(|request| InputFile::open(request, args));
        let mut files = files.collect::<anyhow::Result<Vec<_>>>()?;
        if args.align_ts {
            let origin = first_time(&files);
            files
                .iter_mut()
                .for_each(|file| file.shift = file.shift.saturating_sub_unsigned(origin));
        }
        let rules = Rules::compile(select, &files)?;
        let window = Window::new(&select.window, files[0].counts_ticks(0), || first_time(&files))?;
        let cpus = select.cpus();
        check_cpus(&cpus, &files)?;
        Ok(Self { files, rules, window, cpus, tally: Mutex::default() })
    }

    /// The files, of which there is at least one. `Stream::file` is an index into them.
    pub fn files(&self) -> &[InputFile] {
        &self.files
    }

    /// Makes `--since` and `--until` apply to times that are rounded to microseconds, so that a
    /// time copied from a line selects that line.
    pub fn round_window(&mut self) {
        if !self.files[0].counts_ticks(0) {
            self.window.cover_rounding();
        }
    }

    /// The records of the selected CPUs and times. A [`Sieve`] applies the rest of the selection.
    pub fn records(&self) -> Records {
        Records::merge(self.files.iter().enumerate().map(|(index, file)| {
            let mut selection = self.rules.narrow(index, self.window.narrow(file.clock()));
            if !self.cpus.is_empty() {
                selection = selection.cpus(self.cpus.iter().copied());
            }
            (file.trace.clone(), selection)
        }))
    }

    /// Starts a pass over [`Self::records`]. `--grep` sees the lines as `history` prints them.
    pub fn sieve(&self, history: &History) -> Sieve<'_> {
        Sieve::new(&self.rules, &self.tally, history.text_renderer())
    }

    /// Visits every selected event and every mark of lost events, in time order.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let options = Options { sources: self.sources(), ..Options::default() };
        let mut history = History::new(Arc::new(options));
        let mut sieve = self.sieve(&history);
        let mut records = self.records();
        while let Some(record) = records.next_record() {
            match record {
                Record::Lost(loss) => sieve.count_loss(&loss),
                Record::Event(event) => match sieve.judge(event) {
                    Verdict::Shown => {}
                    Verdict::Hidden => continue,
                    Verdict::ShownIfMatching => {
                        let notes = history.note(event, event.stream().index);
                        if !sieve.matches(&Line { notes, ..Line::alone(event) }) {
                            continue;
                        }
                    }
                },
            }
            visit(record)?;
        }
        Ok(())
    }

    /// [`Self::for_each`], with the task's name as a report gives it; none for a loss.
    pub fn for_each_named(
        &self,
        mut visit: impl FnMut(Record<'_>, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut history = History::new(Arc::new(Options {
            format: crate::printer::Format::Json,
            ..Options::default()
        }));
        self.for_each(|record| match record {
            Record::Lost(_) => visit(record, b""),
            Record::Event(event) => {
                let notes = history.note(event, event.stream().index);
                history.with_task_name(event, notes, |name| visit(record, name))
            }
        })
    }

    /// The label and clock of each buffer, for the printer.
    pub fn sources(&self) -> Vec<Vec<Source>> {
        let instances = self.files.iter().flat_map(|file| file.trace.buffers());
        let names = self.files.iter().filter_map(|file| self.file_name(file));
        let width = instances.map(|buffer| buffer.name.len()).chain(names.map(|name| name.len()));
        let width = width.max().unwrap_or(0);
        let sources_of = |file: &InputFile| {
            let source = |(index, buffer): (usize, &trace_format::Buffer)| {
                let instance = Some(buffer.name.clone()).filter(|name| !name.is_empty());
                let label = match instance.or_else(|| self.file_name(file)) {
                    Some(name) => format!("{}{name}: ", " ".repeat(width - name.len())),
                    None if width == 0 => String::new(),
                    None => " ".repeat(width + 2),
                };
                Source {
                    label,
                    file: self.file_name(file),
                    counts_ticks: file.counts_ticks(index),
                    ..Source::default()
                }
            };
            file.trace.buffers().iter().enumerate().map(source).collect()
        };
        self.files.iter().map(sources_of).collect()
    }

    /// A file's name, if it has to be told from others; with its folder, if the name is not enough.
    pub fn file_name(&self, file: &InputFile) -> Option<String> {
        let name = file.path.file_name();
        let namesakes = self.files.iter().filter(|other| other.path.file_name() == name).count();
        let name = name.filter(|_| namesakes == 1).unwrap_or(file.path.as_os_str());
        (self.files.len() > 1).then(|| name.display().to_string())
    }

    /// Warns of lost events, which leave the outcome as it is, and of damage, which makes it partial.
    pub fn finish(&self) -> Outcome {
        for (index, file) in self.files.iter().enumerate() {
            self.tally().warn_of_losses(index, file, &self.cpus);
        }
        self.warn_of_damage()
    }

    /// [`Self::finish`] without the warning of lost events.
    pub fn warn_of_damage(&self) -> Outcome {
        let mut outcome = Outcome::Done;
        for (index, file) in self.files.iter().enumerate() {
            let lacks_formats = self.tally().warn_of_unknown_events(index, file);
            if report_damage(&file.path, &file.trace) == Outcome::Partial || lacks_formats {
                outcome = Outcome::Partial;
            }
        }
        outcome
    }

    /// Whether the latest pass met any event, selected or not.
    pub fn met_events(&self) -> bool {
        self.tally().met_events
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The names of the event types that each `-F` selects.
    pub fn filter_targets(&self) -> Vec<(String, Vec<String>)> {
        self.rules.targets(&self.files)
    }
}

/// The time of the first event in any of the files.
fn first_time(files: &[InputFile]) -> u64 {
    let mut records = Records::merge(files.iter().map(|file| (file.trace.clone(), file.clock())));
    records.next_event().map_or(0, |event| event.timestamp())
}

/// A list that misses every CPU is a mistake, and would look like an empty trace.
fn check_cpus(cpus: &[u32], files: &[InputFile]) -> anyhow::Result<()> {
    let buffers = files.iter().flat_map(|file| file.trace.buffers());
    let recorded = buffers.flat_map(|buffer| &buffer.cpus).map(|data| data.cpu.saturating_add(1));
    let declared = files.iter().map(|file| file.trace.metadata().cpu_count());
    let count = recorded.chain(declared).max().unwrap_or(0);
    match cpus.first() {
        Some(&first) if count > 0 && first >= count => {
            Err(UsageError::new(format!("the trace has CPUs 0 to {}", count - 1)))
                .with_context(|| format!("there is no CPU {first}"))
        }
        _ => Ok(()),
    }
}
