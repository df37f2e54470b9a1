//! `tcmd watch`: a flight recorder that saves and explains each breach of a limit.

mod args;
mod explain;
mod herald;
mod hook;
mod shelf;
mod subject;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use trace_print::answers::watch::View;
use trace_record::watch::{self, Keeper, Tally, Watch};
use trace_record::{Control, Notice};
use trace_remote::incidents::Sending;
use trace_remote::link::Link;

pub use self::args::Args;
use self::args::{Detection, Options, Subject};
use self::shelf::Shelf;
use crate::answers::flags::print_as;
use crate::answers::recording::{Diversion, Scope};
use crate::console::{self, Format};
use crate::exit::{Outcome, UsageError, describe};
use crate::units::format_nanos;
use crate::workload;

/// By default an incident begins this long before its breach, or so many limits if that is more.
const BEFORE: Duration = Duration::from_secs(1);
const LIMITS_BEFORE: u64 = 5;

pub fn run(args: Args) -> Result<Outcome> {
    let Some(subject) = &args.subject else { return summarise(&args) };
    refuse_input(&args)?;
    let requests = workload::catch_requests()?;
    tracefs::Tracefs::locate()?.check_writable()?;
    let mut shelf = Shelf::open(subject, &args.options)?;
    let diversion = (args.options.format == Format::Json).then(Diversion::start).transpose()?;
    let outcome = keep_watch(subject, &args.options, requests, &mut shelf);
    drop(diversion);
    shelf.finish(outcome)
}

/// The board's part of a watch over `--ssh`.
pub fn run_for_pc(args: &Args, link: &Arc<Link>) -> Result<Outcome> {
    let subject = args.subject.as_ref().context("there is nothing to watch")?;
    let requests = workload::catch_requests()?;
    link.raise_on_request(nix::sys::signal::SIGUSR2);
    keep_watch(subject, &args.options, requests, &mut Sending::new(link)?)
}

/// The PC's part. `on_board` runs the command line there, for a keeper and a source of requests.
pub fn run_on_board(
    args: &Args,
    on_board: impl FnOnce(&mut dyn Keeper, &UnixStream, Format) -> Result<Outcome>,
) -> Result<Outcome> {
    let Some(subject) = &args.subject else {
        bail!(UsageError::new(
            "--ssh watches on the board, but not what\n  add a subject, such as `latency timer --over 1ms`"
        ));
    };
    refuse_input(args)?;
    let requests = workload::catch_requests()?;
    let mut shelf = Shelf::open(subject, &args.options)?;
    let outcome = on_board(&mut shelf, &requests, args.options.format);
    shelf.finish(outcome)
}

fn refuse_input(args: &Args) -> Result<(), UsageError> {
    match args.input {
        Some(_) => {
            Err(UsageError::new("-i sums up a folder, and takes no subject\n  leave one out"))
        }
        None => Ok(()),
    }
}

fn keep_watch(
    subject: &Subject,
    options: &Options,
    requests: UnixStream,
    keeper: &mut dyn Keeper,
) -> Result<Outcome> {
    let target = subject.target(options)?;
    let mut prepared = subject::prepare(subject, &target)?;
    let threads = target.prepare(&mut prepared.recipe, prepared.scope)?;
    let limit_ns = prepared.watched.limit_ns;
    let usual_before = BEFORE.max(Duration::from_nanos(limit_ns.saturating_mul(LIMITS_BEFORE)));
    let limit =
        if limit_ns > 0 { format!(" over {}", format_nanos(limit_ns)) } else { String::new() };
    let started = format!("watching {}{limit}", prepared.watched.title());
    let watch = Watch {
        watched: prepared.watched.clone(),
        filter: prepared.filter.clone(),
        threads,
        includes_command: prepared.scope == Scope::Command,
        before: options.before.unwrap_or(usual_before),
        after: options.after,
        count: options.count.map(u64::from),
        in_kernel: options.detect == Detection::Kernel,
        requests,
    };
    let control = Control::new(workload::catch_stop_signals()?, move |notice| match notice {
        Notice::Started => note!("{started}; SIGUSR2 saves the last moments, and Ctrl-C ends it"),
        notice => console::tell(notice),
    });
    let (ending, tally) = watch::run(prepared.recipe.request(), &watch, keeper, &control)?;
    Ok(if tally.breaches > 0 { Outcome::Failed } else { ending.into() })
}

fn summarise(args: &Args) -> Result<Outcome> {
    let folder = args.input.as_deref().ok_or_else(|| {
        UsageError::new("say what to watch, or which folder to sum up\n  such as: tcmd watch latency timer --over 1ms")
    })?;
    if folder.try_exists().is_ok_and(|exists| !exists) {
        bail!(
            "there is no folder {}\n  a watch that had no breach leaves none; otherwise check its -o",
            folder.display()
        );
    }
    let is_file = folder.is_file();
    let files = match is_file {
        true => vec![folder.to_owned()],
        false => watch::incidents_in(folder)
            .with_context(|| format!("cannot read the folder {}", folder.display()))?,
    };
    let (mut incidents, mut outcome) = (Vec::new(), Outcome::Done);
    for file in files {
        match explain::explain(&file) {
            Ok((incident, read)) => {
                incidents.push(incident);
                outcome = if read == Outcome::Done { outcome } else { read };
            }
            Err(error) if is_file => return Err(error),
            Err(error) => {
                warn!("{}", describe(&error));
                outcome = Outcome::Partial;
            }
        }
    }
    let tally = if is_file { Tally::default() } else { watch::tally_in(folder) };
    check_is_watchs(folder, incidents.is_empty() && tally == Tally::default());
    let view = View::new(&incidents, tally.breaches, tally.blind_spells);
    print_as(args.options.format, || &view, |out| view.write(out))?;
    Ok(outcome)
}

fn check_is_watchs(folder: &Path, is_bare: bool) {
    if is_bare && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        warn!("{} has no file called incident-N.dat; is it a watch's folder?", folder.display());
    }
}
