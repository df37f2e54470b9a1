//! The PC's end of `--ssh`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ArgMatches;
use trace_remote::ssh::Run;

use super::job::Job;
use crate::exit::Outcome;
use crate::workload::catch_stop_signals;

#[derive(Debug, clap::Args)]
pub struct SshArgs {
    /// Run record, latency, time or perf record on a board, and keep the file here
    #[arg(long, value_name = "[USER@]BOARD", value_parser = parse_board)]
    pub ssh: Option<String>,

    /// With --ssh: copy this tcmd to the board for the run
    #[arg(long, value_name = "FILE", requires = "ssh")]
    pub push: Option<PathBuf>,
}

fn parse_board(text: &str) -> Result<String, String> {
    let is_name = !text.is_empty() && !text.starts_with('-');
    is_name
        .then(|| text.to_owned())
        .ok_or_else(|| "expected a host name; ssh's options go in ~/.ssh/config".into())
}

/// Runs the command line `words`, which parsed as `matches`, on `board`.
pub fn run(
    board: &str,
    push: Option<&Path>,
    words: &[OsString],
    matches: &ArgMatches,
) -> Result<Outcome> {
    let job = Job::of(matches)?;
    let run = Run { board, push, words, output: &job.output, streams: job.streams };
    let status = trace_remote::ssh::run(
        &run,
        std::io::stdout(),
        &catch_stop_signals()?,
        &super::notifier(),
    )?;
    Ok(Outcome::Command(status))
}
