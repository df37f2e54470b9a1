//! `tcmd profile`: what `record --profile` and `report --profile` give, without a file between them.

pub mod shape;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use trace_analysis::profile::Profile;
use trace_analysis::{Decoder, Observation, UNKNOWN_NAME, What};
use trace_format::{Event, Metadata, Record};
use trace_print::answers::profile::TaskName;
use trace_print::words;
use trace_record::live::Watcher;
use trace_record::stream::{Streamed, stream};

use self::shape::ShapeArgs;
use super::record::{SessionArgs, require_subject, summary};
use super::stream::refuse_latency_tracers;
use crate::console::{self, Format};
use crate::exit::Outcome;
use crate::output_file::OutputFile;

/// Trace, and then print where each task spent its time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tcmd profile -F sleep 1
  tcmd profile --by-comm -G --duration 10 -o profile.txt
  tcmd profile -H block_rq_issue,sector/block_rq_complete,sector,g sync")]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    shape: ShapeArgs,

    /// Trace only the events and the tracer that are given
    #[arg(short = 'S')]
    only_given: bool,

    /// Write the profile to this file; one that is there becomes FILE.old
    #[arg(short = 'o', long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print text, or one JSON object
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Profile, as always
    #[arg(long, hide = true)]
    profile: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut request = args.session.request()?;
    args.shape.add_to(&mut request, !args.only_given);
    require_subject(&request)?;
    refuse_latency_tracers(&request)?;
    let file = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    let first_metadata = OnceCell::new();
    let mut live = LiveProfile::new(&args.shape, &first_metadata);
    let Streamed { ending, lost, missed_hits, interference } =
        stream(&request, &crate::workload::control()?, &mut live)?;
    let metadata = live.latest.as_ref().or(first_metadata.get());
    let Some(((_, profile), metadata)) = live.profile.as_ref().zip(metadata) else {
        bail!("no event occurred, so there is no profile\n  trace for longer, or leave out -S");
    };
    let write = |out: &mut dyn Write| {
        let (mut out, name) = (BufWriter::new(out), |pid| live.name(profile, pid));
        args.shape.write(profile, &profile.pids(), metadata, &name, args.format, &mut out)?;
        out.flush()
    };
    match file {
        Some(mut file) => {
            write(file.file())?;
            file.commit()?;
        }
        None if args.session.verbosity.stderr => write(&mut io::stderr())?,
        None => write(&mut console::stdout())?,
    }
    if lost > 0 {
        warn!(
            "{lost} events were lost, so counts are too low and a time may span a loss\n  \
             raise -b, or use `tcmd record --profile`"
        );
    }
    summary::warn_of_unplaced_losses(&missed_hits, &interference);
    if args.session.fail_on_loss && (lost > 0 || !interference.is_empty()) {
        bail!("events were lost, and --fail-on-loss was given");
    }
    Ok(ending.into())
}

struct LiveProfile<'a> {
    shape: &'a ShapeArgs,
    /// The first record brings the formats, and so the profile begins with it.
    first: &'a OnceCell<Arc<Metadata>>,
    profile: Option<(Decoder<'a>, Profile)>,
    /// It has the symbols of the modules that were loaded meanwhile.
    latest: Option<Arc<Metadata>>,
    names: HashMap<i32, Vec<u8>>,
}

impl<'a> LiveProfile<'a> {
    fn new(shape: &'a ShapeArgs, first: &'a OnceCell<Arc<Metadata>>) -> Self {
        Self { shape, first, profile: None, latest: None, names: HashMap::new() }
    }

    /// The scheduler's events also name a task that had gone when its events were read.
    fn name(&self, profile: &Profile, pid: i32) -> TaskName {
        let scheduled = profile.scheduler().task(pid).and_then(|task| task.comm());
        let known = scheduled.or(self.names.get(&pid).map(|name| String::from_utf8_lossy(name)));
        let comm = if pid == 0 { "<idle>" } else { known.as_deref().unwrap_or(UNKNOWN_NAME) };
        TaskName { comm: comm.to_owned(), title: words::task(comm, pid) }
    }
}

impl Watcher for LiveProfile<'_> {
    fn take(
        &mut self,
        record: Record<'_>,
        _: Option<Event<'_>>,
        task: Option<&[u8]>,
    ) -> io::Result<bool> {
        let metadata = &record.stream().metadata;
        self.latest.get_or_insert_with(|| Arc::clone(metadata));
        let (decoder, profile) = match &mut self.profile {
            Some(begun) => begun,
            unbegun => {
                let first = self.first.get_or_init(|| Arc::clone(metadata));
                unbegun.insert((
                    Decoder::new(first),
                    self.shape.start(first).map_err(io::Error::other)?,
                ))
            }
        };
        let seen = decoder.decode(&record);
        if record.event().is_none() {
            // Live, a loss is known only at its end. All that is open by then is left out.
            profile.observe_event(
                &Observation::new(seen.ts, seen.cpu, seen.pid, What::LossBegins),
                None,
            );
        }
        profile.observe_event(&seen, record.event());
        if let Some(task) =
            task.filter(|task| self.names.get(&seen.pid).is_none_or(|known| known != task))
        {
            self.names.insert(seen.pid, task.to_vec());
        }
        Ok(false)
    }

    fn forget_symbols(&mut self) {
        self.latest = None;
    }
}
