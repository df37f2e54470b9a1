//! `tcmd doctor`.

use crate::exit::Outcome;

/// Say what this kernel and user can trace
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd doctor` is not built yet")
}
