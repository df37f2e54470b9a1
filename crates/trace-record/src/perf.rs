//! Samples and counts with `perf_event_open`, for as long as a command runs or a time lasts.

mod counting;
mod events;
mod loading;
mod session;
mod strings;
mod waits;
mod watched;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::unistd::{getgid, getuid};
use trace_perf::{EventSpec, Scope};

use crate::probing::TemporaryProbes;
use crate::workload::{Workload, find_executable};
use crate::{Control, Error, Probes, Result};
pub use counting::{Counting, Progress, count};
pub use events::{Events, system_call_format};
pub use session::{Recorded, Session};
pub use strings::define_string_probes;

/// What is watched, and for how long.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// Without one, the command is watched, or else the whole system.
    pub scope: Option<Scope>,
    pub command: Vec<OsString>,
    pub duration: Option<Duration>,
}

impl Target {
    /// A warning, if the kernel will drop the command's events as soon as it starts.
    pub fn set_user_id_warning(&self) -> Option<String> {
        let path = find_executable(self.command.first().filter(|_| self.scope.is_none())?).ok()?;
        let file = path.metadata().ok()?;
        let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw();
        let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw();
        (changes_user || changes_group).then(|| {
            format!(
                "{} is set-user-ID or set-group-ID, so the kernel stops measuring when it starts\n  run tcmd as its owner, or use -a",
                path.display()
            )
        })
    }

    /// Starts the command, held before its first instruction, and finds the watched variables.
    fn hold(&self, events: &Events, control: &Control) -> Result<Held> {
        let mut workload = Workload::hold(&self.command, None, control)?;
        let scope = self.scope.clone().or(workload.pid().map(Scope::Command));
        let mut scope = scope.unwrap_or(Scope::System);
        let mut finder = watched::Finder::new(self, &scope, events, control);
        let specs = finder.place(&events.specs, &mut workload)?;
        let loading = finder.into_loading();
        if let (Some(_), Scope::Command(pid)) = (&loading, &scope) {
            scope = Scope::Processes(vec![*pid]);
        }
        Ok(Held { command: HeldCommand { loading, workload }, scope, specs })
    }
}

/// What is to be opened, and where.
struct Held {
    command: HeldCommand,
    scope: Scope,
    specs: Vec<EventSpec>,
}

struct HeldCommand {
    /// Set if it had to be loaded to find a variable. It is dropped first.
    loading: Option<loading::Loading>,
    workload: Workload,
}

impl HeldCommand {
    fn release(&mut self, limit: Option<Duration>) -> Result<()> {
        self.loading.take().map_or(Ok(()), loading::Loading::resume)?;
        self.workload.release(limit)
    }
}

/// Defines probes until the result is dropped, which must be after their session.
pub fn define_probes(probes: &Probes, control: &Control) -> Result<TemporaryProbes> {
    TemporaryProbes::of(probes, &control.notifier)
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
