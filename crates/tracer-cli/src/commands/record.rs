//! `tcmd record`.

mod absent;
mod file_args;
mod session_args;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args as _, FromArgMatches, value_parser};
use tracefs::{EventRequest, Tracefs};

pub use file_args::FileArgs;
pub use session_args::{SessionArgs, Verbosity, require_subject};

use crate::answers;
use crate::exit::{Outcome, UsageError};
use crate::recorder::{self, Destination, LocalFile, Pacing, Recorded, Request, Setup, Storage};
use crate::remote::RemoteArgs;

/// The events whose stacks `report --profile` shows.
const PROFILE_STACK_EVENTS: &[&str] = &["sched:sched_switch", "sched:sched_wakeup"];

/// The other events that `report --profile` pairs.
const PROFILE_EVENTS: &[&str] = &[
    "sched:sched_process_exec",
    "irq:irq_handler_*",
    "irq:softirq_*",
    "raw_syscalls",
    "exceptions:page_fault_user",
];

/// Record a trace into a file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tcmd record -p irqsoff --duration 10
  tcmd record -e sched_switch -e irq -o boot.dat ./my_program
  tcmd record -p function_graph -F dd if=/dev/zero of=out count=10
  tcmd record --probe 'main:35 crc' --why ./crc_random")]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    file: FileArgs,

    #[command(flatten)]
    remote: RemoteArgs,

    /// Keep only about the newest KIB of each CPU's data: a flight recorder
    #[arg(short = 'm', value_name = "KIB", value_parser = value_parser!(u32).range(1..))]
    keep_newest: Option<u32>,

    /// Spool the data as it is and compress it at the end, for a weak processor
    #[arg(long, conflicts_with = "keep_newest")]
    compress_later: bool,

    /// Store the formats of all events, not only of those that occur
    #[arg(short = 'a')]
    all_formats: bool,

    /// Store the time of day, so that reports show it
    #[arg(long)]
    date: bool,

    /// Have reports add this many clock ticks to each timestamp
    #[arg(long, value_name = "TICKS", allow_negative_numbers = true, conflicts_with = "date")]
    ts_offset: Option<i64>,

    /// Add the events that `tcmd report --profile` needs
    #[arg(long)]
    profile: bool,

    /// With --profile, add no events and no tracer
    #[arg(short = 'S', requires = "profile")]
    only_given: bool,

    /// Afterwards, explain the long gaps between the hits of the probes or events
    #[arg(long, conflicts_with = "listener")]
    why: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let recorded = args.record()?;
    if !args.why {
        return Ok(recorded.outcome());
    }
    let Recorded { probe_events, asked_events, .. } = &recorded;
    let events = if probe_events.is_empty() { asked_events } else { probe_events };
    Ok(match answers::explain_recording(&args.file.output, events)? {
        Outcome::Done => recorded.outcome(),
        other => other,
    })
}

/// Does what `tcmd record FLAGS -o OUTPUT -- COMMAND` does.
pub fn record_to_file(flags: &[OsString], command: &[OsString], output: &Path) -> Result<Recorded> {
    let parser = Args::augment_args(clap::Command::new("record").no_binary_name(true));
    let words = flags.iter().cloned().chain(["--".into()]).chain(command.iter().cloned());
    let mut args = Args::from_arg_matches(&parser.try_get_matches_from(words)?)?;
    output.clone_into(&mut args.file.output);
    args.record()
}

impl Args {
    fn record(&self) -> Result<Recorded> {
        let request = self.request()?;
        let storage = Storage {
            keep_newest: self.keep_newest.map(|kib| u64::from(kib) * 1024),
            compress_later: self.compress_later,
            ..self.file.storage()?
        };
        // Not being root is the likelier reason why the file cannot be written.
        Tracefs::locate()?.check_writable()?;
        recorder::record(&request, self.destination(&request, storage)?)
    }

    fn destination(&self, request: &Request, storage: Storage) -> Result<Box<dyn Destination>> {
        if let Some(other_machine) = self.remote.destination(request, &storage)? {
            return Ok(other_machine);
        }
        Ok(Box::new(LocalFile::create(&self.file.output, storage)?))
    }

    fn request(&self) -> Result<Request> {
        let mut setup = self.session.setup()?;
        if self.profile && !self.only_given {
            add_profile_events(&mut setup);
        }
        require_subject(&setup)?;
        if self.why {
            add_why_events(&mut setup)?;
        }
        let interval = self.session.interval.map(Duration::from_micros);
        Ok(Request {
            setup,
            pacing: Pacing {
                interval: interval.or(self.session.poll.then_some(Duration::ZERO)),
                priority: self.session.priority.filter(|priority| *priority > 0),
            },
            all_formats: self.all_formats,
            date: self.date,
            timestamp_offset: self.ts_offset,
            fail_on_loss: self.session.fail_on_loss,
            quiet: self.session.verbosity.is_quiet(),
        })
    }
}

fn add_profile_events(setup: &mut Setup) {
    for pattern in PROFILE_STACK_EVENTS {
        let mut event = EventRequest::new(*pattern);
        event.triggers.push("stacktrace".to_owned());
        setup.optional_events.push(event);
    }
    setup.optional_events.extend(PROFILE_EVENTS.iter().map(|pattern| EventRequest::new(*pattern)));
}

fn add_why_events(setup: &mut Setup) -> Result<(), UsageError> {
    if setup.plan.follow_command || !setup.plan.top.pids.is_empty() {
        return Err(UsageError::new("--why must see every task\n  leave out -F and -P"));
    }
    if setup.probes.is_empty() && setup.plan.top.events.is_empty() {
        return Err(UsageError::new("--why explains an event's rate\n  add --probe or -e"));
    }
    setup.optional_events.extend(answers::why_events());
    Ok(())
}
