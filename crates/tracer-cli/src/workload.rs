//! Wires this process's signals to the one handle that stops whatever it records.

use std::ffi::{OsString, c_int};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGCHLD, SIGXFSZ};
pub use trace_record::Ending;
pub use trace_record::workload::{Workload, find_executable};
use trace_record::{Control, StopHandle};

use crate::console;

static STOP: LazyLock<io::Result<StopHandle>> = LazyLock::new(StopHandle::new);
static WIRED: LazyLock<io::Result<()>> = LazyLock::new(wire_signals);
/// Set when SIGUSR2 asks for an incident, and no longer for a stop.
static TAKES_REQUESTS: OnceLock<()> = OnceLock::new();

fn wire_signals() -> io::Result<()> {
    let stop = stop_handle().map_err(io::Error::other)?;
    let is_request = |signal: &c_int| *signal == libc::SIGUSR2 && TAKES_REQUESTS.get().is_some();
    for signal in ending_signals().into_iter().filter(|signal| !is_request(signal)) {
        stop.stop_on_signal(signal)?;
    }
    // Caught, SIGCHLD cuts a wait short, and a write past `ulimit -f` fails instead of killing.
    for signal in [SIGCHLD, SIGXFSZ] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    Ok(())
}

/// The signals that would end this process and can be caught, but for those of its own faults.
pub fn ending_signals() -> Vec<c_int> {
    use libc::{
        SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGRTMAX, SIGRTMIN,
        SIGSYS, SIGTERM, SIGTRAP, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU,
    };
    let others = [
        SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGIO, SIGPWR, SIGABRT,
        SIGTRAP, SIGSYS,
    ];
    #[cfg(not(any(target_arch = "mips", target_arch = "mips64", target_arch = "sparc64")))]
    let others = others.into_iter().chain([libc::SIGSTKFLT]);
    // One that is ignored, as SIGHUP is under nohup, stays so.
    let ignored = ignored_signals();
    let others =
        others.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).filter(|signal| !ignored(*signal));
    [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(others).collect()
}

/// Tells the signals that are ignored now.
pub fn ignored_signals() -> impl Fn(c_int) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    move |signal| mask & (1 << (signal - 1)) != 0
}

/// Whether [`catch_stop_signals`] has been called.
pub fn signals_only_stop() -> bool {
    LazyLock::get(&WIRED).is_some()
}

/// From now on the [`ending_signals`] only ask for a stop, however often they come.
pub fn catch_stop_signals() -> Result<StopHandle> {
    WIRED.as_ref().map_err(|error| anyhow!("cannot catch signals: {error}"))?;
    stop_handle()
}

/// Makes SIGUSR2 send a byte to the socket that this gives. It must come before
/// [`catch_stop_signals`].
pub fn catch_requests() -> Result<UnixStream> {
    TAKES_REQUESTS.get_or_init(|| ());
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    signal_hook::low_level::pipe::register(libc::SIGUSR2, writer)?;
    Ok(reader)
}

/// The handle, which signals stop only after [`catch_stop_signals`].
pub fn stop_handle() -> Result<StopHandle> {
    STOP.as_ref().cloned().map_err(|error| anyhow!("cannot catch signals: {error}"))
}

pub fn stop_requested() -> bool {
    STOP.as_ref().is_ok_and(StopHandle::is_stopped)
}

/// Catches the stop signals, and prints the notices.
pub fn control() -> Result<Control> {
    Ok(Control::new(catch_stop_signals()?, console::tell))
}

/// For opening a destination. That can block, so a signal must still end tcmd at once.
pub fn unwired_control() -> Result<Control> {
    Ok(Control::new(stop_handle()?, console::tell))
}

/// Holds `command` just before its `exec`. From here on, signals only ask to stop.
pub fn hold(command: &[OsString], user: Option<&str>) -> Result<Workload> {
    Ok(Workload::hold(command, user, &control()?)?)
}
