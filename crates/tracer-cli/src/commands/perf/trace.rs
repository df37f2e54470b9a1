//! `tcmd perf trace`: system calls and tracepoints as they happen.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use trace_input::perf::{Detail, SymbolPaths, running_kallsyms, warnings};
use trace_perf::{CallGraph, Profile, SamplerOptions};
use trace_print::perf::Payloads;
use trace_print::perf::trace::{Calls, ENTER, EXIT, Options, PAIRED, Printer, STRINGS};
use trace_record::perf::{Events, Session, define_string_probes, system_call_format};
use trace_record::probing::TemporaryProbes;

use super::session::{self, parse_ring_size};
use super::target::TargetArgs;
use crate::console;
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;
use crate::units::parse_limit;
use crate::workload::Ending;

/// Print system calls with their results, and tracepoints, as they happen
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf trace -e openat,read ls\n  tcmd perf trace -e 'net:*' ping -c 1 127.0.0.1\n  tcmd perf trace --failure -p 1234"
)]
pub struct Args {
    /// System calls (globs too; a leading ! for all but these), and tracepoints as SYSTEM:NAME
    /// [default: all system calls]
    #[arg(short, long, visible_alias = "expr", value_name = "NAME,...")]
    event: Vec<String>,
    /// Only system calls that fail
    #[arg(long)]
    failure: bool,
    /// Only system calls that take longer than this, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    longer_than: Option<u64>,
    /// Only a table of the system calls, at the end
    #[arg(short, long)]
    summary: bool,
    /// The events, and then that table
    #[arg(short = 'S', long, conflicts_with = "summary")]
    with_summary: bool,
    /// Print the kernel's clock, not the time since the first event
    #[arg(short = 'T', long)]
    time: bool,
    /// Print each event's call stack: dwarf[,BYTES] copies the stack, fp follows frame pointers
    #[arg(long, value_name = "METHOD", conflicts_with = "summary")]
    call_graph: Option<CallGraph>,
    /// Print at most this many frames; alone, it means --call-graph dwarf
    #[arg(long, value_name = "N", conflicts_with = "summary")]
    max_stack: Option<usize>,
    /// Print paths as their addresses, and define no probe
    #[arg(long)]
    no_strings: bool,
    /// Each CPU's buffer, in pages or with a unit (K, M)
    #[arg(short, long, value_name = "PAGES", value_parser = parse_ring_size)]
    mmap_pages: Option<usize>,
    /// Write to this file, apart from the command's output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (mut events, mut calls) = choose(&args.event)?;
    let has_calls = events.specs.iter().any(|spec| spec.name.starts_with(PAIRED));
    let wants_strings = has_calls && !args.summary && !args.no_strings && calls.takes_strings();
    let _probes = wants_strings.then(|| add_strings(&mut events)).transpose()?;
    // Each line that is printed would cause the next.
    events.restrict(&format!("common_pid != {}", std::process::id()))?;
    let mut output = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    let mut options = SamplerOptions::default();
    options.call_graph = args.call_graph.or(args.max_stack.map(|_| CallGraph::USUAL));
    (options.sample_word_size, options.no_kernel_maps) = (true, options.call_graph.is_none());
    options.ring_size = args.mmap_pages;
    let mut session = session::open(&args.target, events, &options)?;
    let payloads = Payloads::new(&session.metadata, Some(running_kallsyms()));
    let out: Box<dyn Write> = match &mut output {
        Some(output) => Box::new(BufWriter::new(output.file())),
        None => Box::new(console::stdout()),
    };
    let &Args {
        failure, longer_than, summary, with_summary, time: kernel_clock, max_stack, ..
    } = args;
    let options = Options { failure, longer_than, summary, with_summary, kernel_clock, max_stack };
    let ending = follow(&mut session, Printer::new(options, payloads, calls, out))?;
    session::close(&mut session);
    output.map(OutputFile::commit).transpose()?;
    Ok(ending.into())
}

/// Sorts the arguments of `-e` into tracepoints and system calls.
fn choose(lists: &[String]) -> Result<(Events, Calls)> {
    let words = lists.iter().flat_map(|list| list.split(','));
    let (tracepoints, names): (Vec<_>, Vec<_>) = words.partition(|word| word.contains(':'));
    let calls = Calls::new(&names, system_call_format)
        .map_err(|error| UsageError::new(error.to_string()))?;
    let mut events = Events::default();
    if lists.is_empty() || !names.is_empty() {
        events.add(&format!("{ENTER},{EXIT}/call-graph=no/"))?;
        calls.kernel_filter().iter().try_for_each(|filter| events.restrict(filter))?;
        events.specs.iter_mut().for_each(|spec| spec.name.insert(0, PAIRED));
    }
    tracepoints.iter().try_for_each(|pattern| events.add(pattern))?;
    if let Some(other) = events.specs.iter().find(|spec| !spec.is_tracepoint()) {
        return Err(UsageError::new(format!(
            "{} is no tracepoint\n  sample it with `tcmd perf record`",
            other.name
        ))
        .into());
    }
    Ok((events, calls))
}

fn add_strings(events: &mut Events) -> Result<TemporaryProbes> {
    // From here on a signal must leave time to remove the probes.
    crate::workload::catch_stop_signals()?;
    let probes = define_string_probes().unwrap_or_else(|error| {
        let reason = crate::exit::describe(&error.into());
        warn!("paths are printed as addresses, since no kprobe can be defined: {reason}");
        TemporaryProbes::default()
    });
    let first = events.specs.len();
    probes.events().iter().try_for_each(|event| events.add(event))?;
    for spec in &mut events.specs[first..] {
        spec.name.insert(0, STRINGS);
        spec.call_graph = Some(None);
    }
    Ok(probes)
}

fn follow(session: &mut Session, mut printer: Printer<impl Write>) -> Result<Ending> {
    let has_stacks = session.metadata.events.iter().any(trace_perf::Event::has_stacks);
    let kallsyms = has_stacks.then(running_kallsyms);
    // Read now: at the first sample it would let the buffers overflow.
    let _ = kallsyms.as_ref().map(|table| table.len());
    let detail = if has_stacks { Detail::Stacks } else { Detail::Functions };
    let options = SymbolPaths::default().options(&session.metadata, kallsyms, detail);
    let mut profile = Profile::live(session.metadata.clone(), options);
    session.start()?;
    loop {
        let ending = session.feed(&mut profile)?;
        while let Some(sample) = profile.next_sample() {
            printer.show(&sample)?;
        }
        printer.end_round(profile.last_losses())?;
        if let Some(ending) = ending {
            printer.finish()?;
            // The session tells of its own losses.
            let mut summary = profile.summary();
            (summary.lost, summary.missed_cpus) = (0, Vec::new());
            // The registers are there only to tell each task's word size.
            summary.warnings.retain(|it| !matches!(it, trace_perf::Warning::Undecoded(_)));
            console::warn_of(warnings(&summary).into_iter().filter(|_| has_stacks));
            return Ok(ending);
        }
    }
}
