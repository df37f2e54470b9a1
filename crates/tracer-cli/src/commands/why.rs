//! `tcmd why`.

use crate::exit::Outcome;

/// Explain the long gaps between an event's hits
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd why` is not built yet")
}
