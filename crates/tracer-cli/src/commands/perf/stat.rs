//! `tcmd perf stat`: counts events.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use trace_input::perf::missed_cpus_warning;
use trace_perf::{CountedRun, Split};
use trace_print::perf::stat::Table;
use trace_record::perf::{Counting, Events, Progress, count};

use super::Format;
use super::target::TargetArgs;
use crate::console;
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;
use crate::workload::{Ending, control};

const USUAL_EVENTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
const CACHE_EVENTS: &str = "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses";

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
    /// Print the counts of each stretch of this many milliseconds, as it ends
    #[arg(short = 'I', long, value_name = "MS", conflicts_with = "repeat", value_parser = clap::value_parser!(u64).range(1..))]
    interval_print: Option<u64>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval_print", value_parser = clap::value_parser!(u32).range(1..))]
    interval_count: Option<u32>,
    /// Count for each thread of -p or -t. One that starts later counts for the thread that started it
    #[arg(long, conflicts_with = "repeat")]
    per_thread: bool,
    /// Count for each CPU of -a or -C
    #[arg(short = 'A', long, conflicts_with_all = ["repeat", "per_thread"])]
    no_aggr: bool,
    /// Only the tasks of this control group; with several, one for each event. Needs -a or -C
    #[arg(short = 'G', long, value_name = "NAME,...", value_delimiter = ',')]
    cgroup: Vec<String>,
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
    events.confine(&args.cgroup, &target.target())?;
    let counting = args.counting(is_by_task)?;
    let mut output = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    let mut out: Box<dyn Write> = match &mut output {
        Some(output) => Box::new(output.file().try_clone()?),
        None => Box::new(std::io::stdout()),
    };
    console::warn_of(target.target().set_user_id_warning());
    let (mut runs, mut outcome, control) = (Vec::new(), Outcome::Done, control()?);
    let mut has_heading = false;
    while runs.is_empty() || runs.len() < args.repeat as usize && !control.stop.is_stopped() {
        let tell = |progress: Progress<'_>| match progress {
            Progress::Adjusted(adjustment) => {
                console::warn_of(runs.is_empty().then(|| adjustment.to_string()));
                Ok(())
            }
            Progress::Interval(time, parts) => {
                let is_first = !std::mem::replace(&mut has_heading, true);
                args.print(parts, Some((time, is_first)), &mut out)
            }
        };
        let (parts, ending) = match count(&target.target(), &events, counting, &control, tell) {
            // Unwrapped, a closed pipe is known for one.
            Err(trace_record::Error::Io(error)) => return Err(error.into()),
            counted => counted?,
        };
        console::warn_of(missed_cpus_warning(&parts[0].missed_cpus));
        if ending == Ending::Interrupted && !runs.is_empty() {
            warn!("run {} was interrupted, and is left out of the means", runs.len() + 1);
            break;
        }
        if let Ending::Exited(status @ 1..) = ending {
            outcome = ending.into();
            if args.repeat > 1 {
                warn!("run {} ended with status {status}, and counts in the means", runs.len() + 1);
            }
        }
        runs.extend(parts);
    }
    if counting.interval.is_none() {
        args.print(&runs, None, &mut out)?;
    }
    output.map(OutputFile::commit).transpose()?;
    Ok(outcome)
}

impl Args {
    fn counting(&self, is_by_task: bool) -> Result<Counting, UsageError> {
        let has_threads = !self.target.pid.is_empty() || !self.target.tid.is_empty();
        let split = match (self.per_thread, self.no_aggr) {
            (true, _) if has_threads => Split::Threads,
            (true, _) => {
                return Err(UsageError::new(
                    "--per-thread counts the threads of running processes\n  name them with -p or -t",
                ));
            }
            (_, true) if is_by_task => {
                return Err(UsageError::new("-A counts whole CPUs\n  add -a or -C"));
            }
            (_, true) => Split::Cpus,
            _ => Split::None,
        };
        let interval = self.interval_print.map(Duration::from_millis);
        Ok(Counting {
            inherit: !self.no_inherit,
            split,
            interval,
            most_intervals: self.interval_count,
        })
    }

    /// `interval` is when one ended, and whether it is the first.
    fn print(
        &self,
        runs: &[CountedRun],
        interval: Option<(Duration, bool)>,
        out: &mut impl Write,
    ) -> std::io::Result<()> {
        let table = Table::new(&subject(&self.target), runs, interval.map(|(time, _)| time));
        let text = match (&self.field_separator, self.format, interval) {
            (Some(separator), ..) => table.separated(separator),
            (_, Format::Json, _) => return table.write_as_json(out),
            (_, _, Some((_, true))) => table.interval_heading() + &table.counts(),
            (_, _, Some(_)) => table.counts(),
            (_, _, None) => table.text(),
        };
        out.write_all(text.as_bytes())
    }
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
