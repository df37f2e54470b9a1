//! `tcmd perf sched`: the scheduler's events, and perf's tables of them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use trace_input::name_of;
use trace_input::perf::sched::SchedReader;
use trace_input::perf::{Detail, TimeSpans, sample_times};
use trace_perf::Profile;
use trace_print::perf::sched::latency::{self, Latencies, SortKey};
use trace_print::perf::sched::timehist::{Options, Printer};

use super::input::{self, DEFAULT_FILE, SymbolArgs};
use super::target::CpuList;
use super::{Format, record};
use crate::console;
use crate::exit::{Outcome, UsageError};

/// Record the scheduler's events, and tell how long tasks waited and ran
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  tcmd perf sched record -- sleep 5 && tcmd perf sched latency")]
pub struct Args {
    /// The file to read, which may also be given after the subcommand
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    #[command(
        about = "Record the scheduler's events of every CPU, with the flags of `perf record`",
        after_help = "Example:\n  tcmd perf sched record -g -- sleep 5"
    )]
    Record(Box<record::Args>),
    #[command(alias = "lat")]
    Latency(LatencyArgs),
    Timehist(Box<TimehistArgs>),
}

#[derive(Debug, clap::Args)]
struct FileArgs {
    /// The file to read; - is stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    input: PathBuf,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
}

