//! The flags that print something about the file in place of its events.

use std::io::{self, Write};

use anyhow::ensure;
use kernel_tables::pattern::{EventPattern, Pattern};
use trace_format::Metadata;
use trace_format::format::EventFormat;
use trace_input::Input;
use trace_input::file::InputFile;
use trace_print::line::{Format, Options};
use trace_print::report::events::write_cpu_counts;
use trace_print::report::facts::{self as print, stored_formats};
use trace_print::safe;

use crate::exit::{Outcome, UsageError};
use crate::input::report_damage;

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Facts {
    /// The kernel's buffer statistics
    #[arg(long, help_heading = HEADING)]
    stat: bool,
    /// The recording machine's kernel
    #[arg(long, help_heading = HEADING)]
    uname: bool,
    /// The recorder's version
    #[arg(long = "version", help_heading = HEADING)]
    recorder_version: bool,
    /// The CPUs that have events
    #[arg(long, help_heading = HEADING)]
    cpus: bool,
    /// The time of each CPU's first event
    #[arg(long, help_heading = HEADING)]
    first_event: bool,
    /// The time of each CPU's last event
    #[arg(long, help_heading = HEADING)]
    last_event: bool,
    /// The names of the event types
    #[arg(short = 'E', help_heading = HEADING)]
    event_names: bool,
    /// The formats of the event types
    #[arg(long, help_heading = HEADING)]
    events: bool,
    /// The formats that match
    #[arg(long, value_name = "[SYSTEM:]REGEX", help_heading = HEADING)]
    event: Option<String>,
    /// Whether every print format can be evaluated
    #[arg(long, help_heading = HEADING)]
    check_events: bool,
    /// The event types that each -F selects
    #[arg(short = 'T', long, requires = "filter", help_heading = HEADING)]
    filter_test: bool,
    /// The kernel's symbols
    #[arg(short = 'f', help_heading = HEADING)]
    functions: bool,
    /// The strings of trace_printk
    #[arg(short = 'P', help_heading = HEADING)]
    printk: bool,
    /// The byte order
    #[arg(short = 'e', help_heading = HEADING)]
    byte_order: bool,
    /// The page size
    #[arg(short = 'p', help_heading = HEADING)]
    page_size: bool,
}

const HEADING: &str = "About the file";

impl Facts {
    pub(super) fn are_asked_for(&self) -> bool {
        *self != Self::default()
    }

    fn lists_cpus(&self) -> bool {
        self.cpus || self.first_event || self.last_event
    }

    fn check_file(&self, InputFile { path, trace, .. }: &InputFile) -> anyhow::Result<()> {
        let (path, remedy) = (path.display(), "`tcmd report` alone shows the section");
        ensure!(
            trace.version().is_some() || !trace.has_latency_text(),
            "{path} is a latency tracer's saved text, which lacks what a trace.dat records\n  {remedy}"
        );
        ensure!(
            !(self.lists_cpus() && trace.has_latency_text() && trace.buffers().is_empty()),
            "{path} holds a latency tracer's section, and no events\n  {remedy}, with its CPU"
        );
        Ok(())
    }
}

pub fn show(facts: &Facts, input: &Input, options: &Options) -> anyhow::Result<Outcome> {
    if options.format != Format::Text {
        return Err(UsageError::new("facts about the file print only as text").into());
    }
    input.files().iter().try_for_each(|file| facts.check_file(file))?;
    let mut text = Vec::new();
    if facts.stat || facts.uname || facts.recorder_version {
        write_cpu_counts(input, &mut text);
    }
    if facts.filter_test {
        for (filter, events) in input.filter_targets() {
            writeln!(text, "'{filter}' selects {}", events.join(", "))?;
        }
    }
    let mut outcome = Outcome::Done;
    for (index, file) in input.files().iter().enumerate() {
        write_recording(facts, file, &mut text)?;
        write_tables(facts, file.trace.metadata(), options, &mut text)?;
        if facts.lists_cpus() {
            print::write_cpus(
                [facts.first_event, facts.last_event],
                (index, file),
                options,
                &mut text,
            )?;
        }
        if facts.check_events && !check_formats(file.trace.metadata(), &mut text)? {
            outcome = Outcome::Failed;
        }
    }
    safe::tame(&mut text, 0);
    io::stdout().write_all(&text)?;
    for file in input.files() {
        if report_damage(&file.path, &file.trace) == Outcome::Partial && outcome == Outcome::Done {
            outcome = Outcome::Partial;
        }
    }
    Ok(outcome)
}

fn write_recording(facts: &Facts, file: &InputFile, out: &mut Vec<u8>) -> io::Result<()> {
    let metadata = file.trace.metadata();
    if facts.page_size {
        let host = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE)?.unwrap_or(0);
        let recorded = metadata.description().page_size;
        writeln!(out, "file page size is {recorded}, and host page size is {host}")?;
    }
    if facts.byte_order {
        print::write_byte_order(metadata, out)?;
    }
    if facts.stat {
        print::write_statistics(file, out)?;
    }
    if facts.uname {
        writeln!(out, "{}", metadata.uname().unwrap_or(" uname was not recorded in this file"))?;
    }
    if facts.uname || facts.recorder_version {
        let missing = " version was not recorded in this file";
        writeln!(out, "{}", metadata.recorder_version().unwrap_or(missing))?;
    }
    Ok(())
}

fn write_tables(
    facts: &Facts,
    metadata: &Metadata,
    options: &Options,
    out: &mut Vec<u8>,
) -> anyhow::Result<()> {
    if facts.event_names {
        print::write_event_names(metadata, out)?;
    }
    if facts.events || facts.event.is_some() {
        write_formats(metadata, facts.event.as_deref().unwrap_or(""), out)?;
    }
    if facts.functions {
        print::write_symbols(options.symbols.as_deref().unwrap_or(metadata.symbols()), out)?;
    }
    if facts.printk {
        print::write_printk(metadata, out)?;
    }
    Ok(())
}

fn write_formats(metadata: &Metadata, pattern: &str, out: &mut Vec<u8>) -> anyhow::Result<()> {
    let pattern = EventPattern::new(pattern, &[':'], Pattern::regex)
        .map_err(|error| UsageError(format!("bad pattern for --event: {error}")))?;
    let matches = |format: &&EventFormat| pattern.matches(format.system(), format.name());
    Ok(print::write_formats(metadata, matches, out)?)
}

/// True if every print format can be evaluated in full.
fn check_formats(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<bool> {
    let (failed, total) = (print::check_formats(metadata, out)?, stored_formats(metadata).count());
    note!("{} of {total} print formats can be evaluated in full", total - failed);
    Ok(failed == 0)
}
