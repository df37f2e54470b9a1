//! `tcmd report`.

use crate::exit::Outcome;

/// Print a recorded trace
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd report` is not built yet")
}
