//! Turns the signals that would kill a recording into a request to finish it.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use nix::poll::{PollFd, PollFlags, ppoll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

/// Keeps a timeout within a 32-bit `time_t`.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

static STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static BELL: LazyLock<io::Result<Bell>> = LazyLock::new(Bell::install);

/// Rung by every caught signal, so that one that comes just before a wait still ends it.
struct Bell {
    rope: UnixStream,
    sound: UnixStream,
}

impl Bell {
    fn install() -> io::Result<Self> {
        let (rope, sound) = UnixStream::pair()?;
        rope.set_nonblocking(true)?;
        sound.set_nonblocking(true)?;
        let hang_up = (!runs_under_nohup()).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hang_up) {
            signal_hook::flag::register(signal, Arc::clone(&STOP))?;
            signal_hook::low_level::pipe::register(signal, rope.try_clone()?)?;
        }
        // With SIGXFSZ caught, a write past `ulimit -f` fails instead of killing.
        for signal in [SIGCHLD, SIGXFSZ] {
            signal_hook::low_level::pipe::register(signal, rope.try_clone()?)?;
        }
        Ok(Self { rope, sound })
    }
}

pub fn runs_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// From now on SIGINT, SIGTERM, SIGQUIT and SIGHUP only ask for a stop, however often they come.
pub fn catch_stop_signals() -> Result<()> {
    BELL.as_ref().map(drop).map_err(|error| anyhow!("cannot catch signals: {error}"))
}

pub fn stop_requested() -> bool {
    STOP.load(Ordering::SeqCst)
}

/// Does what Ctrl-C does, from any thread.
pub fn request_stop() {
    STOP.store(true, Ordering::SeqCst);
    if let Ok(bell) = &*BELL {
        // A full socket is ringing already.
        let _ = (&bell.rope).write(&[0]);
    }
}

/// Sleeps for `timeout`, or until a signal or a stop request comes.
pub(super) fn pause(timeout: Duration) {
    let Ok(bell) = &*BELL else { return std::thread::sleep(timeout) };
    let mut watched = [PollFd::new(bell.sound.as_fd(), PollFlags::POLLIN)];
    if ppoll(&mut watched, Some(timeout.min(LONGEST_PAUSE).into()), None) != Ok(0) {
        let _ = (&bell.sound).read(&mut [0; 64]);
    }
}
