//! `tcmd clear`.

use crate::exit::Outcome;

/// Empty the ring buffer
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd clear` is not built yet")
}
