//! `tcmd reset`: turns tracing off, and says what that removed.

mod flags;

use anyhow::Result;
use tracefs::{Instance, Removed, Tracefs};

use crate::exit::{Outcome, first_failure};
pub use flags::Args;
use flags::{Job, Target};

pub fn run(args: Args) -> Result<Outcome> {
    let (jobs, keep) = args.read()?;
    let tracefs = Tracefs::locate()?;
    tracefs.check_writable()?;
    let buffers = resolve(&tracefs, &jobs)?;
    let resets_top = jobs.iter().any(|job| job.target == Target::Top);

    let mut said = bury_dead_recordings(&tracefs, &buffers, resets_top)?;
    let mut failures = Vec::new();
    for (instance, job) in buffers {
        // A dead recording's own instance has gone with it.
        if instance.exists() {
            said |=
                reset(&tracefs, instance, job).map_err(|error| failures.push(error)) != Ok(false);
        }
    }
    if let (true, Some(keep)) = (resets_top, keep) {
        let mut removed = Vec::new();
        let busy = tracefs.remove_dynamic_events(&keep, &mut removed);
        said |= say("removed dynamic events", &removed);
        for event in busy? {
            warn!("{event} stays, because an instance or another program is using it");
            said = true;
        }
    }
    if !said {
        note!("nothing was set up");
    }
    first_failure(failures).map(|()| Outcome::Done)
}

/// The buffers to reset. One that is being recorded is refused before any is touched.
fn resolve<'a>(tracefs: &Tracefs, jobs: &'a [Job]) -> Result<Vec<(Instance, &'a Job)>> {
    let mut buffers = Vec::new();
    for job in jobs {
        let named = match &job.target {
            Target::Top => tracefs.top(),
            Target::Named(name) => match tracefs.instance(name) {
                Err(tracefs::Error::Unknown { .. }) => {
                    note!("there is no instance {name}");
                    continue;
                }
                found => found?,
            },
            Target::All => {
                let free = super::stop::unrecorded_instances(tracefs, |holder| holder.alive)?;
                buffers.extend(free.into_iter().map(|instance| (instance, job)));
                continue;
            }
        };
        if let Some(holder) = tracefs.holder(&named).filter(|holder| holder.alive) {
            return Err(holder.refusal(&named).into());
        }
        buffers.push((named, job));
    }
    Ok(buffers)
}

/// Undoes what killed recordings left in `buffers`, or anywhere if `everywhere`.
fn bury_dead_recordings(
    tracefs: &Tracefs,
    buffers: &[(Instance, &Job)],
    everywhere: bool,
) -> Result<bool> {
    let is_chosen = |held: &Instance| buffers.iter().any(|(instance, _)| instance == held);
    let mut dead = tracefs.dead_recordings();
    dead.retain(|dead| everywhere || dead.buffers().iter().any(|(_, held)| is_chosen(held)));
    let any = !dead.is_empty();
    for recording in dead {
        let pid = recording.pid();
        let rescue = recording.output().map(|output| {
            format!("\n  `tcmd recover {}` still assembles what it had saved", output.display())
        });
        match recording.undo() {
            Ok(()) => note!("undid the dead recording of pid {pid}{}", rescue.unwrap_or_default()),
            Err(error) => {
                warn!("the dead recording of pid {pid} is only partly undone: {error}");
                let mut left = tracefs.dead_recordings().into_iter();
                left.find(|dead| dead.pid() == pid).map(|dead| dead.discard()).transpose()?;
            }
        }
    }
    Ok(any)
}

/// Resets one buffer, and returns whether there was anything to say.
fn reset(tracefs: &Tracefs, instance: Instance, job: &Job) -> Result<bool> {
    let mut removed = Vec::new();
    let outcome = tracefs.reset(&instance, &mut removed);
    let said = say(&format!("removed from {instance}"), &removed);
    outcome?;
    let name = instance.to_string();
    if job.delete {
        instance.remove()?;
        note!("deleted {name}");
    } else if let Some(size) = job.size_kb {
        instance.write("buffer_size_kb", &size.to_string())?;
        note!("{name} now holds {} KiB for each CPU", instance.buffer_size_kb()?);
    }
    Ok(said || job.delete || job.size_kb.is_some())
}

fn say(heading: &str, removed: &[Removed]) -> bool {
    if !removed.is_empty() {
        note!("{heading}:");
        removed.iter().for_each(|item| note!("  {item}"));
    }
    !removed.is_empty()
}
