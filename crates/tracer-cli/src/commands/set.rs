//! `tcmd set`.

use crate::exit::Outcome;

/// Change the tracing set-up
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd set` is not built yet")
}
