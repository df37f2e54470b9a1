//! `tcmd show`: the kernel's own text of a buffer or a setting.

use std::io::{BufRead, BufReader, Write};

use anyhow::{Context, Result};
use tracefs::{Instance, Tracefs};

use super::stop::check_unrecorded;
use crate::console;
use crate::exit::Outcome;
use crate::plan_args::{Flag, FlagTable, Ordered};

/// Each setting's flag, with the file that it shows as its help.
const SETTINGS: [Flag; 13] = [
    ("--tracing_on", None, "tracing_on"),
    ("--current_tracer", None, "current_tracer"),
    ("--buffer_size", None, "buffer_size_kb"),
    ("--buffer_total_size", None, "buffer_total_size_kb"),
    ("--buffer_subbuf_size", None, "buffer_subbuf_size_kb"),
    ("--buffer_percent", None, "buffer_percent"),
    ("--ftrace_filter", None, "set_ftrace_filter"),
    ("--ftrace_notrace", None, "set_ftrace_notrace"),
    ("--ftrace_pid", None, "set_ftrace_pid"),
    ("--graph_function", None, "set_graph_function"),
    ("--graph_notrace", None, "set_graph_notrace"),
    ("--max_latency", None, "tracing_max_latency"),
    ("--cpumask", None, "tracing_cpumask"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd start -e sched_switch && tcmd show
  tcmd show -B io --buffer_size")]
pub struct Args {
    /// Read trace_pipe, which waits for events and consumes them
    #[arg(short = 'p', conflicts_with = "snapshot")]
    pipe: bool,
    /// Read the snapshot
    #[arg(short = 's')]
    snapshot: bool,
    /// Print the file's path first
    #[arg(short = 'f')]
    path: bool,
    #[command(flatten)]
    source: ShownFile,
    #[command(flatten)]
    settings: Ordered<Settings>,
}

/// One buffer, or one CPU's part of it.
#[derive(Debug, clap::Args)]
pub struct ShownFile {
    /// Only this CPU
    #[arg(short = 'c', value_name = "CPU")]
    cpu: Option<u32>,
    /// This instance, and not the top buffer
    #[arg(short = 'B', value_name = "NAME")]
    instance: Option<String>,
}

#[derive(Debug)]
struct Settings;

impl FlagTable for Settings {
    const FLAGS: &[Flag] = &SETTINGS;
    const HEADING: &str = "Show a setting's file";
}

pub fn run(args: Args) -> Result<Outcome> {
    let tracefs = Tracefs::locate()?;
    let instance = args.source.instance(&tracefs)?;
    for ((_, _, file), _) in args.settings.uses() {
        // The graph filters are shared, so an instance has no file for them.
        let owner = if instance.has(file) { instance.clone() } else { tracefs.top() };
        print_file(&owner, file, args.path)?;
    }
    if args.settings.uses().next().is_some() {
        return Ok(Outcome::Done);
    }
    let name = if args.pipe {
        check_unrecorded(&tracefs, &instance)?;
        "trace_pipe"
    } else if args.snapshot {
        instance.check_snapshot()?;
        "snapshot"
    } else {
        "trace"
    };
    print_file(&instance, &args.source.file(&instance, name)?, args.path)?;
    Ok(Outcome::Done)
}

impl ShownFile {
    pub fn instance(&self, tracefs: &Tracefs) -> Result<Instance> {
        Ok(self.instance.as_ref().map_or(Ok(tracefs.top()), |name| tracefs.instance(name))?)
    }

    /// The path of the buffer's file `name` within `instance`.
    pub fn file(&self, instance: &Instance, name: &str) -> Result<String> {
        let Some(cpu) = self.cpu else { return Ok(name.into()) };
        let cpus = instance.cpus()?;
        let last = cpus.last().unwrap_or(&0);
        anyhow::ensure!(cpus.contains(&cpu), "there is no CPU {cpu}\n  give one from 0 to {last}");
        Ok(format!("per_cpu/cpu{cpu}/{name}"))
    }
}

/// Copies a file to stdout as its lines come, with their control characters made harmless.
pub fn print_file(instance: &Instance, file: &str, with_path: bool) -> Result<()> {
    let path = instance.path().join(file);
    let mut reader = BufReader::with_capacity(64 * 1024, instance.open(file)?);
    let out = &mut console::stdout();
    if with_path {
        writeln!(out, "{}", path.display())?;
    }
    let mut line = Vec::new();
    loop {
        if reader.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
        let length = reader.read_until(b'\n', &mut line);
        if length.with_context(|| format!("cannot read {}", path.display()))? == 0 {
            return Ok(());
        }
        let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line));
        writeln!(out, "{}", console::printable(&text))?;
    }
}
