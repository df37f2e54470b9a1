//! `tcmd perf`: sampling, with perf's flags and perf's file.

mod annotate;
mod filter;
pub mod input;
mod list;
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

use crate::console::Format;
use crate::exit::Outcome;

/// Sample and profile, with perf's flags and file
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  tcmd perf record -F 99 -g -a -- sleep 10 && tcmd perf report")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Record(record::Args),
    Report(report::Args),
    Script(script::Args),
    Annotate(annotate::Args),
    Top(top::Args),
    Stat(stat::Args),
    Trace(trace::Args),
    Sched(sched::Args),
    List(list::Args),
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    match args.command {
        Command::Record(args) => record::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Script(args) => script::run(&args),
        Command::Annotate(args) => annotate::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Stat(args) => stat::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Sched(args) => sched::run(args),
        Command::List(args) => list::run(&args),
    }
}
