//! Opens the traces that a command's flags name, and warns of what they lack.

mod args;
mod window;

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use trace_format::Trace;
use trace_input::request::Request;
use trace_input::{Input, Problem};

pub use args::{InputArgs, SelectArgs};
pub use trace_input::open_trace;
#[allow(unused_imports, reason = "only some builds have a command that takes it alone")]
pub use window::WindowArgs;

use crate::console;
use crate::exit::{Outcome, UsageError};

pub const DEFAULT_TRACE: &str = "trace.dat";

pub fn open(files: &InputArgs, select: &SelectArgs) -> Result<Input> {
    open_request(Request { select: select.select()?, ..files.request()? })
}

pub fn open_request(request: Request) -> Result<Input> {
    let input = Input::select(request).map_err(|error| match error {
        trace_input::Error::Selection(message) => anyhow::Error::new(UsageError(message)),
        error => error.into(),
    })?;
    for (text, field) in input.unknown_filter_fields() {
        warn!("no event in '{text}' has a field {field}, so that test is always false");
    }
    Ok(input)
}

/// Warns of lost events, which leave the outcome as it is, and of damage, which makes it partial.
pub fn finish(input: &Input) -> Outcome {
    console::warn_of(input.problems().iter().filter(|problem| !problem.is_damage()));
    warn_of_damage(input)
}

/// [`finish`] without the warning of lost events.
pub fn warn_of_damage(input: &Input) -> Outcome {
    partial_if(input.problems().into_iter().filter(Problem::is_damage))
}

/// Warns of the damage that reading `trace` has met.
pub fn report_damage(path: &Path, trace: &Trace) -> Outcome {
    partial_if(Problem::damage_of(path, trace))
}

/// Warns of each piece of damage.
pub fn partial_if(damage: impl IntoIterator<Item = impl Display>) -> Outcome {
    let mut outcome = Outcome::Done;
    console::warn_of(damage.into_iter().inspect(|_| outcome = Outcome::Partial));
    outcome
}
