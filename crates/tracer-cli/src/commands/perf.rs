//! `tcmd perf`.

use crate::exit::Outcome;

/// Sample and profile, with perf's flags and file
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd perf` is not built yet")
}
