//! `tcmd stop`, and the choice of buffers that it shares with `restart`.

use anyhow::Result;
use tracefs::{Holder, Instance, Tracefs};

use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd start -e sched && sleep 1 && tcmd stop && tcmd extract

The tracer and events stay set up, and still cost time, until `tcmd reset`.")]
pub struct Args {
    #[command(flatten)]
    buffers: Buffers,
}

/// Which buffers a command acts on.
#[derive(Debug, clap::Args)]
pub struct Buffers {
    /// This instance, and not the top buffer; may be repeated
    #[arg(short = 'B', value_name = "NAME")]
    pub names: Vec<String>,
    /// Every instance, and not the top buffer
    #[arg(short = 'a')]
    pub all: bool,
    /// The top buffer as well
    #[arg(short = 't')]
    pub top: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    args.buffers.switch(false)
}

impl Buffers {
    /// The chosen buffers, the top one first.
    pub fn resolve(&self, tracefs: &Tracefs) -> Result<Vec<Instance>> {
        let uses_top = self.top || (self.names.is_empty() && !self.all);
        let mut chosen = Vec::from_iter(uses_top.then(|| tracefs.top()));
        for name in &self.names {
            chosen.push(tracefs.instance(name)?);
        }
        if self.all {
            chosen.extend(unrecorded_instances(tracefs, |_| true)?);
        }
        Ok(chosen)
    }

    /// Switches the buffers on or off. That includes one that is being recorded, if it is named: a
    /// recorded script may well stop the trace when it sees its fault.
    pub fn switch(&self, on: bool) -> Result<Outcome> {
        let tracefs = Tracefs::locate()?;
        for instance in self.resolve(&tracefs)? {
            instance.set_on(on)?;
            if let Some(holder) = tracefs.holder(&instance).filter(|holder| !on && holder.alive) {
                warn!("{holder} records {instance}, and gets no events until `tcmd restart`");
            }
        }
        Ok(Outcome::Done)
    }
}

/// What `-a` means: every instance but those held by a recording that `spares` accepts.
pub fn unrecorded_instances(
    tracefs: &Tracefs,
    spares: impl Fn(&Holder) -> bool,
) -> Result<Vec<Instance>> {
    let mut instances = tracefs.instances()?;
    instances.retain(|instance| {
        let holder = tracefs.holder(instance).filter(&spares);
        holder.inspect(|holder| note!("leaving {instance} to {holder}")).is_none()
    });
    Ok(instances)
}

/// Refuses a buffer whose data belongs to a recording.
pub fn check_unrecorded(tracefs: &Tracefs, instance: &Instance) -> Result<()> {
    tracefs.holder(instance).map_or(Ok(()), |holder| Err(holder.refusal(instance).into()))
}
