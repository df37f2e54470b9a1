//! The flags that print something about the file in place of its events.

use std::io::{self, Write};

use anyhow::ensure;
use regex::{Regex, RegexBuilder};
use trace_format::format::{ByteOrder, EventFormat, SymbolTable};
use trace_format::{FileOption, Metadata};

use super::events::write_cpu_counts;
use crate::exit::{Outcome, UsageError};
use crate::input::{Input, InputFile, report_damage};
use crate::printer::{Format, Options, safe, timestamp};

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
            trace.version().is_some(),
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
            write_cpus(facts, (index, file), options, &mut text)?;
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
        let name = |order| if order == ByteOrder::Big { "big" } else { "little" };
        let (recorded, host) = (name(metadata.abi().byte_order), name(ByteOrder::NATIVE));
        writeln!(out, "file is {recorded} endian and host is {host} endian")?;
    }
    if facts.stat {
        write_statistics(file, out)?;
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

fn write_statistics(file: &InputFile, out: &mut Vec<u8>) -> io::Result<()> {
    writeln!(
        out,
        "\nKernel buffer statistics:\n  \
         Note: \"entries\" are the entries left in the kernel ring buffer and are not\n        \
         recorded in the trace data. They should all be zero.\n"
    )?;
    let start = out.len();
    for option in file.trace.metadata().options() {
        if let FileOption::CpuStat(text) = option {
            writeln!(out, "{text}")?;
        }
    }
    writeln!(out, "{}", if out.len() > start { "" } else { " No stats in this file" })?;
    for data in file.trace.buffers().first().iter().flat_map(|buffer| &buffer.cpus) {
        writeln!(out, "CPU{} data recorded at offset={:#x}", data.cpu, data.offset)?;
        writeln!(out, "    {} bytes in size", data.size)?;
    }
    Ok(())
}

fn write_cpus(
    facts: &Facts,
    (file_index, file): (usize, &InputFile),
    options: &Options,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    for (index, buffer) in file.trace.buffers().iter().enumerate() {
        let instance = match buffer.name.as_str() {
            "" => String::new(),
            name => format!(" (instance {name})"),
        };
        writeln!(out, "List of CPUs in {}{instance} with data:", file.path.display())?;
        let unit = options.time_unit(options.sources[file_index].get(index));
        for cpu in buffer.cpus.iter().map(|data| data.cpu) {
            let Some((first, last)) = file.time_span(index, cpu) else { continue };
            write!(out, "  {cpu}")?;
            let ends = [(facts.first_event, "First", first), (facts.last_event, "Last", last)];
            for (_, name, time) in ends.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
                write!(out, "\t{name} event:")?;
                timestamp(out, time, unit);
            }
            writeln!(out)?;
        }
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
        let mut formats: Vec<_> = stored_formats(metadata).collect();
        formats.sort_by_key(|format| (format.system(), format.name()));
        for format in formats {
            writeln!(out, "{}:{}", format.system(), format.name())?;
        }
    }
    if facts.events || facts.event.is_some() {
        write_formats(metadata, facts.event.as_deref().unwrap_or(""), out)?;
    }
    if facts.functions {
        write_symbols(options.symbols.as_deref().unwrap_or(metadata.symbols()), out)?;
    }
    if facts.printk {
        let mut strings: Vec<_> = metadata.printk().iter().collect();
        strings.sort_by_key(|&(address, _)| address);
        for (address, string) in strings {
            let string = String::from_utf8_lossy(string.strip_suffix(b"\n").unwrap_or(string));
            let string = string.replace('\n', "\\n").replace('\t', "\\t").replace('"', "\\\"");
            writeln!(out, "{address:016x} {string}")?;
        }
    }
    Ok(())
}

/// Leaves out the blk tracer's format, which the reader supplies because the kernel has none.
fn stored_formats(metadata: &Metadata) -> impl Iterator<Item = &EventFormat> {
    metadata
        .formats()
        .iter()
        .filter(|format| (format.system(), format.name()) != ("ftrace", "blktrace"))
}

/// Lists every name of each address, where a lookup gives only the first.
fn write_symbols(symbols: &SymbolTable, out: &mut Vec<u8>) -> io::Result<()> {
    let text = String::from_utf8_lossy(symbols.text());
    let mut rows = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let address = words.next().and_then(|address| u64::from_str_radix(address, 16).ok());
        let is_absolute = matches!(words.next(), Some("a" | "A"));
        let name = words.collect::<Vec<_>>().join(" ");
        rows.extend(address.filter(|_| !is_absolute && !name.starts_with('$')).zip(Some(name)));
    }
    rows.sort_by_key(|&(address, _)| address);
    rows.iter().try_for_each(|(address, name)| writeln!(out, "{address:016x} {name}"))
}

/// Without a colon, `pattern` may match the system or the name.
fn write_formats(metadata: &Metadata, pattern: &str, out: &mut Vec<u8>) -> anyhow::Result<()> {
    let compile = |text: &str| -> Result<Regex, UsageError> {
        let regex = RegexBuilder::new(text).case_insensitive(true).build();
        regex.map_err(|error| UsageError(format!("bad pattern for --event: {error}")))
    };
    let parts = pattern.split_once(':');
    let (system, name) = parts.unwrap_or((pattern, pattern));
    let (system, name) = (compile(system)?, compile(name)?);
    let matches = |format: &&EventFormat| {
        let (system, name) = (system.is_match(format.system()), name.is_match(format.name()));
        if parts.is_some() { system && name } else { system || name }
    };
    let mut latest_system = "ftrace";
    for format in stored_formats(metadata).filter(matches) {
        if std::mem::replace(&mut latest_system, format.system()) != format.system() {
            writeln!(out, "\nsystem: {}", format.system())?;
        }
        out.extend_from_slice(format.text());
        writeln!(out)?;
    }
    Ok(())
}

/// Lists the print formats that cannot be evaluated in full. True if there are none.
fn check_formats(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<bool> {
    let mut failed = 0;
    for format in stored_formats(metadata) {
        if let Err(error) = format.check_print_format() {
            writeln!(out, "{}:{}: {error}", format.system(), format.name())?;
            failed += 1;
        }
    }
    let total = stored_formats(metadata).count();
    note!("{} of {total} print formats can be evaluated in full", total - failed);
    Ok(failed == 0)
}
