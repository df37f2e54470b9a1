//! `tcmd listen`.

use crate::exit::Outcome;

/// Receive recordings from other machines
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd listen` is not built yet")
}
