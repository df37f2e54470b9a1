//! `tcmd perf record`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use trace_record::perf::Recorded;

use super::input::DEFAULT_FILE;
use super::session::{self, SamplingArgs};
use super::target::TargetArgs;
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;
use crate::units::format_bytes;

/// Sample a command, running processes or the whole system into a perf.data
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd perf record -F 99 -g -- ./program
  tcmd perf record -g -a -e cycles -- sleep 5
  tcmd perf record -e syscalls:sys_enter_read sha256sum /bin/busybox")]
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
    /// Exit with 1 if samples were lost
    #[arg(long)]
    fail_on_loss: bool,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut events = args.sampling.events()?;
    args.filter.iter().try_for_each(|filter| events.restrict(filter))?;
    let mut options = args.sampling.options();
    (options.no_inherit, options.sample_cpu) = (args.no_inherit, args.sample_cpu);
    let mut output =
        (args.output != Path::new("-")).then(|| OutputFile::create(&args.output)).transpose()?;
    let file = match &mut output {
        Some(output) => output.file().try_clone()?,
        None => take_stdout()?,
    };
    let is_seekable = output.is_some() && file.metadata()?.is_file();
    let mut session = session::open(&args.target, events, &options)?;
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
