//! `tcmd dump`.

use crate::exit::Outcome;

/// Print a trace file's metadata
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd dump` is not built yet")
}
