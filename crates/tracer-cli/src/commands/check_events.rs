//! `tcmd check-events`.

use crate::exit::Outcome;

/// Check that the kernel's event formats can be decoded
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd check-events` is not built yet")
}
