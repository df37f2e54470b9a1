//! `tcmd recover`.

use crate::exit::Outcome;

/// Finish a recording that was killed, and restore the kernel's state
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd recover` is not built yet")
}
