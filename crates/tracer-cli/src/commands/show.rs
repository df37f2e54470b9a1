//! `tcmd show`.

use crate::exit::Outcome;

/// Print the ring buffer as the kernel's text
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd show` is not built yet")
}
