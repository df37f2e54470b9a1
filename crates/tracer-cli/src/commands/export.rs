//! `tcmd export`.

use crate::exit::Outcome;

/// Write a trace for Perfetto, CTF, SQLite or Parquet
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`tcmd export` is not built yet")
}
