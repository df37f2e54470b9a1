//! `tcmd clear`.

use tracefs::Tracefs;

use super::stop::{Buffers, check_unrecorded};
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd clear && ./reproduce && tcmd show")]
pub struct Args {
    /// This instance, and not the top buffer; may be repeated
    #[arg(short = 'B', value_name = "NAME")]
    names: Vec<String>,
    /// Every instance, and the top buffer too
    #[arg(short = 'a')]
    all: bool,
    /// The top buffer as well
    #[arg(short = 't')]
    top: bool,
}

pub fn run(Args { names, all, top }: Args) -> anyhow::Result<Outcome> {
    let tracefs = Tracefs::locate()?;
    let buffers = Buffers { names, all, top: top || all }.resolve(&tracefs)?;
    buffers.iter().try_for_each(|instance| check_unrecorded(&tracefs, instance))?;
    buffers.iter().try_for_each(|instance| instance.clear())?;
    Ok(Outcome::Done)
}
