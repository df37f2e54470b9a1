//! Starts the script, and turns its end into tcmd's.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use libc::SIGINT;
use trace_format::format::SymbolTable;
use trace_input::Input;
use trace_perf::{Profile, Warning};
use trace_print::words::counted;
use trace_script::{Choice, Script, Starter};

use super::Job;
use crate::exit::Outcome;
use crate::output_file::OutputFile;
use crate::{console, input, workload};

/// perf's name for it.
const STARTER: &str = "perf-script.py";
/// What other commands pass over, and a script gets.
const GIVEN_TO_SCRIPTS: [&str; 7] = [
    "branch records",
    "registers",
    "weights",
    "data sources",
    "transaction flags",
    "physical addresses",
    "the counts of `perf stat record`",
];

pub fn on_profile(job: Job, mut profile: Profile, choice: &Choice<'_>) -> Result<Outcome> {
    let Job::Run { path, arguments } = job else {
        return write_starter(&trace_script::starter_for_profile(profile.metadata()));
    };
    let script = script(path, arguments)?;
    let status = trace_script::run_on_profile(&script, &mut profile, choice)?;
    conclude(&script, status, || {
        let mut summary = profile.summary();
        summary.warnings.retain_mut(|warning| {
            let Warning::Undecoded(names) = warning else { return true };
            names.retain(|name| !GIVEN_TO_SCRIPTS.contains(&name.as_str()));
            !names.is_empty()
        });
        console::warn_of(trace_input::perf::warnings(&summary));
        input::partial_if(summary.damage)
    })
}

/// `warn` tells what the input lacked.
pub fn on_trace(
    job: Job,
    input: &Input,
    kallsyms: Option<&SymbolTable>,
    warn: impl FnOnce() -> Outcome,
) -> Result<Outcome> {
    for file in input.files().iter().filter(|file| file.trace.has_latency_text()) {
        let (shown, remedy) = (file.path.display(), "`tcmd report` alone shows it");
        if !file.has_events() {
            bail!("{shown} holds a latency tracer's section, and no events\n  {remedy}");
        }
        warn!("the latency section of {shown} is text, which scripts do not get\n  {remedy}");
    }
    let Job::Run { path, arguments } = job else {
        write_starter(&trace_script::starter_for_trace(input))?;
        return Ok(warn());
    };
    let script = script(path, arguments)?;
    conclude(&script, trace_script::run_on_trace(&script, input, kallsyms)?, warn)
}

/// The first Ctrl-C lets the script finish, and the second does not.
fn script(path: PathBuf, arguments: Vec<OsString>) -> Result<Script> {
    let stop = Arc::<AtomicBool>::default();
    if !workload::ignored_signals()(SIGINT) {
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&stop))?;
        signal_hook::flag::register(SIGINT, Arc::clone(&stop))?;
    }
    Ok(Script { path, arguments, stop })
}

fn conclude(
    script: &Script,
    status: ExitStatus,
    warn: impl FnOnce() -> Outcome,
) -> Result<Outcome> {
    if let Some(signal) = status.signal() {
        bail!("{} was killed by signal {signal}", script.path.display());
    }
    Ok(match status.code() {
        Some(status @ 1..) => Outcome::Command(status as u8),
        _ if script.stop.load(Ordering::Relaxed) => {
            warn();
            Outcome::Partial
        }
        _ if console::stdout_is_closed() => Outcome::Done,
        _ => warn(),
    })
}

fn write_starter(starter: &Starter) -> Result<Outcome> {
    // Twice renamed to .old, a user's work would be gone.
    if Path::new(STARTER).exists() {
        bail!("{STARTER} exists already, and may hold your changes\n  rename or remove it");
    }
    let mut output = OutputFile::create(Path::new(STARTER))?;
    let written = output.file().write_all(starter.text.as_bytes());
    written.with_context(|| format!("cannot write {STARTER}"))?;
    output.commit()?;
    note!("wrote {STARTER}, with handlers for {}", counted(starter.handlers as u64, "tracepoint"));
    Ok(Outcome::Done)
}
