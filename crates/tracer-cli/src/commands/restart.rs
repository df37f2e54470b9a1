//! `tcmd restart`.

use super::stop::Buffers;
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd stop && ./prepare && tcmd restart")]
pub struct Args {
    #[command(flatten)]
    buffers: Buffers,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    args.buffers.switch(true)
}
