//! The columns that start a text line: task, CPU and time.

use std::ops::Range;

use trace_format::print::number::{self, three_digits};
use trace_format::print::snippet::{Snippet, append, pad, spaces};

use crate::safe;

/// The unit of a printed time's last digit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TimeUnit {
    #[default]
    Microseconds,
    Nanoseconds,
    Ticks,
}

impl TimeUnit {
    /// A clock reading in this unit, rounded.
    #[inline]
    fn count(self, time: u64) -> u64 {
        if self == Self::Microseconds { time.saturating_add(500) / 1000 } else { time }
    }
}

/// Appends a time, aligned to the right as trace-cmd does.
pub fn timestamp(out: &mut Vec<u8>, time: u64, unit: TimeUnit) {
    let count = unit.count(time);
    let (per_second, decimals) = match unit {
        TimeUnit::Ticks => return number::decimal_padded(out, count, 12, b' '),
        TimeUnit::Microseconds => (1_000_000, 6),
        TimeUnit::Nanoseconds => (1_000_000_000, 9),
    };
    number::decimal_padded(out, count / per_second, 5, b' ');
    out.push(b'.');
    number::decimal_padded(out, count % per_second, decimals, b'0');
}

/// The time column. Neighbouring events differ only in their last three digits, so it keeps the
/// text before those.
#[derive(Default)]
pub struct TimeColumn {
    unit: TimeUnit,
    /// The times that `text` is for.
    times: Range<u64>,
    text: Snippet<16>,
}

impl TimeColumn {
    #[inline(always)]
    pub fn write(&mut self, out: &mut Vec<u8>, time: u64, unit: TimeUnit) {
        if !self.times.contains(&time) || unit != self.unit {
            return self.advance(out, time, unit);
        }
        let since = (time - self.times.start) as u32;
        let last_three = if unit == TimeUnit::Microseconds { since / 1000 } else { since };
        self.text.append_to(out);
        append(out, &(three_digits(last_three) | u32::from(b':') << 24).to_le_bytes());
    }

    /// The times around the latest one that differ from it only in their microseconds, if it shows those.
    #[inline]
    pub fn millisecond(&self) -> Option<Range<u64>> {
        (self.unit == TimeUnit::Microseconds).then(|| self.times.clone())
    }

    #[inline(never)]
    fn advance(&mut self, out: &mut Vec<u8>, time: u64, unit: TimeUnit) {
        let start = out.len();
        out.extend((unit != TimeUnit::Ticks).then_some(b' '));
        timestamp(out, time, unit);
        self.text = Snippet::new(&out[start..out.len() - 3]);
        out.push(b':');
        let first = unit.count(time) / 1000 * 1000;
        let times = match unit {
            TimeUnit::Microseconds => (first * 1000).checked_sub(500).map(|at| (at, 1_000_000)),
            TimeUnit::Nanoseconds => Some((first, 1000)),
            TimeUnit::Ticks => None,
        };
        let times = times.and_then(|(start, length)| Some(start..start.checked_add(length)?));
        (self.unit, self.times) = (unit, times.unwrap_or_default());
    }
}

/// Appends the time since `previous`, in the unit of the time column's last digit.
pub fn difference(out: &mut Vec<u8>, previous: Option<u64>, time: u64, unit: TimeUnit) {
    out.push(b' ');
    let start = out.len();
    if let Some(previous) = previous {
        out.extend_from_slice(b"(+");
        number::signed(out, unit.count(time).wrapping_sub(unit.count(previous)) as i64);
        out.push(b')');
    }
    pad(out, start, 8);
}

/// Appends the task and the CPU; `narrow` leaves room for the flags.
pub fn task(out: &mut Vec<u8>, comm: &[u8], pid: i32, cpu: u32, narrow: bool) {
    let (comm, width) = if narrow { (shortened(comm, 8), 8usize) } else { (comm, 16) };
    spaces(out, width.saturating_sub(comm.len()));
    safe::name(out, comm);
    out.push(b'-');
    let start = out.len();
    number::signed(out, pid.into());
    pad(out, start, 5);
    if narrow {
        out.push(b' ');
        number::decimal_padded(out, cpu.into(), 3, b' ');
    } else {
        out.extend_from_slice(b" [");
        number::decimal_padded(out, cpu.into(), 3, b'0');
        out.push(b']');
    }
}

fn shortened(name: &[u8], length: usize) -> &[u8] {
    let length = str::from_utf8(name).map_or(length, |name| name.floor_char_boundary(length));
    name.get(..length).unwrap_or(name)
}
