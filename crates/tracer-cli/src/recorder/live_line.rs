//! The line that shows a recording's progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use super::destination::Store;
use super::losses::Losses;
use super::sources::Sources;
use crate::units::format_bytes;

const REFRESH: Duration = Duration::from_millis(500);
const ERASE: &str = "\x1b[K";

/// Erased on drop.
pub struct LiveLine {
    enabled: bool,
    shown: bool,
}

impl LiveLine {
    pub fn new(wanted: bool) -> Self {
        Self { enabled: wanted && io::stderr().is_terminal(), shown: false }
    }

    /// How long to wait before showing it again.
    pub fn period(&self) -> Duration {
        if self.enabled { REFRESH } else { Duration::MAX }
    }

    pub fn show(&mut self, elapsed: Duration, sources: &Sources, store: &dyn Store) {
        if !self.enabled || !is_in_foreground() {
            return;
        }
        let Ok(losses) = Losses::so_far(sources) else { return };
        let mut text = format!("{:.1} s", elapsed.as_secs_f64());
        if let Some(worst) = sources.latency.as_ref().and_then(super::latency::worst_us) {
            text += &format!(", worst {}", crate::units::format_nanos(worst * 1000));
        }
        if !sources.binary.is_empty() {
            let (events, size) = (losses.kept_by_kernel(), format_bytes(store.size()));
            text += &format!(", {events} events, {size}, {} lost", losses.total());
        }
        // With the cursor back at the start, the command's own output overwrites the line.
        let _ = io::stderr().write_all(format!("{text}{ERASE}\r").as_bytes());
        self.shown = true;
    }
}

impl Drop for LiveLine {
    fn drop(&mut self) {
        if self.shown {
            let _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }
}

/// A background job would write over the shell's prompt.
fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(io::stderr()).map_or(true, |group| group == nix::unistd::getpgrp())
}
