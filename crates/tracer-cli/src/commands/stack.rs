//! `tcmd stack`.

use crate::exit::Outcome;

/// Run the kernel's stack-size tracer
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd stack` is not built yet")
}
