//! `tcmd stream`.

mod output;

use anyhow::{Result, bail};
use trace_record::Request;
use trace_record::stream::{Streamed, stream};

use super::record::{SessionArgs, require_subject, summary};
use crate::console::LineFormat;
use crate::exit::{Outcome, UsageError};
use output::Output;
use trace_print::line::Options;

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
    format: LineFormat,

    /// Show the time of day instead of the trace clock
    #[arg(long)]
    date: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut request = args.session.request()?;
    request.date = args.date;
    require_subject(&request)?;
    refuse_latency_tracers(&request)?;
    let mut output = Output::new(Options { format: args.format.into(), ..Options::default() });
    let streamed = stream(&request, &crate::workload::control()?, &mut output);
    // As itself, the error of a closed pipe is told from a failure.
    let Streamed { ending, lost, missed_hits, interference } =
        streamed.map_err(|error| match error {
            trace_record::Error::Io(error) => anyhow::Error::from(error),
            other => other.into(),
        })?;
    if lost > 0 {
        warn!("{lost} events were lost\n  raise -b, trace fewer events, or use `tcmd record`");
    }
    summary::warn_of_unplaced_losses(&missed_hits, &interference);
    let is_whole =
        lost == 0 && missed_hits.values().all(|count| *count == 0) && interference.is_empty();
    if args.session.fail_on_loss && !is_whole {
        bail!("events were lost, and --fail-on-loss was given");
    }
    Ok(ending.into())
}

pub fn refuse_latency_tracers(request: &Request) -> Result<(), UsageError> {
    match request.tracers().find(|tracer| tracefs::is_latency_tracer(tracer)) {
        None => Ok(()),
        Some(tracer) => Err(UsageError::new(format!(
            "{tracer} keeps only its worst section, so it has nothing to stream\n  \
             use `tcmd record -p {tracer}`"
        ))),
    }
}
