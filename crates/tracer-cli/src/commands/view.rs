//! `tcmd view`.

use crate::exit::Outcome;

/// Draw a trace as a timeline in one HTML file
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd view` is not built yet")
}
