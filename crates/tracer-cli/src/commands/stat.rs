//! `tcmd stat`.

use crate::exit::Outcome;

/// Print the tracing set-up
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd stat` is not built yet")
}
