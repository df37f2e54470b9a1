//! The PC's end of `--ssh`: starts tcmd on the board, and takes its output and its file.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::ArgMatches;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::PATIENCE;
use super::board::{self, HELLO};
use super::frame::{Frame, Kind, MOST_UNPRINTED};
use super::job::Job;
use super::landing::Landing;
use super::link::silence;
use super::reception::refusal;
use crate::exit::Outcome;
use crate::workload::{catch_stop_signals, stop_requested};

/// How soon Ctrl-C is passed on.
const TICK: Duration = Duration::from_millis(50);
const COMMAND_NOT_FOUND: i32 = 127;
const CANNOT_EXECUTE: i32 = 126;
const SSH_FAILED: i32 = 255;

#[derive(Debug, clap::Args)]
pub struct SshArgs {
    /// Run record, latency, time or perf record on a board, and keep the file here
    #[arg(long, value_name = "[USER@]BOARD", value_parser = parse_board)]
    pub ssh: Option<String>,

    /// With --ssh: copy this tcmd to the board for the run
    #[arg(long, value_name = "FILE", requires = "ssh")]
    pub push: Option<PathBuf>,
}

fn parse_board(text: &str) -> Result<String, String> {
    let is_name = !text.is_empty() && !text.starts_with('-');
    is_name
        .then(|| text.to_owned())
        .ok_or_else(|| "expected a host name; ssh's options go in ~/.ssh/config".into())
}

/// Runs the command line `words`, which parsed as `matches`, on `board`.
pub fn run(
    board: &str,
    push: Option<&Path>,
    words: &[OsString],
    matches: &ArgMatches,
) -> Result<Outcome> {
    let job = Job::of(matches)?;
    let pushed = push
        .map(|path| File::open(path).with_context(|| format!("cannot read {}", path.display())));
    let pushed = pushed.transpose()?;
    // Made first, so that a file that cannot be written stops the run before it starts.
    let mut landing = Landing::new(&job)?;
    catch_stop_signals()?;
    let mut ssh =
        start_ssh(board, pushed.as_ref().map(File::metadata).transpose()?.map(|file| file.len()))?;
    let heard = converse(&mut ssh, pushed, words, &mut landing);
    if heard.is_err() {
        // The board stops when its input ends, which a link that is down would never tell it.
        end(&mut ssh);
        landing.keep_what_arrived()?;
    }
    let status = ssh.wait()?.code();
    heard.map_err(|error| match status {
        _ if landing.has_begun => error.context(format!("the run on {board} did not finish")),
        Some(COMMAND_NOT_FOUND) if push.is_none() => {
            anyhow!("{board} has no tcmd\n  install it there, or copy one over with --push FILE")
        }
        Some(COMMAND_NOT_FOUND | CANNOT_EXECUTE) => {
            anyhow!("{board} cannot run that tcmd\n  `cargo xtask dist` builds a static one for each kind of board")
        }
        Some(SSH_FAILED) => anyhow!("cannot log in to {board}\n  `ssh {board}` must work"),
        _ => error.context(format!("cannot start tcmd on {board}")),
    })
}

