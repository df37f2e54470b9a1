//! Small phrases that every answer spells the same way.

use std::io::{self, Write};

use crate::safe::printable;

/// A labelled line of a summary.
pub fn fact(out: &mut impl Write, name: &str, value: impl AsRef<str>) -> io::Result<()> {
    writeln!(out, "  {name:<13} {}", printable(value.as_ref()))
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o']))) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        (_, None) => format!("{count} {noun}s"),
    }
}

/// Rounded down, so that `100 %` means all of it.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{} %", u128::from(part) * 100 / u128::from(whole.max(1)))
}

/// `hog-83`, safe for a terminal.
pub fn task(comm: &str, pid: i32) -> String {
    if pid < 0 { "an unknown task".to_owned() } else { format!("{}-{pid}", printable(comm)) }
}

/// A kernel priority as its user set it. Scheduler events do not tell `SCHED_RR` from
/// `SCHED_FIFO`.
pub fn priority(kernel_priority: i32) -> String {
    match kernel_priority {
        ..0 => "SCHED_DEADLINE".to_owned(),
        0..100 => format!("SCHED_FIFO {}", 99 - kernel_priority),
        _ => format!("nice {}", kernel_priority - 120),
    }
}
