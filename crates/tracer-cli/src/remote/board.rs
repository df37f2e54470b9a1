//! The board's end of `--ssh`: runs the PC's command line, with stdin and stdout as the link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};
use crossbeam_channel::Receiver;
use nix::unistd::{dup2_stdin, dup2_stdout};

use super::frame::Kind;
use super::link::Link;
use crate::cli::Cli;
use crate::commands::record::DEFAULT_OUTPUT;
use crate::exit::{Outcome, UsageError, status_of};

/// The only argument that ssh starts tcmd with.
pub const ENTRY: &str = "--serve-ssh";
/// The line after which the board's stdout holds frames.
pub const HELLO: &[u8] = b"tcmd link 1\n";

const COMMANDS: [&[&str]; 4] = [&["record"], &["latency"], &["time"], &["perf", "record"]];
/// With these, `record` needs the file on the board.
const SPOOLING_FLAGS: [&str; 4] = ["why", "keep_newest", "compress_later", "temp"];
const PART_SIZE: usize = 64 * 1024;
/// The PC may first have to copy this binary's last bytes over a slow line.
const START_PATIENCE: Duration = Duration::from_secs(120);

/// Set while a `record` that the PC asked for has yet to choose its destination.
static RECORDING_LINK: Mutex<Option<Arc<Link>>> = Mutex::new(None);

pub fn link_for_recording() -> Option<Arc<Link>> {
    RECORDING_LINK.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// What a command line asks of the board. Both ends work it out from the same words.
pub struct Job {
    command: &'static [&'static str],
    /// The file on the PC.
    pub output: PathBuf,
    /// Whether the trace goes to the PC as it is made, rather than afterwards.
    pub streams: bool,
}

impl Job {
    pub fn of(matches: &ArgMatches) -> Result<Self, UsageError> {
        let flags_of = |command: &[&str]| {
            command.iter().try_fold(matches, |found, name| found.subcommand_matches(name))
        };
        let found = COMMANDS.into_iter().find_map(|command| Some((command, flags_of(command)?)));
        let (command, flags) = found.ok_or_else(|| {
            UsageError::new("--ssh runs record, latency, time and perf record\n  run other commands with ssh itself")
        })?;
        let is_given = |name: &str| {
            flags.ids().any(|id| id == name)
                && flags.value_source(name) == Some(ValueSource::CommandLine)
        };
        if is_given("listener") {
            return Err(UsageError::new(
                "--ssh and -N both say where the trace goes\n  leave one out",
            ));
        }
        if is_given("input") {
            return Err(UsageError::new(
                "--ssh records on the board, and -i reads a file\n  leave one out",
            ));
        }
        let output = flags.get_raw("output").and_then(Iterator::last);
        let output = output.unwrap_or(DEFAULT_OUTPUT.as_ref()).into();
        Ok(Self {
            command,
            output,
            streams: command == ["record"] && !SPOOLING_FLAGS.into_iter().any(is_given),
        })
    }
}

pub fn serve() -> Result<Outcome> {
    let (link, relayed) = take_over_streams()?;
    let words = link.await_answer(Kind::Run, START_PATIENCE).context("the PC sent no command")?;
    let words = words.strip_suffix(b"\0").unwrap_or(&words).split(|byte| *byte == 0);
    let words: Vec<_> = words.map(|word| OsStr::from_bytes(word).to_owned()).collect();
    let status = status_of(run_job(&link, &words));

    let _ = io::stdout().flush();
    dup2_stdout(File::create("/dev/null")?)?;
    // A process that the command left behind may hold the pipe open for ever.
    let mut sent = None;
    while sent.replace(link.bytes_sent()) != Some(link.bytes_sent()) {
        let _ = relayed.recv_timeout(Duration::from_secs(1));
    }
    link.send(Kind::Exit, &[status])?;
    Ok(Outcome::Command(status))
}

/// Makes stdin and stdout the link. What is printed from then on goes over it as frames, until the
/// returned channel closes.
fn take_over_streams() -> Result<(Arc<Link>, Receiver<()>)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut printed, printer) = io::pipe()?;
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(printer)?;
    output.write_all(HELLO)?;
    let link = Link::new("the PC", input, output.into())?;

    let (guard, relayed) = crossbeam_channel::bounded(0);
    let relay = Arc::clone(&link);
    std::thread::Builder::new().name("tcmd-link".into()).spawn(move || {
        let _ = send_all(&relay, Kind::Output, &mut printed);
        drop(guard);
    })?;
    Ok((link, relayed))
}

fn run_job(link: &Arc<Link>, words: &[OsString]) -> Result<Outcome> {
    let parse = |command: Command| {
        let parsed = command.try_get_matches_from(words);
        parsed.context("the board's tcmd does not know this command line\n  bring a newer one with --push FILE")
    };
    let matches = parse(Cli::command())?;
    let job = Job::of(&matches)?;
    if job.streams {
        *RECORDING_LINK.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(link));
        return Cli::from_arg_matches(&matches)?.run_here();
    }
    let folder = tempfile::tempdir()
        .context("cannot make a folder for the file\n  set TMPDIR on the board")?;
    let name = job.output.file_name().unwrap_or("output".as_ref());
    let path = folder.path().join(name);
    let matches = parse(with_output(Cli::command(), job.command, &path))?;
    let outcome = Cli::from_arg_matches(&matches)?.run_here();
    if let Ok(mut file) = File::open(&path) {
        let sent =
            send_all(link, Kind::FilePart, &mut file).and_then(|()| link.send(Kind::FilePart, &[]));
        sent.with_context(|| {
            format!("cannot send the file; it stays in {}", folder.keep().display())
        })?;
    }
    outcome
}

/// `parser`, with the `-o` of its subcommand `command` giving `path` whatever was typed.
fn with_output(parser: Command, command: &[&str], path: &Path) -> Command {
    if let [name, inner @ ..] = command {
        return parser.mut_subcommand(name, |parser| with_output(parser, inner, path));
    }
    let path = path.to_owned();
    let fixed = OsStringValueParser::new().map(move |_| path.clone());
    // Unlike `mut_arg`, this keeps the order of the positional arguments.
    parser.mut_args(|arg| {
        if arg.get_id() == "output" {
            arg.value_parser(fixed.clone()).default_value("-")
        } else {
            arg
        }
    })
}

fn send_all(link: &Link, kind: Kind, source: &mut impl Read) -> io::Result<()> {
    let mut part = vec![0; PART_SIZE];
    loop {
        match source.read(&mut part) {
            Ok(0) => return Ok(()),
            Ok(length) => link.send(kind, &part[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
