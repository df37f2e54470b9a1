//! `tcmd recover`.

use std::path::PathBuf;

use trace_record::recovery::recover;

use crate::exit::Outcome;

/// Finish a recording that was killed or lost its power, and restore the tracing settings
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd recover trace.dat")]
pub struct Args {
    /// The file that was being recorded [default: every dead recording, or else trace.dat]
    file: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    recover(
        args.file.as_deref(),
        crate::input::DEFAULT_TRACE.as_ref(),
        &crate::workload::control()?,
    )?;
    Ok(Outcome::Done)
}
