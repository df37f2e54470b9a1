//! `tcmd stream`.

mod merge;
mod output;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tracefs::Tracefs;

use super::record::{SessionArgs, require_subject};
use crate::exit::{Outcome, UsageError};
use crate::printer::{Format, Options};
use crate::recorder::{self, Losses, Setup, Symbols, Tracing};
use crate::workload::{Ending, Workload};
use merge::Merge;
use output::Output;

/// An event waits for at most two of these: one to be read, one to be known to be in order.
const ROUND: Duration = Duration::from_millis(40);

/// Trace, and print the events as they happen
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tcmd stream -e sched_process_exec
  tcmd stream --format json --probe 'main:35 crc' ./crc_random")]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,

    /// How to print each event
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// Show the time of day instead of the trace clock
    #[arg(long)]
    date: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let setup = args.session.setup()?;
    require_subject(&setup)?;
    refuse_latency_tracers(&setup)?;
    let tracefs = Tracefs::locate()?;
    let mut workload = Workload::hold(&setup.command, setup.user.as_deref())?;
    let kallsyms = Symbols::new().into_text();
    let mut tracing = Tracing::set_up(&tracefs, &setup, None)?;
    let sources = tracing.sources()?;
    recorder::allow_descriptors(&sources)?;
    let mut description = recorder::describe(&tracefs, &sources, tracing.session().formats()?)?;
    description.extras = tracing.extras(&setup);
    description.kallsyms = kallsyms;
    let shift = if args.date { sources.date_offset_us()?.wrapping_mul(1000) } else { 0 };
    let options = Options { format: args.format, ..Options::default() };
    let mut merge = Merge::open(&sources, &description, shift)?;
    let mut output = Output::new(&tracefs, &sources, description, options);
    if let Some(priority) = args.session.priority.filter(|priority| *priority > 0) {
        recorder::run_in_real_time(priority)?;
    }

    tracing.start(&[std::process::id()], &mut workload, setup.duration)?;
    let followed = follow(&mut workload, &mut merge, &mut output, args.pause());
    tracing.session().stop()?;
    let ending = followed?;
    merge.finish(&mut output)?;
    let lost = Losses::so_far(&sources)?.total();
    drop(merge);
    tracing.finish()?;
    if lost > 0 {
        warn!("{lost} events were lost\n  raise -b, trace fewer events, or use `tcmd record`");
        if args.session.fail_on_loss {
            bail!("events were lost, and --fail-on-loss was given");
        }
    }
    Ok(ending.outcome())
}

fn follow(
    workload: &mut Workload,
    merge: &mut Merge,
    output: &mut Output,
    pause: Duration,
) -> Result<Ending> {
    loop {
        let start = Instant::now();
        let behind = merge.round(output)?;
        let rest = if behind { Duration::ZERO } else { pause.saturating_sub(start.elapsed()) };
        if let Some(ending) = workload.wait(rest)? {
            return Ok(ending);
        }
        // `| head` must end the stream even if no further event comes.
        if crate::console::stdout_is_closed() {
            return Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
        }
    }
}

impl Args {
    fn pause(&self) -> Duration {
        let unasked = if self.session.poll { Duration::ZERO } else { ROUND };
        self.session.interval.map_or(unasked, Duration::from_micros)
    }
}

fn refuse_latency_tracers(setup: &Setup) -> Result<(), UsageError> {
    match setup.tracers().find(|tracer| tracefs::is_latency_tracer(tracer)) {
        None => Ok(()),
        Some(tracer) => Err(UsageError::new(format!(
            "{tracer} keeps only its worst section, so it has nothing to stream\n  \
             use `tcmd record -p {tracer}`"
        ))),
    }
}
