//! `tcmd snapshot`.

use anyhow::{Result, bail};
use tracefs::Tracefs;

use super::show::{ShownFile, print_file};
use super::stop::check_unrecorded;
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd start -e sched && tcmd snapshot -s && tcmd snapshot

Without -s, -r or -f it prints the snapshot. `tcmd extract -s` saves it to a file.")]
pub struct Args {
    /// Take a snapshot: swap the live buffer with the spare one
    #[arg(short = 's', group = "action")]
    take: bool,
    /// Empty the snapshot
    #[arg(short = 'r', group = "action")]
    empty: bool,
    /// Free the snapshot's memory
    #[arg(short = 'f', group = "action", conflicts_with = "cpu")]
    free: bool,
    #[command(flatten)]
    source: ShownFile,
}

pub fn run(args: Args) -> Result<Outcome> {
    let tracefs = Tracefs::locate()?;
    let instance = args.source.instance(&tracefs)?;
    instance.check_snapshot()?;
    let file = args.source.file(&instance, "snapshot")?;
    let command = match args {
        Args { take: true, .. } => "1",
        Args { empty: true, .. } => "2",
        Args { free: true, .. } => "0",
        _ => return print_file(&instance, &file, false).map(|()| Outcome::Done),
    };
    if args.take {
        check_unrecorded(&tracefs, &instance)?;
    }
    let tracer = instance.tracer()?;
    if tracefs::is_latency_tracer(&tracer) {
        bail!(
            "the {tracer} tracer keeps its worst section in the snapshot\n  `tcmd show` prints it"
        );
    }
    // Truncating would empty the old snapshot even if the kernel then refused the command.
    instance.append(&file, command)?;
    Ok(Outcome::Done)
}
