//! `tcmd stack`: the deepest kernel stack that the stack tracer has seen.

use std::io::Write;

use anyhow::Result;
use tracefs::Tracefs;

use crate::console;
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd stack --start && ./test && tcmd stack --stop && tcmd stack

Without a flag it prints the deepest stack, with each frame's size.")]
pub struct Args {
    /// Start measuring the stack at every kernel function
    #[arg(long, conflicts_with = "stop")]
    start: bool,
    /// Stop measuring
    #[arg(long)]
    stop: bool,
    /// Forget the deepest stack so far
    #[arg(long)]
    reset: bool,
}

pub fn run(Args { start, stop, reset }: Args) -> Result<Outcome> {
    let tracefs = Tracefs::locate()?;
    let running = tracefs.stack_tracer_is_on()?;
    if reset {
        tracefs.top().write("stack_max_size", "0")?;
    }
    if start || stop {
        tracefs.set_stack_tracer(start)?;
    }
    if !(start || stop || reset) {
        let out = &mut console::stdout();
        writeln!(out, "(stack tracer {}running)", if running { "" } else { "not " })?;
        for line in tracefs.top().read("stack_trace")?.lines().filter(|line| !line.starts_with('#'))
        {
            writeln!(out, "{line}")?;
        }
        out.flush()?;
    }
    Ok(Outcome::Done)
}
