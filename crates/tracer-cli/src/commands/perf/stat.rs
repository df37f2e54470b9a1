//! `tcmd perf stat`: counts events.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use trace_input::perf::missed_cpus_warning;
use trace_print::perf::stat::Table;
use trace_record::perf::{Events, count};

use super::Format;
use super::target::TargetArgs;
use crate::console;
use crate::exit::Outcome;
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
    let output = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    console::warn_of(target.target().set_user_id_warning());
    let (mut runs, mut outcome, control) = (Vec::new(), Outcome::Done, control()?);
    while runs.is_empty() || runs.len() < args.repeat as usize && !control.stop.is_stopped() {
        let tell = |adjustment: &trace_perf::Adjustment| {
            if runs.is_empty() {
                warn!("{adjustment}");
            }
        };
        let (run, ending) = count(&target.target(), &events, !args.no_inherit, &control, tell)?;
        console::warn_of(missed_cpus_warning(&run.missed_cpus));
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
        runs.push(run);
    }
    let table = Table::new(&subject(target), &runs);
    let mut text = Vec::new();
    match (&args.field_separator, args.format) {
        (Some(separator), _) => text = table.separated(separator).into_bytes(),
        (None, Format::Text) => text = table.text().into_bytes(),
        (None, Format::Json) => table.write_as_json(&mut text)?,
    }
    match output {
        Some(mut output) => {
            output.file().write_all(&text)?;
            output.commit()?;
        }
        None => std::io::stdout().write_all(&text)?,
    }
    Ok(outcome)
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
