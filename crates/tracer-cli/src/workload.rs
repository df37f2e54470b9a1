//! Wires this process's signals to the one handle that stops whatever it records.

use std::ffi::OsString;
use std::io;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
pub use trace_record::Ending;
pub use trace_record::workload::{Workload, find_executable};
use trace_record::{Control, StopHandle};

use crate::console;

static STOP: LazyLock<io::Result<StopHandle>> = LazyLock::new(StopHandle::new);
static WIRED: LazyLock<io::Result<()>> = LazyLock::new(wire_signals);

fn wire_signals() -> io::Result<()> {
    let stop = stop_handle().map_err(io::Error::other)?;
    let hang_up = (!runs_under_nohup()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hang_up) {
        stop.stop_on_signal(signal)?;
    }
    // Caught, SIGCHLD cuts a wait short, and a write past `ulimit -f` fails instead of killing.
    for signal in [SIGCHLD, SIGXFSZ] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    Ok(())
}

fn runs_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// From now on SIGINT, SIGTERM, SIGQUIT and SIGHUP only ask for a stop, however often they come.
pub fn catch_stop_signals() -> Result<StopHandle> {
    WIRED.as_ref().map_err(|error| anyhow!("cannot catch signals: {error}"))?;
    stop_handle()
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
    Ok(Workload::hold(command, user, &catch_stop_signals()?)?)
}
