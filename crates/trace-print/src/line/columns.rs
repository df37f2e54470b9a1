//! The columns that start a text line: task, CPU and time.

use trace_format::print::number;

use super::snippet::{Snippet, pad, spaces};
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
    /// The time that `text` was made for, without its last three digits.
    thousands: Option<(u64, TimeUnit)>,
    text: Snippet<32>,
    scratch: Vec<u8>,
}

impl TimeColumn {
    #[inline(always)]
    pub fn write(&mut self, out: &mut Vec<u8>, time: u64, unit: TimeUnit) {
        if unit == TimeUnit::Ticks {
            timestamp(out, time, unit);
            return out.push(b':');
        }
        let count = unit.count(time);
        if self.thousands != Some((count / 1000, unit)) {
            self.advance(time, unit);
        }
        let [hundreds, tens, ones] = three_digits(count % 1000);
        self.text.append_to(out);
        out.extend_from_slice(&[hundreds, tens, ones, b':']);
    }

    #[inline(never)]
    fn advance(&mut self, time: u64, unit: TimeUnit) {
        self.thousands = Some((unit.count(time) / 1000, unit));
        self.scratch.clear();
        self.scratch.push(b' ');
        timestamp(&mut self.scratch, time, unit);
        self.text = Snippet::new(&self.scratch[..self.scratch.len() - 3]);
    }
}

/// A number below 1000, with leading zeros.
#[inline]
pub fn three_digits(value: u64) -> [u8; 3] {
    static DIGITS: [[u8; 3]; 1000] = {
        let mut table = [[b'0'; 3]; 1000];
        let mut value = 0;
        while value < table.len() {
            table[value][0] += (value / 100) as u8;
            table[value][1] += (value / 10 % 10) as u8;
            table[value][2] += (value % 10) as u8;
            value += 1;
        }
        table
    };
    DIGITS[value as usize]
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
