//! The line that shows a recording's progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use trace_record::Progress;

use crate::units::{format_bytes, format_nanos};

const REFRESH: Duration = Duration::from_millis(500);
const ERASE: &str = "\x1b[K";

#[derive(Default)]
pub struct LiveLine {
    shown: AtomicBool,
}

impl LiveLine {
    /// How often it is shown; `None` without a terminal.
    pub fn period() -> Option<Duration> {
        io::stderr().is_terminal().then_some(REFRESH)
    }

    pub fn show(&self, progress: &Progress) {
        if !is_in_foreground() {
            return;
        }
        let Progress { elapsed, worst_us, has_events, events, lost, size } = *progress;
        let mut text = format!("{:.1} s", elapsed.as_secs_f64());
        if let Some(worst) = worst_us {
            text += &format!(", worst {}", format_nanos(worst * 1000));
        }
        if has_events {
            text += &format!(", {events} events, {}, {lost} lost", format_bytes(size));
        }
        // With the cursor back at the start, the command's own output overwrites the line.
        let _ = io::stderr().write_all(format!("{text}{ERASE}\r").as_bytes());
        self.shown.store(true, Relaxed);
    }

    pub fn erase(&self) {
        if self.shown.swap(false, Relaxed) {
            let _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }
}

/// A background job would write over the shell's prompt.
fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(io::stderr()).map_or(true, |group| group == nix::unistd::getpgrp())
}
