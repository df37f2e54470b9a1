//! `tcmd locks`: which locks are waited for, by whom, and who holds them.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use trace_analysis::analyse;
use trace_analysis::locks::{Lock, LockWatch, Space};
use trace_input::perf::{SampleFilter, locks};
use trace_input::{Input, name_of};
use trace_perf::{CallGraph, SamplerOptions};
use trace_print::answers::locks::Answer;
use trace_print::words::counted;
use trace_record::perf::Events;

use super::perf::input::{DEFAULT_FILE, SymbolArgs};
use super::perf::session::{USUAL_CALL_GRAPH, parse_ring_size};
use super::perf::target::TargetArgs;
use super::perf::temporary;
use crate::answers::recording::Diversion;
use crate::console::{self, Format};
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;

/// Rank the locks that threads wait for, with their waiters and holders
///
/// With a command or a target it records first. With -i it reads a file, and -p and -t then choose
/// among the waiters.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd locks -- ./server
  tcmd locks -p 812 --duration 10 -o locks.data
  tcmd locks -i locks.data --format json")]
pub struct Args {
    /// A perf.data or a trace with the locks' events; - is stdin [default: perf.data]
    #[arg(short, long, value_name = "FILE",
          conflicts_with_all = ["output", "call_graph", "mmap_pages", "all_cpus", "cpu", "duration", "command"])]
    input: Option<PathBuf>,
    /// Keep the recording in this perf.data
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only the locks of programs
    #[arg(long, conflicts_with = "kernel")]
    user: bool,
    /// Only the kernel's locks
    #[arg(long)]
    kernel: bool,
    /// Rank conditions, semaphores, joins and other futexes among the locks
    #[arg(long)]
    all: bool,
    /// Only waiters with these names
    #[arg(long, visible_alias = "comm", value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// List this many locks
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Show the waiters and holders of this many
    #[arg(long, value_name = "N", default_value_t = 3)]
    stacks: usize,
    /// Show at most this many frames of a stack
    #[arg(long, value_name = "N", default_value_t = 12)]
    max_stack: usize,
    /// Text, or one JSON object with every lock and whole stacks
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// How to record stacks: dwarf[,BYTES] (the default), or fp, which is cheap but needs frame pointers
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraph>,
    /// Each CPU's buffer, in pages or with a unit (K, M)
    #[arg(short, long, value_name = "PAGES", value_parser = parse_ring_size)]
    mmap_pages: Option<usize>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// Where the file that is read comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Given,
    Kept,
    Temporary,
}

pub fn run(args: &Args) -> Result<Outcome> {
    args.symbols.paths().check()?;
    let by_name = SampleFilter { comms: args.comms.clone(), ..SampleFilter::default() };
    if args.input.is_some() || !args.target.is_given() {
        if args.output.is_some() || args.call_graph.is_some() || args.mmap_pages.is_some() {
            return Err(
                UsageError::new("there is nothing to record\n  give a command, -p or -a").into()
            );
        }
        let path = args.input.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        ensure!(
            args.input.is_some() || path.exists(),
            "there is no {DEFAULT_FILE}\n  give a command, -p or -a to record, or name a file with -i"
        );
        let (pids, tids) = (args.target.pid.clone(), args.target.tid.clone());
        return answer(args, path, &SampleFilter { pids, tids, ..by_name }, Origin::Given);
    }
    let mut options = SamplerOptions::default();
    options.call_graph = args.call_graph.or(Some(USUAL_CALL_GRAPH));
    options.ring_size = args.mmap_pages;
    let events = events(args)?;
    let record = |file: &File| {
        let _diversion = (args.format == Format::Json).then(Diversion::start).transpose()?;
        temporary::record(&args.target, events, &options, file)
    };
    let (recorded, read) = match &args.output {
        Some(path) => {
            let mut output = OutputFile::create(path)?;
            if !output.file().metadata()?.is_file() || path == Path::new("-") {
                return Err(
                    UsageError::new("the recording is read again, so -o needs a file").into()
                );
            }
            let recorded = record(output.file())?;
            output.commit()?;
            (recorded, answer(args, path, &by_name, Origin::Kept)?)
        }
        None => {
            let file = temporary::file_beside(Path::new(DEFAULT_FILE))?;
            let recorded = record(file.as_file())?;
            (recorded, answer(args, file.path(), &by_name, Origin::Temporary)?)
        }
    };
    Ok(if matches!(read, Outcome::Done) { recorded } else { read })
}

