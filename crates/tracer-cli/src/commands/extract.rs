//! `tcmd extract`.

use crate::exit::Outcome;

/// Save what the ring buffer holds into a file
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd extract` is not built yet")
}
