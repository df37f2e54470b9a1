//! `tcmd set`.

use anyhow::Result;
use tracefs::{Instance, Mode, Tracefs};

use super::start::Launch;
use super::stop::check_unrecorded;
use crate::exit::Outcome;
use crate::plan_args::PlanArgs;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd set -e irq -v -e irq:softirq_raise
  tcmd set -v -B old

It changes only what it is given, and leaves tracing on or off as it was. `-v -B NAME` deletes an
instance. The settings stay until `tcmd reset`.")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let (request, deletions) = args.plan.request_and_deletions()?;
    let doomed = deletions
        .iter()
        .filter_map(|name| deletable(name).transpose())
        .collect::<Result<Vec<_>>>()?;
    args.launch
        .run(&request, Mode::Set, || Ok(doomed.into_iter().try_for_each(Instance::remove)?))
}

fn deletable(name: &str) -> Result<Option<Instance>> {
    let tracefs = Tracefs::locate()?;
    let instance = match tracefs.instance(name) {
        Err(tracefs::Error::Unknown { .. }) => {
            note!("there is no instance {name}");
            return Ok(None);
        }
        found => found?,
    };
    check_unrecorded(&tracefs, &instance)?;
    Ok(Some(instance))
}
