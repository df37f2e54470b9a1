//! `tcmd dump`, in trace-cmd's layout.

mod index;
mod tables;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_format::{Description, FileVersion, Trace};

use super::convert::open_trace_dat;
use crate::console::{self, printable};
use crate::exit::Outcome;
use crate::input::DEFAULT_TRACE;
use crate::input::report_damage;

/// trace-cmd's log levels, from the quietest.
const LEVELS: [&str; 7] = ["none", "critical", "error", "warning", "info", "debug", "all"];
const WARNING_LEVEL: usize = 3;

/// Show what a trace file holds besides its events
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd dump                      # a summary of trace.dat
  tcmd dump --events board.dat   # the format of every event
  tcmd dump -v board.dat         # check the whole file")]
pub struct Args {
    /// The trace to read; - is the standard input [default: trace.dat]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// The same as -i
    #[arg(value_name = "FILE", conflicts_with = "input")]
    input_operand: Option<PathBuf>,

    /// Read every table and event, and say whether the file is whole
    #[arg(short, long)]
    validate: bool,

    /// Everything below
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    topics: Topics,

    /// none, critical, error, warning, info, debug, all, or 0 to 6; below warning, only the exit
    /// status tells of damage
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "warning", default_missing_value = "info", value_parser = parse_level)]
    verbose: usize,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
struct Topics {
    /// The file's header and the size of each part (the default)
    #[arg(long)]
    summary: bool,
    /// The layout of a page
    #[arg(long)]
    head_page: bool,
    /// The layout of an event's header
    #[arg(long)]
    head_event: bool,
    /// The formats of ftrace's own events
    #[arg(long)]
    ftrace_events: bool,
    /// Each event system, and how many events it has
    #[arg(long)]
    systems: bool,
    /// The formats of all other events
    #[arg(long)]
    events: bool,
    /// The kernel's symbols
    #[arg(long)]
    kallsyms: bool,
    /// The strings of trace_printk()
    #[arg(long)]
    printk: bool,
    /// The names of tasks
    #[arg(long)]
    cmd_lines: bool,
    /// Every option
    #[arg(long)]
    options: bool,
    /// Where each CPU's data is
    #[arg(long)]
    flyrecord: bool,
    /// The trace clock
    #[arg(long)]
    clock: bool,
    /// The sections of a version 7 file
    #[arg(long)]
    sections: bool,
    /// The names of those sections
    #[arg(long)]
    strings: bool,
    /// tcmd's own section: probes, loss counts and filters
    #[arg(long)]
    extras: bool,
}

impl Topics {
    const ALL: Self = Self {
        summary: true,
        head_page: true,
        head_event: true,
        ftrace_events: true,
        systems: true,
        events: true,
        kallsyms: true,
        printk: true,
        cmd_lines: true,
        options: true,
        flyrecord: true,
        clock: true,
        sections: true,
        strings: true,
        extras: true,
    };
}

fn parse_level(text: &str) -> Result<usize, String> {
    let named = LEVELS.iter().position(|level| *level == text);
    let level = named.or_else(|| text.parse().ok().filter(|&level| level < LEVELS.len()));
    level.ok_or_else(|| format!("the levels are {}, or 0 to 6", LEVELS.join(", ")))
}

pub fn run(args: Args) -> Result<Outcome> {
    let path = args.input.or(args.input_operand).unwrap_or_else(|| DEFAULT_TRACE.into());
    let trace = open_trace_dat(&path)?;
    if trace.version().is_none() {
        bail!("{} is not a trace.dat file\n  `tcmd convert` turns it into one", path.display());
    }
    let mut topics = if args.all { Topics::ALL } else { args.topics };
    topics.summary |= topics == Topics::default() && !args.validate;

    let (mut out, description) = (console::stdout(), trace.metadata().description());
    Dump { trace: &trace, description, topics, out: &mut out }.write(&path)?;
    if args.validate && is_whole(&trace) {
        writeln!(out, "File {} is a valid trace-cmd file", printable(&path.to_string_lossy()))?;
    }
    out.flush()?;
    if args.verbose < WARNING_LEVEL {
        return Ok(if trace.damage().is_empty() { Outcome::Done } else { Outcome::Partial });
    }
    Ok(report_damage(&path, &trace))
}

fn is_whole(trace: &Trace) -> bool {
    trace.metadata().formats();
    trace.metadata().btf();
    let mut records = trace.records();
    while records.next_batch().is_some() {}
    let text = trace.latency_text().map(|mut text| io::copy(&mut text, &mut io::sink()));
    text.is_none_or(|copied| copied.is_ok()) && trace.damage().is_empty()
}

struct Dump<'a> {
    trace: &'a Trace,
    description: Description,
    topics: Topics,
    out: &'a mut dyn Write,
}

impl Dump<'_> {
    fn write(&mut self, path: &Path) -> io::Result<()> {
        if self.topics.summary {
            self.header(path)?;
        }
        if self.trace.version() == Some(FileVersion::V6) {
            tables::IDS.into_iter().try_for_each(|id| self.table(id))?;
            return self.v6_index();
        }
        self.sections()?;
        self.options()?;
        tables::IDS.into_iter().rev().try_for_each(|id| self.table(id))?;
        self.extras()?;
        if self.topics.summary || self.topics.sections {
            writeln!(self.out, "\t[{} sections]", self.trace.outline().sections.len())?;
        }
        Ok(())
    }

    fn header(&mut self, path: &Path) -> io::Result<()> {
        let Description { big_endian, long_size, page_size, .. } = self.description;
        let version = self.trace.version().unwrap_or_default();
        let order = if big_endian { "1\t[Big endian]" } else { "0\t[Little endian]" };
        self.text(format!(
            "\n Tracing meta data in file {}:\n\t[Initial format]\n\t\t{version}\t[Version]\n\
             \t\t{order}\n\t\t{long_size}\t[Bytes in a long]\n\t\t{page_size}\t[Page size, bytes]",
            path.display()
        ))?;
        if version == FileVersion::V6 {
            return Ok(());
        }
        self.text(format!(
            "\t\t{}\t[Compression algorithm]\n\t\t{}\t[Compression version]",
            self.trace.compression(),
            self.trace.outline().compression_version
        ))
    }

    /// Writes text that may come from the file, and a newline.
    fn text(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        let text = String::from_utf8_lossy(text.as_ref());
        text.split('\n').try_for_each(|line| writeln!(self.out, "{}", printable(line)))
    }
}
