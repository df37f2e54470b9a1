//! `tcmd record`.

use crate::exit::Outcome;

/// Record a trace into a file
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd record` is not built yet")
}