/// The command line travels as a frame, so only this fixed script meets the board's shell.
fn start_ssh(board: &str, pushed_size: Option<u64>) -> Result<Child> {
    let entry = board::ENTRY;
    let script = match pushed_size {
        None => format!("exec tcmd {entry}"),
        Some(size) => format!(
            "d=$(mktemp -d) || exit; head -c {size} >\"$d/tcmd\" && chmod +x \"$d/tcmd\" && \"$d/tcmd\" {entry}; \
             s=$?; rm -rf \"$d\"; exit $s"
        ),
    };
    crate::workload::find_executable("ssh".as_ref())?;
    // ssh stays in the foreground group to ask for a password, but must outlive Ctrl-C.
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap "" HUP INT QUIT TERM; exec ssh -T "$@""#, "sh", board]);
    command.arg(format!("sh -c '{script}'"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start ssh")
}

fn end(ssh: &mut Child) {
    for _ in 0..20 {
        if !matches!(ssh.try_wait(), Ok(None)) {
            return;
        }
        std::thread::sleep(TICK);
    }
    let _ = ssh.kill();
}

fn converse(
    ssh: &mut Child,
    pushed: Option<File>,
    words: &[OsString],
    landing: &mut Landing,
) -> Result<Outcome> {
    let (to_board, from_board) =
        ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;
    let frames = listen(from_board);
    let replies = speak(to_board, pushed);
    let (printer, printing) = print(replies.clone());
    let (mut has_passed_stop, mut silent_for) = (false, Duration::ZERO);
    loop {
        if stop_requested() && !std::mem::replace(&mut has_passed_stop, true) {
            if !landing.has_begun {
                bail!("interrupted");
            }
            let _ = replies.send(Kind::Stop.with(&[]));
        }
        let frame = match frames.recv_timeout(TICK) {
            Err(RecvTimeoutError::Timeout) => {
                // Counted in ticks, since the time spent suspended is not the board's.
                silent_for += TICK;
                // Before the board has begun, ssh may be asking for a password.
                let patience = if has_passed_stop { PATIENCE / 3 } else { PATIENCE * 2 };
                if landing.has_begun && silent_for > patience {
                    bail!(silence(patience));
                }
                continue;
            }
            frame => frame??,
        };
        let reply = match frame.kind {
            Kind::Exit => {
                drop(printer);
                let _ = printing.join();
                landing.close()?;
                return Ok(Outcome::Command(frame.payload.first().copied().unwrap_or(1)));
            }
            Kind::Ready => {
                landing.has_begun = true;
                let words: Vec<_> =
                    words.iter().flat_map(|word| [word.as_bytes(), b"\0"]).collect();
                Kind::Run.with(&words.concat())
            }
            Kind::Output => printer.send(frame.payload).map(|()| Vec::new())?,
            _ => landing.take(&frame).inspect_err(|error| drop(replies.send(refusal(error))))?,
        };
        let _ = replies.send(reply);
        silent_for = Duration::ZERO;
    }
}

/// Prints the board's stdout on another thread, so that a pager does not hold up the recording.
fn print(replies: Sender<Vec<u8>>) -> (Sender<Vec<u8>>, JoinHandle<()>) {
    let (sender, parts) = crossbeam_channel::bounded::<Vec<u8>>(MOST_UNPRINTED);
    let printing = std::thread::spawn(move || {
        for part in parts {
            if io::stdout().write_all(&part).and_then(|()| io::stdout().flush()).is_err() {
                let _ = replies.send(Kind::Stop.with(&[]));
            }
            let _ = replies.send(Kind::Output.with(&[]));
        }
    });
    (sender, printing)
}

/// The board's frames, the first being `Ready`.
fn listen(from_board: impl Read + Send + 'static) -> Receiver<io::Result<Frame>> {
    let (sender, frames) = crossbeam_channel::bounded(4);
    std::thread::spawn(move || {
        let mut input = BufReader::new(from_board);
        let mut next =
            skip_banner(&mut input).map(|()| Frame { kind: Kind::Ready, payload: Vec::new() });
        while let (true, Ok(())) = (next.is_ok(), sender.send(next)) {
            next = Frame::read(&mut input);
        }
    });
    frames
}

/// A login script may print before tcmd does.
fn skip_banner(input: &mut impl BufRead) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(4096).read_until(b'\n', &mut line)? == 0 {
            return Err(io::Error::other("it ended without a word"));
        }
        if line.ends_with(HELLO) {
            return Ok(());
        }
        note!("{}", String::from_utf8_lossy(line.trim_ascii_end()));
    }
}

/// Sends the pushed binary and then each reply, off the thread that watches for Ctrl-C.
fn speak(mut to_board: ChildStdin, pushed: Option<File>) -> Sender<Vec<u8>> {
    let (sender, replies) = crossbeam_channel::unbounded::<Vec<u8>>();
    std::thread::spawn(move || -> io::Result<()> {
        if let Some(mut file) = pushed {
            io::copy(&mut file, &mut to_board)?;
        }
        replies.iter().try_for_each(|reply| to_board.write_all(&reply))
    });
    sender
}
