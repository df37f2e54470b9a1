//! The PC's end of `--ssh`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches};
use trace_remote::ssh::{Delivery, Run};

use super::job::Job;
use crate::commands::watch;
use crate::console::Format;
use crate::exit::Outcome;
use crate::workload::catch_stop_signals;

#[derive(Debug, clap::Args)]
pub struct SshArgs {
    /// Run record, latency, time, watch or perf record on a board, and keep the file here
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
    let on_board = |result: Delivery<'_>, out: Box<dyn Write + Send>| {
        let (run, stop) = (Run { board, push, words }, catch_stop_signals()?);
        anyhow::Ok(trace_remote::ssh::run(&run, result, out, &stop, &super::notifier())?)
    };
    let Some(flags) = matches.subcommand_matches("watch") else {
        let Job { output, streams, .. } = Job::of(matches)?;
        let result = Delivery::File { path: &output, streams };
        return Ok(Outcome::Command(on_board(result, Box::new(io::stdout()))?));
    };
    watch::run_on_board(&watch::Args::from_arg_matches(flags)?, |keeper, requests, format| {
        let out: Box<dyn Write + Send> =
            if format == Format::Json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        Ok(match on_board(Delivery::Incidents { keeper, requests }, out)? {
            1 => Outcome::Failed,
            2 => Outcome::Usage,
            status => Outcome::Command(status),
        })
    })
}
