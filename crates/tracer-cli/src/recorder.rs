//! The recording pipeline: one thread a CPU moves sub-buffers from the kernel to a destination.

mod capture;
mod catalog;
mod destination;
mod drain;
mod extraction;
mod keeper;
mod last_boot;
mod latency;
mod limits;
mod live_line;
mod local;
mod losses;
mod opening;
mod pump;
mod recovery;
mod room;
mod setup;
mod sources;
mod spool_folder;
mod summary;
mod symbols;
mod tally;
mod task_names;

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, bail};
use tracefs::Tracefs;

pub use catalog::describe;
pub use destination::{CpuSink, Delivered, Destination, Store};
pub use extraction::{Extraction, extract};
pub use limits::{allow_descriptors, run_in_real_time};
pub use local::{LocalFile, Storage, assemble_file};
pub use losses::Losses;
pub use pump::Pacing;
pub use recovery::recover;
pub use room::free_bytes;
pub use setup::{Setup, Tracing};
pub use sources::Sources;
pub use spool_folder::SpoolFolder;
pub use symbols::Symbols;
pub use task_names::TaskNames;

use crate::exit::{Outcome, first_failure};
use crate::workload::{Ending, Workload};
use capture::Capture;
use opening::Opening;
use summary::Summary;

/// All that a recording needs to know, except where it goes.
#[derive(Default)]
pub struct Request {
    pub setup: Setup,
    pub pacing: Pacing,
    /// Saves the format of every event, not only of those enabled.
    pub all_formats: bool,
    /// Stores the offset from the trace clock to the time of day.
    pub date: bool,
    pub timestamp_offset: Option<i64>,
    pub fail_on_loss: bool,
    pub quiet: bool,
}

/// A recording that is whole at its destination.
pub struct Recorded {
    pub ending: Ending,
    pub lost: u64,
    pub command_pid: Option<u32>,
    /// `system:name` of each event that `--probe` and `--kprobe` made.
    pub probe_events: Vec<String>,
    /// `system:name` of each event that was asked for by name or pattern, or as a probe.
    pub asked_events: Vec<String>,
}

impl Recorded {
    pub fn outcome(&self) -> Outcome {
        self.ending.outcome()
    }
}

/// Records until the workload ends, and puts the kernel back as it was.
pub fn record(request: &Request, destination: Box<dyn Destination>) -> Result<Recorded> {
    let tracefs = Tracefs::locate()?;
    let setup = &request.setup;
    let mut workload = Workload::hold(&setup.command, setup.user.as_deref())?;
    let command_pid = workload.pid();
    let mut symbols = Symbols::new();
    // Under a tracer, or while the kernel patches one in, this takes several times as long.
    // Without events, the subject may be the `trace_printk` of a module that soon goes.
    if setup.tracers().next().is_some()
        || setup.plan.top.tracer.is_some() && setup.plan.top.events.is_empty()
    {
        symbols.load();
    }
    let mut tracing = Tracing::set_up(&tracefs, setup, destination.file())?;
    let sources = tracing.sources()?;
    allow_descriptors(&sources)?;
    let Opening { store, mut catalog, lens } =
        Opening::new(&tracefs, request, &tracing, &sources, &mut symbols, destination)?;

    let capture = Capture {
        tracefs: &tracefs,
        sources: &sources,
        store: &*store,
        catalog: &catalog,
        lens,
        request,
    };
    let mut captured = match capture.run(&mut tracing, &mut workload, symbols) {
        Ok(captured) => captured,
        Err(error) => {
            store.discard();
            return Err(error);
        }
    };
    let recorded = Recorded {
        ending: captured.ending,
        lost: captured.losses.total(),
        command_pid,
        probe_events: tracing.probe_events(),
        asked_events: tracing.asked_events(),
    };
    let asked = tracing.asked();
    let mut failures = Vec::from_iter(store.trouble());
    failures.append(&mut captured.failures);
    failures.extend(catalog.complete(&tracefs, &captured.tallies, &*store).err());
    failures.extend(tracing.finish().err());
    workload.end();

    let summary = Summary {
        delivered: &store.finish()?,
        sources: &sources,
        catalog: &catalog,
        tallies: &captured.tallies,
        losses: &captured.losses,
        latency: captured.latency.as_ref(),
        elapsed: Some(captured.elapsed),
    };
    if !request.quiet {
        summary.print(&asked);
    }
    summary.warn_of_losses();
    conclude(failures, request.fail_on_loss, recorded.lost)?;
    Ok(recorded)
}

fn conclude(failures: Vec<anyhow::Error>, fail_on_loss: bool, lost: u64) -> Result<()> {
    first_failure(failures)?;
    if fail_on_loss && lost > 0 {
        bail!("{lost} events were lost, and --fail-on-loss was given");
    }
    Ok(())
}

/// How often all that has been recorded is made to survive a power cut.
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(2);

/// A command line as one would type it.
fn quoted(words: &[OsString]) -> String {
    let quote = |word: &OsString| {
        let word = word.to_string_lossy();
        let plain = |c: char| c.is_alphanumeric() || "_-+=.,/:@%".contains(c);
        if !word.is_empty() && word.chars().all(plain) {
            word.into_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
