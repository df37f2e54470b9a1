//! `tcmd convert`.

use crate::exit::Outcome;

/// Change a trace's file version or compression
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd convert` is not built yet")
}
