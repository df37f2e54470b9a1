//! A recording that is made only to be read at once.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use trace_input::name_of;
use trace_perf::SamplerOptions;
use trace_record::perf::Events;

use super::session;
use super::target::TargetArgs;
use crate::exit::{Outcome, UsageError};
use crate::output_file::folder_of;

impl TargetArgs {
    /// Whether any flag says what to watch, or for how long.
    pub fn is_given(&self) -> bool {
        let has_tasks = !(self.command.is_empty() && self.pid.is_empty() && self.tid.is_empty());
        has_tasks || self.all_cpus || self.cpu.is_some() || self.duration.is_some()
    }
}

/// A file beside `output` if one can be made there, since the usual place may be a board's memory.
/// From here on a signal only stops the recording, so the file is always removed.
pub fn file_beside(output: &Path) -> Result<NamedTempFile> {
    crate::workload::catch_stop_signals()?;
    let beside = NamedTempFile::with_prefix_in(".tcmd-", folder_of(output))
        .ok()
        .filter(|_| !output.starts_with("/dev"));
    beside
        .map_or_else(NamedTempFile::new, Ok)
        .context("cannot make a temporary file for the samples\n  set TMPDIR")
}

/// Goes through a file, since looking names up meanwhile would show in the profile.
pub fn record(
    target: &TargetArgs,
    events: Events,
    options: &SamplerOptions,
    file: &File,
) -> Result<Outcome> {
    let TargetArgs { all_cpus, cpu, pid, tid, .. } = target;
    let targets = [*all_cpus || cpu.is_some(), !pid.is_empty(), !tid.is_empty()];
    if targets.into_iter().filter(|&is_given| is_given).count() > 1 {
        let refusal = "a recording watches CPUs (-a, -C), processes (-p) or threads (-t)\n  give one of them, or a file with -i";
        return Err(UsageError::new(refusal).into());
    }
    let mut session = session::open(target, events, options)?;
    let recorded =
        session::record(&mut session, file.try_clone()?, true, target.command.is_empty())?;
    Ok(recorded.ending.map(Outcome::from).unwrap_or_else(|error| {
        warn!("the recording stopped early: {}", crate::exit::describe(&error.into()));
        Outcome::Failed
    }))
}

/// A message about a recording, without the name of a file that the user will never see.
pub fn without_name(message: &str, temporary: Option<&Path>) -> String {
    let Some(name) = temporary.map(name_of) else { return message.to_owned() };
    message.trim_start_matches(&format!("{name}: ")).replace(&name, "the recording")
}
