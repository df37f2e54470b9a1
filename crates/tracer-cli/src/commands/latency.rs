//! `tcmd latency`.

use crate::exit::Outcome;

/// Rank the sections with interrupts or preemption off, or the waits for a CPU
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd latency` is not built yet")
}
