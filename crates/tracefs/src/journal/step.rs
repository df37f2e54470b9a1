//! The steps that put the kernel back.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::control_file::ControlFile;
use crate::{Error, Result, Tracefs};

/// One step of undoing. Each is harmless if its change was never made or is already undone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// Replace a file's value.
    Write {
        path: PathBuf,
        value: String,
    },
    /// Send commands, such as `!sched:sched_switch`, to a list.
    Append {
        path: PathBuf,
        lines: Vec<String>,
    },
    /// Replace a function filter's list.
    Functions {
        path: PathBuf,
        entries: Vec<String>,
    },
    RemoveInstance {
        path: PathBuf,
    },
}

impl Step {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Write { path, .. }
            | Self::Append { path, .. }
            | Self::Functions { path, .. }
            | Self::RemoveInstance { path } => path,
        }
    }

    fn run(&self, tracefs: &Tracefs) -> Result<()> {
        match self {
            Self::Write { path, value } => patiently(|| ControlFile::replacing(path)?.send(value)),
            Self::Append { path, lines } => {
                let mut file = ControlFile::appending(path)?;
                let mut send = |line: &String| match patiently(|| file.send(line)) {
                    // This is how most lists say that the entry is not there.
                    Err(error) if error.errno() == Some(libc::EINVAL) => Ok(()),
                    outcome => unless_gone(outcome),
                };
                first_failure(lines.iter().map(&mut send))
            }
            Self::Functions { path, entries } => match tracefs.write_functions(path, entries) {
                // A function has gone with its module.
                Err(Error::Unknown { .. }) => {
                    let known = tracefs.functions()?;
                    let left = entries.iter().filter(|e| e.contains(':') || known.contains(e));
                    tracefs.write_functions(path, &left.cloned().collect::<Vec<_>>())
                }
                outcome => outcome,
            },
            Self::RemoveInstance { path } => {
                patiently(|| fs::remove_dir(path).map_err(|error| Error::io("remove", path, error)))
            }
        }
    }
}

/// Runs `steps` in reverse, all of them whatever fails, and returns the first failure.
pub(super) fn undo_all(tracefs: &Tracefs, steps: &[Step]) -> Result<()> {
    first_failure(steps.iter().rev().map(|step| unless_gone(step.run(tracefs))))
}

/// Exhausts `outcomes`, which `collect` would abandon at the first failure.
pub(super) fn first_failure(outcomes: impl Iterator<Item = Result<()>>) -> Result<()> {
    let failures: Vec<_> = outcomes.filter_map(Result::err).collect();
    failures.into_iter().next().map_or(Ok(()), Err)
}

/// What no longer exists needs no restoring.
fn unless_gone(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if matches!(error.errno(), Some(libc::ENOENT | libc::ENODEV)) => Ok(()),
        outcome => outcome,
    }
}

/// Retries for a second while the kernel says busy: another program may have a file open briefly.
fn patiently(mut action: impl FnMut() -> Result<()>) -> Result<()> {
    for _ in 0..20 {
        match action() {
            Err(error) if error.errno() == Some(libc::EBUSY) => sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
    action()
}
