//! `tcmd stop`.

use crate::exit::Outcome;

/// Stop writing to the ring buffer
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd stop` is not built yet")
}
