//! The board's end of `--ssh`: runs the PC's command line.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Command, CommandFactory, FromArgMatches};
use nix::unistd::{dup2_stdin, dup2_stdout};
pub use trace_remote::board::ENTRY;
use trace_remote::board::{self, Streams, with_file};
use trace_remote::link::Link;

use super::job::Job;
use crate::cli::Cli;
use crate::commands::watch;
use crate::exit::{Outcome, status_of};

pub fn serve() -> Result<Outcome> {
    let stop = crate::workload::stop_handle()?;
    let nowhere = File::create("/dev/null")?;
    let job = |link: &Arc<Link>, words: &[OsString]| {
        let status = status_of(run_job(link, words));
        // Nothing reads the pipe once the job is over.
        let _ = io::stdout().flush();
        let _ = dup2_stdout(&nowhere);
        status
    };
    Ok(Outcome::Command(board::serve(take_over_streams()?, &stop, job)?))
}

/// Makes stdin and stdout the link. What is printed from then on goes into a pipe.
fn take_over_streams() -> Result<Streams> {
    let from_pc = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let to_pc = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (printed, printer) = io::pipe()?;
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(printer)?;
    Ok(Streams { from_pc, to_pc, printed })
}

fn run_job(link: &Arc<Link>, words: &[OsString]) -> Result<Outcome> {
    let parse = |command: Command| {
        let parsed = command.try_get_matches_from(words);
        parsed.context("the board's tcmd does not know this command line\n  bring a newer one with --push FILE")
    };
    let matches = parse(Cli::command())?;
    if let Some(flags) = matches.subcommand_matches("watch") {
        return watch::run_for_pc(&watch::Args::from_arg_matches(flags)?, link);
    }
    let job = Job::of(&matches)?;
    if job.streams {
        return Cli::from_arg_matches(&matches)?.run_over(Some(Arc::clone(link)));
    }
    with_file(link, job.output.file_name().unwrap_or("output".as_ref()), |path| {
        Cli::from_arg_matches(&parse(with_output(Cli::command(), job.command, path))?)?
            .run_over(None)
    })?
}

/// `parser`, with the `-o` of its subcommand `command` giving `path` whatever was typed.
fn with_output(parser: Command, command: &[&str], path: &Path) -> Command {
    if let [name, inner @ ..] = command {
        return parser.mut_subcommand(name, |parser| with_output(parser, inner, path));
    }
    let path = path.to_owned();
    let fixed = OsStringValueParser::new().map(move |_| path.clone());
    // Unlike `mut_arg`, this keeps the order of the positional arguments.
    parser.mut_args(|arg| {
        if arg.get_id() == "output" {
            arg.value_parser(fixed.clone()).default_value("-")
        } else {
            arg
        }
    })
}
