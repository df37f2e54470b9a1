//! `tcmd hist`.

use crate::exit::Outcome;

/// Summarise a trace's call chains
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd hist` is not built yet")
}
