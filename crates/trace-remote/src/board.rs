//! The board's end of `--ssh`: runs the PC's command line, over the streams that ssh gives it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use trace_record::{Context, Result, StopHandle};

use crate::HEARTBEAT_PERIOD;
use crate::frame::Kind;
use crate::link::Link;

/// The only argument that ssh starts tcmd with.
pub const ENTRY: &str = "--serve-ssh";
/// The line after which the board's stdout holds frames.
pub(crate) const HELLO: &[u8] = b"tcmd link 1\n";

const PART_SIZE: usize = 64 * 1024;
/// The most that a pipe holds by default, with the largest pages.
const PIPE_SIZE: usize = 1 << 20;
/// The last bytes of this binary, or of its file, may still have a slow line to cross.
const LINE_PATIENCE: Duration = Duration::from_secs(120);

/// The two directions of the link, and a pipe with what is to be printed on the PC.
pub struct Streams {
    pub from_pc: File,
    pub to_pc: File,
    pub printed: PipeReader,
}

/// Gives `job` the PC's command line. What `job` returns is the exit status at both ends.
pub fn serve(
    streams: Streams,
    stop: &StopHandle,
    job: impl FnOnce(&Arc<Link>, &[OsString]) -> u8,
) -> Result<u8> {
    let Streams { from_pc, mut to_pc, printed } = streams;
    to_pc.write_all(HELLO)?;
    let link = Link::new("the PC", from_pc, to_pc.into(), stop)?;
    let relay = Relay::start(Arc::clone(&link), printed)?;
    let words = link.await_answer(Kind::Run, LINE_PATIENCE).context("the PC sent no command")?;
    let words = words.strip_suffix(b"\0").unwrap_or(&words).split(|byte| *byte == 0);
    let words: Vec<_> = words.map(|word| OsStr::from_bytes(word).to_owned()).collect();
    let beating = Arc::clone(&link);
    spawn(move || {
        while beating.send(Kind::Heartbeat, &[]).is_ok() {
            std::thread::sleep(HEARTBEAT_PERIOD);
        }
    })?;
    let status = job(&link, &words);
    relay.finish();
    link.send(Kind::Exit, &[status])?;
    Ok(status)
}

/// Passes on what is printed.
struct Relay {
    thread: JoinHandle<()>,
    /// Closed when the job is over.
    job: PipeWriter,
}

impl Relay {
    fn start(link: Arc<Link>, printed: PipeReader) -> io::Result<Self> {
        let (job_end, job) = io::pipe()?;
        Ok(Self { thread: spawn(move || drop(Self::run(&link, printed, &job_end)))?, job })
    }

    /// A process that the command left behind may print for ever, so after the job only what the
    /// pipe holds is sent.
    fn run(link: &Link, mut printed: PipeReader, job_end: &PipeReader) -> io::Result<()> {
        let mut part = vec![0; PIPE_SIZE];
        loop {
            let mut watched =
                [job_end.as_fd(), printed.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut watched, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                polled => polled?,
            };
            let [is_over, is_readable] = watched.map(|fd| fd.any() == Some(true));
            let length = if is_readable { printed.read(&mut part)? } else { 0 };
            if length > 0 {
                link.print(&part[..length])?;
            }
            if is_over || length == 0 {
                return Ok(());
            }
        }
    }

    fn finish(self) {
        drop(self.job);
        let _ = self.thread.join();
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name("tcmd-link".into()).spawn(work)
}

/// Has `make` write a file called `name` in a temporary folder, and then moves it to the PC.
pub fn with_file<T>(link: &Link, name: &OsStr, make: impl FnOnce(&Path) -> T) -> Result<T> {
    let folder = tempfile::tempdir()
        .context("cannot make a folder for the file\n  set TMPDIR on the board")?;
    let path = folder.path().join(name);
    link.send(Kind::Folder, folder.path().as_os_str().as_bytes())?;
    let made = make(&path);
    if let Ok(mut file) = File::open(&path) {
        send_file(link, &mut file).with_context(|| {
            format!("cannot send the file; it stays in {}", folder.keep().display())
        })?;
    }
    Ok(made)
}

/// Gives the PC's receipt.
pub(crate) fn send_file(link: &Link, file: &mut File) -> io::Result<bytes::Bytes> {
    let mut part = vec![0; PART_SIZE];
    loop {
        let length = file.read(&mut part)?;
        link.send(Kind::FilePart, &part[..length])?;
        if length == 0 {
            return link.await_answer(Kind::Stored, LINE_PATIENCE);
        }
    }
}
