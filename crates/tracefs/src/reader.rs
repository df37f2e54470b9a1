//! Taking raw sub-buffers out of one CPU's buffer.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Error, Instance, Result};

const PIPE_BYTES: usize = 256 * 1024;

/// Reads one CPU's buffer without blocking. What it returns is gone from the kernel.
///
/// Data always comes as whole sub-buffers. A CPU that has never been online reads as empty until
/// it comes up. While a reader is open, the tracer cannot change and the instance cannot be removed.
#[derive(Debug)]
pub struct CpuReader {
    file: File,
    path: PathBuf,
    cpu: u32,
    subbuf_size: usize,
    route: Route,
    /// The last sub-buffer came from `read`, which may have left the kernel in the middle of it.
    mid_page: bool,
    /// `poll` has reported data since the last transfer.
    ready: AtomicBool,
}

/// How full sub-buffers leave the kernel.
#[derive(Debug)]
enum Route {
    Undecided,
    Pipe(PipeReader, PipeWriter),
    /// There is no descriptor or memory for a pipe.
    Read,
}

impl Instance {
    /// A reader of `cpu`'s live buffer.
    pub fn reader(&self, cpu: u32) -> Result<CpuReader> {
        CpuReader::open(self, cpu, "trace_pipe_raw")
    }

    /// A reader of `cpu`'s snapshot.
    pub fn snapshot_reader(&self, cpu: u32) -> Result<CpuReader> {
        self.check_snapshot()?;
        CpuReader::open(self, cpu, "snapshot_raw")
    }

    /// Whether memory is set aside for a snapshot.
    pub fn has_snapshot(&self) -> bool {
        let mut head = Vec::new();
        let Ok(file) = self.open("snapshot") else { return false };
        let _ = io::Read::read_to_end(&mut io::Read::take(file, 512), &mut head);
        !String::from_utf8_lossy(&head).contains("Snapshot is freed")
    }

    /// Fails unless this kernel can take snapshots.
    pub fn check_snapshot(&self) -> Result<()> {
        if self.has("snapshot") {
            return Ok(());
        }
        Err(Error::Unsupported { what: "snapshot buffer".into(), config: "CONFIG_TRACER_SNAPSHOT" })
    }
}

impl CpuReader {
    fn open(instance: &Instance, cpu: u32, file: &str) -> Result<Self> {
        let subbuf_size = instance.subbuf_size()?;
        let path = instance.path().join(format!("per_cpu/cpu{cpu}/{file}"));
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let file = file.map_err(|error| Error::io("open", &path, error))?;
        let (route, ready) = (Route::Undecided, AtomicBool::new(false));
        Ok(Self { file, path, cpu, subbuf_size, route, mid_page: false, ready })
    }

    /// The CPU that this reads.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The size in bytes of each sub-buffer.
    pub fn subbuf_size(&self) -> usize {
        self.subbuf_size
    }

    /// Waits until the buffer is `buffer_percent` full, `wake` is readable or `timeout` passes.
    /// Returns whether it was the first.
    pub fn wait(&self, timeout: Duration, wake: Option<BorrowedFd<'_>>) -> Result<bool> {
        let millis = timeout.as_micros().div_ceil(1000);
        let timeout = PollTimeout::try_from(millis).unwrap_or(PollTimeout::MAX);
        let watch = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched: Vec<_> = [self.file.as_fd()].into_iter().chain(wake).map(watch).collect();
        let mut outcome = poll(&mut watched, timeout);
        let events = watched[0].revents().unwrap_or(PollFlags::empty());
        if events.contains(PollFlags::POLLERR) {
            // A CPU that has no buffer yet fails at once, and the caller must not spin.
            outcome = poll(&mut watched[1..], timeout);
        }
        let ready = events.contains(PollFlags::POLLIN);
        self.ready.store(ready, Relaxed);
        match outcome {
            Ok(_) | Err(Errno::EINTR) => Ok(ready),
            Err(errno) => Err(Error::io("poll", &self.path, errno.into())),
        }
    }

