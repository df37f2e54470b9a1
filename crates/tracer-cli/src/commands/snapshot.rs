//! `tcmd snapshot`.

use crate::exit::Outcome;

/// Take, show or free a snapshot of the ring buffer
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd snapshot` is not built yet")
}
