//! `tcmd perf`: sampling, with perf's flags and perf's file.

pub mod absent;
mod annotate;
mod archive;
mod buildid_list;
mod diff;
mod evlist;
mod filter;
pub mod input;
mod list;
mod mem;
mod record;
mod record_flags;
mod report;
mod sched;
#[cfg(feature = "tui")]
mod screen;
mod script;
pub mod session;
mod stat;
pub mod target;
pub mod temporary;
mod top;
mod trace;
mod view;

use std::io::Write;

use crate::console::Format;
use crate::exit::Outcome;

/// Scripts look here for the version of perf whose flags and file they may count on.
const VERSION: &str = concat!("perf version 6.12 (tcmd ", env!("CARGO_PKG_VERSION"), ")");

/// Sample and profile, with perf's flags and file
#[derive(Debug, clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  tcmd perf record -F 99 -g -a -- sleep 10 && tcmd perf report"
)]
pub struct Args {
    /// Print the version
    #[arg(short, long)]
    version: bool,
    /// Start no pager, as always
    #[arg(long, hide = true)]
    no_pager: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Record(record::Args),
    Report(report::Args),
    Script(script::Args),
    Annotate(annotate::Args),
    Diff(diff::Args),
    Top(top::Args),
    Stat(stat::Args),
    Trace(trace::Args),
    Sched(sched::Args),
    List(list::Args),
    Mem(mem::Args),
    Evlist(evlist::Args),
    Probe(super::probe::Args),
    /// Print the version
    #[command(after_help = "Example:\n  tcmd perf version")]
    Version,
    Archive(archive::Args),
    BuildidList(buildid_list::Args),
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    match args.command.filter(|_| !args.version).unwrap_or(Command::Version) {
        Command::Record(args) => record::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Script(args) => script::run(&args),
        Command::Annotate(args) => annotate::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Stat(args) => stat::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Sched(args) => sched::run(args),
        Command::List(args) => list::run(&args),
        Command::Mem(args) => mem::run(args),
        Command::Evlist(args) => evlist::run(&args),
        Command::Probe(args) => super::probe::run(args),
        Command::Version => {
            writeln!(std::io::stdout(), "{VERSION}")?;
            Ok(Outcome::Done)
        }
        Command::Archive(args) => archive::run(&args),
        Command::BuildidList(args) => buildid_list::run(&args),
    }
}