fn events(args: &Args) -> Result<Events> {
    let (mut events, mut lacks) = (Events::default(), Vec::new());
    let has_running_tasks = args.target.target().scope.is_some() || args.target.command.is_empty();
    if !args.kernel && !events.add_futexes(has_running_tasks)? {
        lacks.push("this kernel has no events for futex, so the locks of programs are not seen\n  it needs CONFIG_FTRACE_SYSCALLS");
    }
    if !args.user && !events.add_kernel_locks()? {
        lacks.push("this kernel has no lock:contention_begin, so its own locks are not seen\n  it needs Linux 5.19 or later");
    }
    ensure!(!events.specs.is_empty(), "{}", lacks.join("\n"));
    console::warn_of(lacks);
    events.add_switches()?;
    Ok(events)
}

fn answer(args: &Args, path: &Path, waiters: &SampleFilter, origin: Origin) -> Result<Outcome> {
    let locks::Recording { input, names, has_futexes, has_kernel_locks } =
        locks::open(path, &args.symbols.paths())?;
    let sides = [
        (!args.kernel, has_futexes, "the calls of futex"),
        (!args.user, has_kernel_locks, "the kernel's locks"),
    ];
    let lacks = Vec::from_iter(
        sides.iter().filter(|(is_wanted, has, _)| *is_wanted && !has).map(|side| side.2),
    );
    let lack = format!(
        "{} has no events for {}\n  record with `tcmd locks -o FILE -- COMMAND`",
        name_of(path),
        lacks.join(" or ")
    );
    if !sides.iter().any(|&(is_wanted, has, _)| is_wanted && has) {
        // A cut takes the events' formats with it.
        console::warn_of(input.problems().iter().filter(|problem| problem.is_damage()));
        bail!("{lack}");
    }
    if origin == Origin::Given && !lacks.is_empty() {
        warn!("{lack}");
    }
    let is_wanted = |tid, process: Option<i32>, name: &str| {
        waiters.accepts_task(process.unwrap_or(tid), tid, None, name)
    };
    let analysed = analyse(&input, || LockWatch::new(is_wanted));
    let mut contention = analysed.observer.finish(&analysed.threads);
    contention
        .locks
        .retain(|lock| if lock.id.space == Space::Kernel { !args.user } else { !args.kernel });
    let name = |lock: &Lock| {
        names.get((lock.id.space != Space::Kernel).then_some(lock.thread), lock.id.address)
    };
    let answer = Answer {
        contention: &contention,
        names: contention.locks.iter().map(name).collect(),
        top: args.top,
        detailed: args.stacks,
        max_stack: args.max_stack,
        ranks_all: args.all,
    };
    let mut out = console::stdout();
    match args.format {
        Format::Text => answer.write(&mut out)?,
        Format::Json => answer.write_json(&mut out)?,
    }
    out.flush()?;
    Ok(conclude(&input, contention.left_out, (origin == Origin::Temporary).then_some(path)))
}

fn conclude(input: &Input, left_out: u64, temporary: Option<&Path>) -> Outcome {
    let losses = input.problems().into_iter().filter(|problem| !problem.is_damage());
    let texts = input.lacks().into_iter().chain(losses.map(|loss| loss.to_string()));
    console::warn_of(texts.map(|text| temporary::without_name(&text, temporary)));
    if left_out > 0 {
        warn!(
            "events are missing during {}, which the totals leave out",
            counted(left_out, "wait")
        );
    }
    crate::input::warn_of_damage(input)
}
