//! A caller's hold on a recording: the handle that stops it, and the callback for its notices.

use std::ffi::c_int;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};

use crate::Notice;

/// Keeps a timeout within a 32-bit `time_t`.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How a recording is stopped, and where its notices go.
#[derive(Clone)]
pub struct Control {
    #[doc(hidden)]
    pub stop: StopHandle,
    #[doc(hidden)]
    pub notifier: Notifier,
}

impl Control {
    /// `on_notice` may be called on any of the recording's threads.
    pub fn new(stop: StopHandle, on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self { stop, notifier: Notifier::new(on_notice) }
    }
}

/// A callback for notices.
#[doc(hidden)]
pub struct Notifier<N = Notice>(Arc<dyn Fn(N) + Send + Sync>);

impl<N> Notifier<N> {
    pub fn new(callback: impl Fn(N) + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }

    pub fn tell(&self, notice: N) {
        self.0(notice);
    }
}

impl<N> Clone for Notifier<N> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Ends a recording from any thread. Its file is still finished, and the kernel restored.
///
/// Clones share one state. A stop lasts, and a recording that fails stops itself, so give each
/// recording a new handle.
#[derive(Debug, Clone)]
pub struct StopHandle {
    stopped: Arc<AtomicBool>,
    signals: Arc<AtomicU32>,
    /// A self-pipe. Nobody reads it, so one byte ends every wait, now and later.
    pipe: Arc<(UnixStream, UnixStream)>,
}

impl StopHandle {
    /// A handle that has not been stopped.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self {
            stopped: Arc::default(),
            signals: Arc::default(),
            pipe: Arc::new((reader, writer)),
        })
    }

    /// Asks for the stop, and returns at once.
    pub fn stop(&self) {
        if !self.stopped.swap(true, Ordering::SeqCst) {
            // A pipe that is full wakes the waiters already.
            let _ = (&self.pipe.1).write(&[0]);
        }
    }

    /// Whether a stop has been asked for.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    /// Makes `signal` ask for the stop, for as long as the process lives.
    #[allow(unsafe_code, reason = "signal-hook's safe forms take a descriptor for each signal")]
    pub fn stop_on_signal(&self, signal: c_int) -> io::Result<()> {
        if signal_hook::consts::FORBIDDEN.contains(&signal) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let handle = self.clone();
        let on_signal = move || {
            handle.signals.fetch_add(1, Ordering::SeqCst);
            handle.stop();
        };
        // SAFETY: it only changes atomics and writes to a socket, which a signal handler may do.
        unsafe { signal_hook::low_level::register(signal, on_signal) }.map(drop)
    }

    /// Whether a second signal has come, after which a silent peer is not waited for.
    #[doc(hidden)]
    pub fn is_urgent(&self) -> bool {
        self.signals.load(Ordering::SeqCst) > 1
    }

    /// A socket that is readable from the stop on. It must not be read.
    #[doc(hidden)]
    pub fn watch(&self) -> io::Result<UnixStream> {
        self.pipe.0.try_clone()
    }

    /// Sleeps until the stop, a signal, the timeout or data on one of `files`; true for the last.
    pub(crate) fn wait<'a>(
        &'a self,
        files: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> bool {
        let files = [self.pipe.0.as_fd()].into_iter().chain(files);
        let mut watched: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut watched, Some(timeout.min(LONGEST_WAIT).into()), None);
        if watched[0].any() == Some(true) {
            // A forked child that got the signal before its `exec` shares the pipe, not the flag.
            self.stopped.store(true, Ordering::SeqCst);
        }
        watched[1..].iter().any(|file| file.any() == Some(true))
    }
}