/// Print how long each task waited for a CPU
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  tcmd perf sched latency --sort max")]
struct LatencyArgs {
    #[command(flatten)]
    file: FileArgs,
    /// The order of the rows, by avg, max, switch, runtime and pid
    #[arg(
        short,
        long,
        value_name = "KEY,...",
        value_delimiter = ',',
        default_value = "avg,max,switch,runtime"
    )]
    sort: Vec<SortKey>,
    /// A row for each thread, not for each name
    #[arg(short, long)]
    pids: bool,
    /// Text, or one JSON object
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Print each turn of a task on a CPU, with the wait before it
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf sched timehist -w\n  tcmd perf sched timehist --summary --state"
)]
struct TimehistArgs {
    #[command(flatten)]
    file: FileArgs,
    /// Only a summary of each task
    #[arg(short, long)]
    summary: bool,
    /// The lines, and then that summary
    #[arg(short = 'S', long)]
    with_summary: bool,
    /// Show wakeups
    #[arg(short, long)]
    wakeups: bool,
    /// Show moves between CPUs
    #[arg(short = 'M', long)]
    migrations: bool,
    /// Show the task that runs next
    #[arg(short, long)]
    next: bool,
    /// Show the state in which a task leaves; the summary then splits its waits
    #[arg(long)]
    state: bool,
    /// Show the kernel's priority of each task
    #[arg(long)]
    show_prio: bool,
    /// Mark the CPU in a column of its own
    #[arg(short = 'V', long)]
    cpu_visual: bool,
    /// Show the recorded call stacks (the default)
    #[arg(short = 'g', long, hide = true)]
    call_graph: bool,
    /// Show no call stacks
    #[arg(long, overrides_with = "call_graph")]
    no_call_graph: bool,
    /// Show at most this many frames of a stack
    #[arg(long, value_name = "N", default_value_t = 5)]
    max_stack: usize,
    /// Only these processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,
    /// Only these threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<i32>,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<CpuList>,
    /// Only this stretch, in seconds, of which either end may be left out
    #[arg(long, value_name = "START,END")]
    time: Option<TimeSpans>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(mut args: Args) -> Result<Outcome> {
    if let Some(input) = args.input {
        let file = match &mut args.command {
            Command::Latency(args) => &mut args.file,
            Command::Timehist(args) => &mut args.file,
            Command::Record(_) => {
                return Err(UsageError::new("record reads no file; -o names its own").into());
            }
        };
        if file.input == Path::new(DEFAULT_FILE) {
            file.input = input;
        }
    }
    match args.command {
        Command::Record(args) => record::run_for_scheduler(*args),
        Command::Latency(args) => print_latencies(&args),
        Command::Timehist(args) => print_turns(&args),
    }
}

fn open(path: &Path, symbols: &SymbolArgs, detail: Detail) -> Result<(Profile, SchedReader)> {
    let mut profile = input::open(path, symbols, detail)?;
    let reader = SchedReader::new(&mut profile);
    if reader.is_err() {
        // A cut takes the events' formats with it, and shows only at the end.
        while profile.next_sample().is_some() {}
        console::warn_of(profile.summary().damage);
    }
    let reader = reader.with_context(|| format!("cannot use {}", name_of(path)))?;
    if !reader.has_wakeups() {
        warn!(
            "the file has no wakeups, so only preempted tasks have delays\n  record with `tcmd perf sched record`"
        );
    }
    Ok((profile, reader))
}

/// Without stacks it does not matter that a function has no name.
fn conclude(profile: &Profile, shows_stacks: bool) -> Outcome {
    let mut summary = profile.summary();
    if !shows_stacks {
        summary.warnings.clear();
    }
    console::warn_of(trace_input::perf::warnings(&summary));
    crate::input::partial_if(summary.damage)
}

fn print_latencies(args: &LatencyArgs) -> Result<Outcome> {
    let (mut profile, mut reader) =
        open(&args.file.input, &SymbolArgs::default(), Detail::Functions)?;
    if !reader.has_runtimes() {
        warn!(
            "the file has no sched:sched_stat_runtime, so the run times are 0\n  `tcmd perf sched timehist -s` takes them from the switches"
        );
    }
    let mut latencies = Latencies::default();
    reader.try_for_each(&mut profile, |event, _| {
        latencies.take(event);
        anyhow::Ok(())
    })?;
    let rows = latencies.rows(&reader.tasks, args.pids, &args.sort);
    let mut out = console::stdout();
    match args.format {
        Format::Text => latency::write(&rows, &mut out)?,
        Format::Json => latency::write_json(&rows, &mut out)?,
    }
    out.flush()?;
    console::warn_of(latencies.warnings());
    Ok(conclude(&profile, false))
}

fn print_turns(args: &TimehistArgs) -> Result<Outcome> {
    let wants_stacks = !args.no_call_graph && !args.summary;
    let detail = if wants_stacks { Detail::Stacks } else { Detail::Functions };
    let (mut profile, mut reader) = open(&args.file.input, &args.symbols, detail)?;
    let metadata = profile.metadata();
    let shows_stacks = wants_stacks
        && metadata.events.iter().any(|it| it.name == "sched:sched_switch" && it.has_stacks());
    let spans = args
        .time
        .as_ref()
        .map(|spans| spans.resolve(|| sample_times(metadata, Some(&args.file.input))));
    let window = match spans.transpose()?.as_deref() {
        None => 0..=u64::MAX,
        Some([span]) => span.clone(),
        Some(_) => return Err(UsageError::new("--time takes one stretch here").into()),
    };
    let &TimehistArgs { wakeups, migrations, next, state, cpu_visual, .. } = args;
    let options = Options {
        lines: !args.summary,
        summary: args.summary || args.with_summary,
        wakeups,
        migrations,
        next,
        state,
        priority: args.show_prio,
        cpu_visual,
        max_stack: shows_stacks.then_some(args.max_stack),
        pids: args.pid.clone(),
        tids: args.tid.clone(),
        cpus: args.cpu.clone().map(|list| list.0).unwrap_or_default(),
        window,
        cpu_count: metadata.cpus.map_or(1, |(_, online)| online.min(8192)),
    };
    let mut printer = Printer::start(options, console::stdout())?;
    reader.try_for_each(&mut profile, |event, tasks| printer.take(event, tasks))?;
    console::warn_of(printer.finish(&reader.tasks)?);
    Ok(conclude(&profile, shows_stacks))
}
