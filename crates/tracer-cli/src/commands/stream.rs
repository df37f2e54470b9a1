//! `tcmd stream`.

use crate::exit::Outcome;

/// Print events live
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd stream` is not built yet")
}
