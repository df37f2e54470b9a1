//! `tcmd probe`.

use crate::exit::Outcome;

/// Define events on functions, lines and variables
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd probe` is not built yet")
}
