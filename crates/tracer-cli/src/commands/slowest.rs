//! `tcmd slowest`.

use crate::exit::Outcome;

/// Find the slowest calls in a function_graph trace
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd slowest` is not built yet")
}