    /// Appends full sub-buffers to `out`: at most `max_bytes`, but one even if that is more.
    /// Returns the bytes added; 0 means that none is full now.
    pub fn read_full(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Result<usize> {
        let moved = self.fill_pipe(max_bytes)?;
        let (Route::Pipe(pipe, _), 1..) = (&mut self.route, moved) else {
            return self.read_unspliceable(out, max_bytes);
        };
        let start = out.len();
        out.resize(start + moved, 0);
        if let Err(error) = pipe.read_exact(&mut out[start..]) {
            out.truncate(start);
            return Err(Error::io("read", &self.path, error));
        }
        Ok(moved)
    }

    /// As [`read_full`](Self::read_full), but moves the data to `file`, at its offset, without
    /// copying it through this process. After an error, `file` may end inside a sub-buffer.
    pub fn splice_to(&mut self, mut file: &File, max_bytes: usize) -> Result<usize> {
        let mut moved = self.fill_pipe(max_bytes)?;
        let written = if let (Route::Pipe(pipe, _), 1..) = (&self.route, moved) {
            empty_pipe(pipe, file, moved)
        } else {
            let mut pages = Vec::new();
            moved = self.read_unspliceable(&mut pages, max_bytes)?;
            file.write_all(&pages)
        };
        written.map(|()| moved).map_err(|source| {
            // What is left in the pipe would put every later sub-buffer out of step.
            self.route = Route::Undecided;
            Error::Io { action: "store the data of", path: self.path.clone(), source }
        })
    }

    /// Appends the oldest sub-buffer to `out`, full or not, padded to its whole size.
    /// Returns the bytes added; 0 means that the buffer is empty.
    pub fn read_partial(&mut self, out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        out.resize(start + self.subbuf_size, 0);
        let outcome = loop {
            match self.file.read(&mut out[start..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome,
            }
        };
        if matches!(outcome, Ok(1..)) {
            self.mid_page = true;
            return Ok(self.subbuf_size);
        }
        out.truncate(start);
        match outcome {
            Err(error) if !means_empty(&error) => Err(Error::io("read", &self.path, error)),
            _ => Ok(0),
        }
    }

    /// Appends full sub-buffers if there are any, otherwise the partial one. With tracing off,
    /// a return of 0 is the end.
    pub fn drain(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Result<usize> {
        match self.read_full(out, max_bytes)? {
            0 => self.read_partial(out),
            moved => Ok(moved),
        }
    }

    /// Splices full sub-buffers into the pipe, and returns their bytes.
    fn fill_pipe(&mut self, max_bytes: usize) -> Result<usize> {
        if matches!(self.route, Route::Undecided) {
            self.route = open_pipe(self.subbuf_size);
        }
        let Route::Pipe(_, pipe) = &self.route else { return Ok(0) };
        let length = (max_bytes.min(PIPE_BYTES) / self.subbuf_size).max(1) * self.subbuf_size;
        let flags = SpliceFFlags::SPLICE_F_MOVE | SpliceFFlags::SPLICE_F_NONBLOCK;
        match splice(&self.file, None, pipe, None, length, flags).map_err(io::Error::from) {
            Ok(moved) => {
                self.mid_page &= moved == 0;
                Ok(moved)
            }
            Err(error) if means_empty(&error) || error.kind() == ErrorKind::Interrupted => Ok(0),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOSYS)) => {
                self.route = Route::Read;
                Ok(0)
            }
            Err(error) => Err(Error::io("splice", &self.path, error)),
        }
    }

    /// Reads what `splice` cannot move: everything when there is no pipe, and the rest of a
    /// half-read sub-buffer, at which older kernels stall.
    fn read_unspliceable(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Result<usize> {
        let stalled = self.mid_page && self.ready.swap(false, Relaxed);
        if !matches!(self.route, Route::Read) {
            return if stalled { self.read_partial(out) } else { Ok(0) };
        }
        let start = out.len();
        while self.wait(Duration::ZERO, None)? && self.read_partial(out)? > 0 {
            if out.len() - start + self.subbuf_size > max_bytes {
                break;
            }
        }
        Ok(out.len() - start)
    }
}

impl AsFd for CpuReader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// `ENODEV` is a CPU that has never been online.
fn means_empty(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::ENODEV))
}

fn open_pipe(subbuf_size: usize) -> Route {
    let Ok((reader, writer)) = io::pipe() else { return Route::Read };
    // A smaller pipe only moves less at a time, and one below a sub-buffer makes splice fail.
    let size = i32::try_from(PIPE_BYTES.max(subbuf_size)).unwrap_or(i32::MAX);
    let _ = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(size));
    Route::Pipe(reader, writer)
}

/// Moves `bytes` from `pipe` to `file`, however few of them each call takes.
fn empty_pipe(mut pipe: &PipeReader, mut file: &File, mut bytes: usize) -> io::Result<()> {
    while bytes > 0 {
        match splice(pipe, None, file, None, bytes, SpliceFFlags::SPLICE_F_MOVE) {
            // Some file systems, and files opened to append, take no splice.
            Ok(0) | Err(Errno::EINVAL | Errno::ENOSYS) => {
                let mut rest = vec![0; bytes];
                pipe.read_exact(&mut rest)?;
                return file.write_all(&rest);
            }
            Ok(moved) => bytes -= moved,
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_refuses_splice_still_gets_every_byte() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("spool");
        let file = OpenOptions::new().create(true).append(true).open(&path).unwrap();
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(&[7; 8192]).unwrap();
        empty_pipe(&reader, &file, 8192).unwrap();
        assert_eq!(std::fs::read(path).unwrap(), [7; 8192]);
    }
}
