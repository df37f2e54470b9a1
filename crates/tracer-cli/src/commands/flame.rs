//! `tcmd flame`.

use crate::exit::Outcome;

/// Draw a flame graph
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd flame` is not built yet")
}
