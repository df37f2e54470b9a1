//! `tcmd time`.

use crate::exit::Outcome;

/// Time a function, or the span between two events
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd time` is not built yet")
}
