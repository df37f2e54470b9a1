//! Runs `--exec`'s command for each incident, one at a time, while the watch goes on.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use trace_print::answers::watch::IncidentView;

use crate::workload;

const MOST_WAITING: usize = 256;
const POLL: Duration = Duration::from_millis(20);

pub struct Hook {
    waiting: SyncSender<(PathBuf, IncidentView)>,
    thread: JoinHandle<()>,
}

impl Hook {
    pub fn start(command: OsString) -> Result<Self> {
        let (waiting, incidents) = mpsc::sync_channel::<(PathBuf, _)>(MOST_WAITING);
        let stop = workload::stop_handle()?;
        let work = move || {
            // A worse incident may have taken a file's place meanwhile.
            for (file, incident) in incidents.iter().filter(|(file, _)| file.exists()) {
                if !stop.is_urgent() {
                    run(&command, &file, &incident);
                }
            }
        };
        let thread = thread::Builder::new().name("tcmd-exec".into()).spawn(work);
        Ok(Self { waiting, thread: thread.context("cannot start a thread\n  raise `ulimit -u`")? })
    }

    pub fn tell(&self, file: &Path, incident: &IncidentView) {
        let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        if self.waiting.try_send((file, incident.clone())).is_err() {
            warn!("--exec is too far behind to run for {}", incident.file);
        }
    }

    /// Waits for the commands that have yet to run, unless a second signal comes.
    pub fn finish(self) {
        drop(self.waiting);
        let is_urgent = || workload::stop_handle().is_ok_and(|stop| stop.is_urgent());
        while !self.thread.is_finished() && !is_urgent() {
            thread::sleep(POLL);
        }
    }
}

/// The trace's text reaches the shell only as variables.
fn run(command: &OsString, file: &Path, incident: &IncidentView) {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(command).stdin(Stdio::null()).stdout(io::stderr());
    shell.env("TCMD_INCIDENT", file).env("TCMD_TRIGGER", incident.trigger);
    shell.env("TCMD_DURATION_NS", incident.duration_ns.to_string());
    shell.env("TCMD_CAUSE", &*trace_print::safe::printable(&incident.text));
    match shell.status() {
        Ok(status) if status.success() => {}
        Ok(status) => warn!("--exec ended with {status} for {}", incident.file),
        Err(error) => warn!("--exec cannot start sh: {error}"),
    }
}
