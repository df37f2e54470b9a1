//! `tcmd perf stat`: counts events.

mod table;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use trace_perf::{Counters, EventSpec, Reading, Scope};

use super::Format;
use super::target::{Events, TargetArgs};
use crate::exit::Outcome;
use crate::output_file::OutputFile;
use crate::workload::{Ending, Workload};
use table::Table;

const USUAL_EVENTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
const CACHE_EVENTS: &str = "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses";
/// How soon the end of a process given with -p is noticed.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Count events while a command runs
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf stat ./program\n  tcmd perf stat -r 5 -e page-faults,'syscalls:sys_enter_read' ./program\n  tcmd perf stat -a --duration 10"
)]
pub struct Args {
    /// The events [default: the clock, switches, faults, cycles, instructions and branches]
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// An ftrace filter for the tracepoints, such as 'fd == 3'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Count cache accesses too
    #[arg(short, long)]
    detailed: bool,
    /// Run this often, and give the mean and its standard error
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Leave out children and threads that start later
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Print value, unit, event, time counted and its percentage, with this between them
    #[arg(short = 'x', long, value_name = "TEXT", conflicts_with = "format")]
    field_separator: Option<String>,
    /// Text or JSON
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the counts to this file, apart from the command's output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

/// What one run measured.
struct Run {
    readings: Vec<(EventSpec, Option<Reading>)>,
    elapsed: Duration,
    /// The command's user and system time.
    cpu_times: Option<[Duration; 2]>,
    ending: Ending,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let target = &args.target;
    let is_by_task = !target.pid.is_empty()
        || !target.tid.is_empty()
        || !(target.all_cpus || target.cpu.is_some() || target.command.is_empty());
    let mut events = Events::parse(
        &args.event,
        &format!("{},{USUAL_EVENTS}", if is_by_task { "task-clock" } else { "cpu-clock" }),
    )?;
    if args.detailed {
        events.add(CACHE_EVENTS)?;
    }
    args.filter.iter().try_for_each(|filter| events.restrict(filter))?;
    let output = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    let mut runs = vec![count(args, &events, true)?];
    while runs.len() < args.repeat as usize && !crate::workload::stop_requested() {
        runs.push(count(args, &events, false)?);
    }
    let table = Table::new(&subject(target), &runs);
    let text = match (&args.field_separator, args.format) {
        (Some(separator), _) => table.separated(separator),
        (None, Format::Text) => table.text(),
        (None, Format::Json) => format!("{}\n", table.json()),
    };
    match output {
        Some(mut output) => output
            .file()
            .write_all(text.as_bytes())
            .map_err(Into::into)
            .and_then(|()| output.commit())?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    Ok(runs[runs.len() - 1].ending.into())
}

fn count(args: &Args, events: &Events, is_first: bool) -> Result<Run> {
    let (mut workload, scope) = args.target.hold()?;
    let counters = Counters::open(events.specs.clone(), &scope, !args.no_inherit)?;
    counters.adjustments().iter().filter(|_| is_first).for_each(|adjustment| warn!("{adjustment}"));
    let before = children_times()?;
    let start = Instant::now();
    counters.start()?;
    workload.release(args.target.duration)?;
    let ending = wait(&mut workload, &scope)?;
    counters.stop()?;
    let elapsed = start.elapsed();
    workload.end();
    let after = children_times()?;
    let cpu_times = matches!(scope, Scope::Command(_))
        .then(|| [0, 1].map(|mode| after[mode].saturating_sub(before[mode])));
    let readings =
        counters.read()?.into_iter().map(|(event, reading)| (event.clone(), reading)).collect();
    Ok(Run { readings, elapsed, cpu_times, ending })
}

fn wait(workload: &mut Workload, scope: &Scope) -> Result<Ending> {
    loop {
        if let Some(ending) = workload.wait(CHECK_INTERVAL)? {
            return Ok(ending);
        }
        if let (Scope::Processes(ids) | Scope::Threads(ids), None) = (scope, workload.pid())
            && !ids.iter().any(|id| is_alive(*id))
        {
            return Ok(Ending::Exited(0));
        }
    }
}

/// A process that has ended stays in /proc until its parent reaps it.
fn is_alive(id: u32) -> bool {
    let status = std::fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let has_ended = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    !status.is_empty() && !has_ended
}

fn children_times() -> Result<[Duration; 2]> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok([usage.user_time(), usage.system_time()]
        .map(|time| Duration::from_micros(time.num_microseconds().unsigned_abs())))
}

fn subject(target: &TargetArgs) -> String {
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    match &target.cpu {
        _ if !target.pid.is_empty() => format!("process id {}", list(&target.pid)),
        _ if !target.tid.is_empty() => format!("thread id {}", list(&target.tid)),
        Some(cpus) => format!("CPU(s) {}", list(&cpus.0)),
        None if target.all_cpus || target.command.is_empty() => "system wide".to_owned(),
        None => target.command.join(" ".as_ref()).to_string_lossy().into_owned(),
    }
}
