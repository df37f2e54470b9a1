//! The command line's top level.

#[cfg(all(test, feature = "export", feature = "listen", feature = "view"))]
mod manual_tests;
#[cfg(all(test, feature = "default"))]
mod release_tests;

use std::ffi::OsString;
use std::sync::Arc;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use trace_remote::link::Link;

use crate::commands::{Command, latency, report, time, why};
use crate::exit::{Outcome, UsageError};
use crate::remote::board;
use crate::remote::ssh::{self, SshArgs};

const COMPARISON: &str = "docs/trace-cmd.md lists trace-cmd's commands and flags beside tcmd's";

/// trace-cmd's commands that tcmd lacks, each with the nearest thing that it has.
const ABSENT: &[(&str, &str)] = &[
    ("agent", "use `tcmd --ssh BOARD record`"),
    ("attach", "give `tcmd report` several -i"),
    ("mem", "record the kmem events and use `tcmd export`"),
    ("restore", "use `tcmd recover`"),
    ("setup-guest", "use `tcmd --ssh GUEST record`"),
];

/// Commands, each with the cargo feature that brings it.
const OPTIONAL: &[(&str, &str)] = &[
    ("export", "export"),
    ("listen", "listen"),
    ("manual", "manual"),
    ("sql", "export"),
    ("view", "view"),
];

/// Records, probes, samples and explains Linux traces
#[derive(Parser)]
#[command(
    name = "tcmd",
    version,
    max_term_width = 100,
    args_override_self = true,
    after_help = "Examples:
  tcmd record -p irqsoff --duration 10 && tcmd report
  tcmd record --probe 'main:35 crc' --why ./crc_random
  tcmd flame -F 99 --duration 10
  tcmd --ssh root@board latency irqsoff --duration 10"
)]
pub struct Cli {
    #[command(flatten)]
    remote: SshArgs,

    #[command(subcommand)]
    command: Command,
}

impl Cli {
    /// Runs the command on this machine, whatever `--ssh` says. `record` sends its trace over `link`.
    pub fn run_over(self, link: Option<Arc<Link>>) -> anyhow::Result<Outcome> {
        if !matches!(self.command, Command::Recover(_) | Command::Reset(_)) {
            for dead in tracefs::dead_recordings() {
                warn!("{dead}");
            }
        }
        match self.command {
            Command::Record(args) => crate::commands::record::run_over(args, link),
            other => other.run(),
        }
    }
}

/// Parses `words`, the program's name first, and runs their command.
pub fn run(words: Vec<OsString>) -> anyhow::Result<Outcome> {
    if matches!(&words[..], [_, only] if only == board::ENTRY) {
        return board::serve();
    }
    let parse = || {
        // Help and errors come from the whole, which knows the other commands.
        let quick = with_one_command(&words).and_then(|cli| cli.try_get_matches_from(&words).ok());
        let matches = quick.map_or_else(|| Cli::command().try_get_matches_from(&words), Ok)?;
        crate::output_file::protect_inputs(&matches);
        Ok((Cli::from_arg_matches(&matches)?, matches))
    };
    match parse() {
        Ok((Cli { remote: SshArgs { ssh: Some(board), push }, .. }, matches)) => {
            ssh::run(&board, push.as_deref(), &words, &matches)
        }
        Ok((cli, _)) => cli.run_over(None),
        Err(error) => explain(&error),
    }
}

/// The flags of the one command that `words` name, if it is one that reads and is often brief. Making
/// every command's flags takes a megabyte, and a third of such a run.
fn with_one_command(words: &[OsString]) -> Option<clap::Command> {
    let (name, add_flags): (_, fn(clap::Command) -> clap::Command) = match words.get(1)?.to_str()? {
        "report" => ("report", report::Args::augment_args),
        "latency" => ("latency", latency::Args::augment_args),
        "time" => ("time", time::Args::augment_args),
        "why" => ("why", why::Args::augment_args),
        _ => return None,
    };
    let top = SshArgs::augment_args(clap::Command::new("tcmd").args_override_self(true));
    Some(top.subcommand(add_flags(clap::Command::new(name))))
}

fn explain(error: &clap::Error) -> anyhow::Result<Outcome> {
    if let Some(refusal) =
        crate::commands::perf::absent::refusal(error).or_else(|| absent_command(error))
    {
        return Err(refusal.into());
    }
    error.print()?;
    if error.kind() == ErrorKind::UnknownArgument {
        note!("{COMPARISON}.");
    }
    Ok(if error.use_stderr() { Outcome::Usage } else { Outcome::Done })
}

fn absent_command(error: &clap::Error) -> Option<UsageError> {
    let name = error.get(ContextKind::InvalidSubcommand)?.to_string();
    if let Some((_, feature)) = OPTIONAL.iter().find(|(optional, _)| *optional == name) {
        return Some(UsageError::new(format!(
            "this build of tcmd has no `{name}`\n  run it on the PC, or build with the cargo feature `{feature}`"
        )));
    }
    let (_, instead) = ABSENT.iter().find(|(absent, _)| *absent == name)?;
    Some(UsageError::new(format!("tcmd has no `{name}` command\n  {instead}\n  {COMPARISON}")))
}
