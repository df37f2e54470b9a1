//! `tcmd list`.

use crate::exit::Outcome;

/// List the kernel's tracers, events and functions
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd list` is not built yet")
}
