//! `tcmd reset`.

use crate::exit::Outcome;

/// Turn all tracing off and restore the defaults
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd reset` is not built yet")
}
