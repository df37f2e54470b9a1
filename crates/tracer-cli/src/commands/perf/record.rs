//! `tcmd perf record`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use trace_perf::{Compression, SamplerOptions};
use trace_record::perf::{Events, Recorded};

use super::input::DEFAULT_FILE;
use super::record_flags::{Windows, parse_clock, parse_windows};
use super::session::{self, SamplingArgs};
use super::target::TargetArgs;
use crate::commands::record::probe_args::ProbeArgs;
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;
use crate::units::format_bytes;
use crate::workload::{control, unwired_control};

/// Sample a command, running processes or the whole system into a perf.data
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd perf record -F 99 -g -- ./program
  tcmd perf record -g -a -e cycles -- sleep 5
  tcmd perf record -e syscalls:sys_enter_read sha256sum /bin/busybox
  tcmd perf record -g -e mem:counter:w ./program
  tcmd perf record -g --probe 'parse length' ./program")]
pub struct Args {
    /// The file to write; - is stdout. One that exists becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// An ftrace filter for the tracepoints, such as 'fd == 3'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Leave out children and threads that start later
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Note each sample's CPU, also without -a
    #[arg(long)]
    sample_cpu: bool,
    /// Note the address of the data that each sample touched
    #[arg(short, long)]
    pub data: bool,
    /// Note when tasks leave a CPU and come back
    #[arg(long)]
    switch_events: bool,
    /// Also sample where threads wait, for how long, and who wakes them; implies -g
    #[arg(long, conflicts_with_all = ["delay", "overwrite", "cgroup"])]
    off_cpu: bool,
    /// Whether the scheduler's events take the place of the usual one.
    #[arg(skip)]
    for_scheduler: bool,
    /// Stamp samples with this clock: monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = parse_clock)]
    clockid: Option<i32>,
    /// Begin after this many milliseconds, or sample only in ranges such as 10-20,30-40
    #[arg(short = 'D', long, value_name = "MS", value_parser = parse_windows, allow_negative_numbers = true)]
    delay: Option<Windows>,
    /// Only the tasks of this control group; with several, one for each event. Needs -a or -C
    #[arg(short = 'G', long, value_name = "NAME,...", value_delimiter = ',')]
    cgroup: Vec<String>,
    /// Keep only the latest samples that fit each CPU's buffer (-m), and write them at the end
    #[arg(long)]
    overwrite: bool,
    /// Compress with zstd, at a level from 1 to 22
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = clap::value_parser!(u32).range(0..=22))]
    compression_level: Option<u32>,
    /// Do not copy the sampled files into the build-id cache, ~/.debug or $PERF_BUILDID_DIR
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// Exit with 1 if samples were lost
    #[arg(long)]
    fail_on_loss: bool,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    pub sampling: SamplingArgs,
    #[command(flatten)]
    probes: ProbeArgs,
    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    fn options(&self) -> SamplerOptions {
        let mut options = self.sampling.options();
        (options.no_inherit, options.sample_cpu) = (self.no_inherit, self.sample_cpu);
        (options.data_addresses, options.switch_events) = (self.data, self.switch_events);
        (options.clock, options.overwrite) = (self.clockid, self.overwrite);
        options.windows = self.delay.clone().map(|windows| windows.0).unwrap_or_default();
        if self.off_cpu {
            options.call_graph.get_or_insert(session::USUAL_CALL_GRAPH);
        }
        options
    }
}

/// `perf sched record`. A command only sets the time, since a wait for a CPU involves other tasks.
pub fn run_for_scheduler(mut args: Args) -> Result<Outcome> {
    let TargetArgs { all_cpus, pid, tid, .. } = &mut args.target;
    *all_cpus = pid.is_empty() && tid.is_empty();
    run(&Args { for_scheduler: true, ..args })
}

pub fn run(args: &Args) -> Result<Outcome> {
    let probes = args.probes.probes(&args.target.command)?;
    // With probes to remove, a signal must not end tcmd at once.
    let control = if probes.specs.is_empty() { unwired_control() } else { control() };
    let defined = trace_record::perf::define_probes(&probes, &control?)?;
    let lists = [args.sampling.event.clone(), defined.events()].concat();
    let has_own = !args.for_scheduler || !lists.is_empty();
    let mut events = if has_own { Events::parse(&lists, "cycles")? } else { Events::default() };
    args.filter.iter().try_for_each(|filter| events.restrict(filter))?;
    if args.off_cpu {
        events.add_off_cpu()?;
    }
    if args.for_scheduler {
        events.add_scheduler()?;
    }
    events.confine(&args.cgroup, &args.target.target())?;
    events.vmlinux.clone_from(&args.probes.vmlinux);
    let options = args.options();
    let mut output =
        (args.output != Path::new("-")).then(|| OutputFile::create(&args.output)).transpose()?;
    let file = match &mut output {
        Some(output) => output.file().try_clone()?,
        None => take_stdout()?,
    };
    let is_seekable = output.is_some() && file.metadata()?.is_file();
    let mut session = session::open(&args.target, events, &options)?;
    let level = args.compression_level.filter(|&level| level > 0);
    session.metadata.details.compression = level.map(|level| Compression { level, ratio: 0 });
    session.cache.take_if(|_| args.no_buildid_cache);
    let announce = !args.quiet && args.target.command.is_empty();
    let Recorded { written, ending } = session::record(&mut session, file, is_seekable, announce)?;
    let (lost, is_whole) = (session.sampler().lost(), session.sampler().missed_cpus().is_empty());
    output.map(OutputFile::commit).transpose()?;
    let holds = format!("{} samples, {}", written.samples, format_bytes(written.bytes));
    let path = args.output.display();
    let ending = ending.with_context(|| {
        format!("the recording stopped early\n  {path} holds what came before: {holds}")
    })?;
    if !args.quiet {
        note!("{path}: {holds}, {}{lost} lost", if is_whole { "" } else { "more than " });
    }
    Ok(if args.fail_on_loss && (lost > 0 || !is_whole) { Outcome::Failed } else { ending.into() })
}

/// Keeps stdout for the records. The command's output goes to stderr instead.
fn take_stdout() -> Result<File> {
    if io::stdout().is_terminal() {
        return Err(UsageError::new(
            "perf.data is not text, and stdout is a terminal\n  name a file with -o, or pipe it on",
        )
        .into());
    }
    let records = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(io::stderr())?;
    Ok(records.into())
}
