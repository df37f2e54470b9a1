//! `tcmd restart`.

use crate::exit::Outcome;

/// Resume writing to the ring buffer
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd restart` is not built yet")
}
