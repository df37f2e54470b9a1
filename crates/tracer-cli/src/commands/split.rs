//! `tcmd split`.

use crate::exit::Outcome;

/// Cut a trace by time, events or CPU
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd split` is not built yet")
}
