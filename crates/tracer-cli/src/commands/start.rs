//! `tcmd start`.

use crate::exit::Outcome;

/// Set tracing up and start it, without recording a file
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd start` is not built yet")
}
