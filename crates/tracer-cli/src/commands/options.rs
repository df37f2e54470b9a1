//! `tcmd options`.

use crate::exit::Outcome;

/// List the options that report takes with -O
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd options` is not built yet")
}
