//! Samples and counts with `perf_event_open`, for as long as a command runs or a time lasts.

mod counting;
mod events;
mod session;

use std::ffi::OsString;
use std::time::Duration;

use trace_perf::Scope;

use crate::workload::Workload;
use crate::{Error, Result, StopHandle};
pub use counting::count;
pub use events::{Events, system_call_format};
pub use session::{Recorded, Session};

/// What is watched, and for how long.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// Without one, the command is watched, or else the whole system.
    pub scope: Option<Scope>,
    pub command: Vec<OsString>,
    pub duration: Option<Duration>,
}

impl Target {
    /// Starts the command, held before its `exec`.
    fn hold(&self, stop: &StopHandle) -> Result<(Workload, Scope)> {
        let workload = Workload::hold(&self.command, None, stop)?;
        let scope = self.scope.clone().or(workload.pid().map(Scope::Command));
        Ok((workload, scope.unwrap_or(Scope::System)))
    }
}

impl From<trace_perf::Error> for Error {
    fn from(error: trace_perf::Error) -> Self {
        match error {
            trace_perf::Error::Io(error) => Self::Io(error),
            trace_perf::Error::BadEvent { .. } => Self::Invalid(error.to_string()),
            trace_perf::Error::DiskFull => Self::DiskFull(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}
