//! Choosing the instance for each buffer of a request.

use super::{BufferPlan, Mode, Target};
use crate::journal::Ledger;
use crate::{Error, Instance, Request, Result, Tracefs};

/// Where one buffer of a plan goes.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) instance: Instance,
    /// The buffer's name in a trace file.
    pub(crate) stored_as: String,
    /// The instance has to be created.
    pub(crate) is_new: bool,
    /// Who has the top buffer, if this stands in for it.
    pub(crate) displaced_by: Option<String>,
}

impl Placement {
    pub(super) fn choose(
        tracefs: &Tracefs,
        ledger: &Ledger,
        target: &Target,
        request: &Request,
        mode: Mode,
        chosen: &[BufferPlan],
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let (instance, stored_as) = match target {
            Target::Top(stored_as) => (tracefs.top(), stored_as.as_str()),
            Target::Named(name) => (tracefs.instance_to_be(name)?, name.as_str()),
            Target::Private(stored_as) => return Self::private(tracefs, chosen, stored_as, None),
        };
        let is_new = !instance.exists();
        let place = Self { instance, stored_as: stored_as.into(), is_new, displaced_by: None };
        let must_be_idle = mode == Mode::Record && !request.keep_contents;
        let (user, refusal) = match ledger.holder(&place.instance) {
            Some(holder) => (holder.to_string(), holder.refusal(&place.instance)),
            None if is_new || !must_be_idle => return Ok(place),
            None => match place.instance.activity()? {
                Some(activity) => (activity.clone(), in_use(&place, activity)),
                None => return Ok(place),
            },
        };
        if !must_be_idle || !matches!(target, Target::Top(_)) {
            return Err(refusal);
        }
        notes.push(format!(
            "the top buffer is in use by {user}: recording in a private instance, \
             without trace_marker and trace_printk"
        ));
        Self::private(tracefs, chosen, stored_as, Some(user))
    }

    fn private(
        tracefs: &Tracefs,
        chosen: &[BufferPlan],
        stored_as: &str,
        displaced_by: Option<String>,
    ) -> Result<Self> {
        let mut attempt = 0;
        loop {
            let name = match attempt {
                0 => format!("tcmd-{}", std::process::id()),
                count => format!("tcmd-{}-{count}", std::process::id()),
            };
            let instance = tracefs.instance_to_be(&name)?;
            attempt += 1;
            let is_chosen =
                chosen.iter().any(|other| other.place.instance.path() == instance.path());
            if !instance.exists() && !is_chosen {
                return Ok(Self {
                    instance,
                    stored_as: stored_as.into(),
                    is_new: true,
                    displaced_by,
                });
            }
        }
    }
}

fn in_use(place: &Placement, by: String) -> Error {
    let name = &place.stored_as;
    let advice = format!("choose another name, add to it with -K, or run `tcmd reset -B {name}`");
    Error::Taken { what: place.instance.to_string(), by, advice }
}
