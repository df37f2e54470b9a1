//! Explains each saved incident and prints its line, on a thread that holds no saving up.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use trace_print::answers::watch::IncidentView;
use trace_record::watch::{return_memory, run_when_idle};

use super::explain::explain;
use super::hook::Hook;
use crate::console::Format;
use crate::exit::describe;
use crate::workload;

pub struct Herald {
    saved: Sender<PathBuf>,
    thread: JoinHandle<Vec<IncidentView>>,
    thread_id: i32,
}

impl Herald {
    pub fn start(hook: Option<Hook>, format: Format) -> Result<Self> {
        let (saved, files) = mpsc::channel();
        let builder = thread::Builder::new().name("tcmd-explain".into());
        let (tell_id, told_id) = mpsc::channel();
        let thread = builder.spawn(move || {
            let _ = tell_id.send(nix::unistd::gettid().as_raw());
            work(&files, hook, format)
        });
        let thread = thread.context("cannot start a thread\n  raise `ulimit -u`")?;
        let thread_id = told_id.recv()?;
        // Explaining one incident must not cause the next.
        run_when_idle(thread_id, true);
        Ok(Self { saved, thread, thread_id })
    }

    pub fn tell(&self, file: PathBuf) {
        let _ = self.saved.send(file);
    }

    /// Waits for the last line and `--exec`, and gives the incidents that are still kept.
    pub fn finish(self) -> Vec<IncidentView> {
        if !self.thread.is_finished() {
            run_when_idle(self.thread_id, false);
        }
        drop(self.saved);
        self.thread.join().unwrap_or_default()
    }
}

fn work(files: &Receiver<PathBuf>, hook: Option<Hook>, format: Format) -> Vec<IncidentView> {
    let mut kept: Vec<(PathBuf, IncidentView)> = Vec::new();
    for file in files {
        if workload::stop_handle().is_ok_and(|stop| stop.is_urgent()) {
            break;
        }
        kept.retain(|(file, _)| file.exists());
        if let Some(incident) = explained(&file) {
            announce(&incident, format);
            hook.iter().for_each(|hook| hook.tell(&file, &incident));
            kept.push((file, incident));
        }
        return_memory();
    }
    hook.into_iter().for_each(Hook::finish);
    kept.into_iter().map(|(_, incident)| incident).collect()
}

fn explained(file: &Path) -> Option<IncidentView> {
    match explain(file) {
        Ok((incident, _)) => Some(incident),
        // A worse one has taken its place.
        Err(_) if !file.exists() => None,
        Err(error) => {
            warn!("{} is saved, but not explained: {}", file.display(), describe(&error));
            None
        }
    }
}

fn announce(incident: &IncidentView, format: Format) {
    if format == Format::Json {
        return note!("{}", incident.line());
    }
    let written = writeln!(io::stdout(), "{}", incident.line());
    if written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        workload::stop_handle().iter().for_each(|stop| stop.stop());
    }
}
