//! Remembers how recent text lines began: task, CPU, time and event name.
//!
//! Within a millisecond, most lines begin like an earlier one but for the time's last three digits.

use std::ops::Range;

use trace_analysis::NameId;
use trace_format::print::number::three_digits;
use trace_format::print::snippet::append_prefix;

use super::Line;

const SLOTS: usize = 64;
const LONGEST: usize = 80;

/// The stream, the event's type, the task and its name.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(usize, u16, i32, Option<NameId>);

impl Key {
    #[inline(always)]
    fn of(line: &Line<'_>) -> Self {
        Self(line.slot, line.event.id(), line.event.pid(), line.notes.learnt_name)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.0.wrapping_mul(9).wrapping_add(self.1.into()) % SLOTS
    }
}

#[derive(Clone)]
struct Head {
    key: Key,
    /// The times that differ only in their microseconds.
    times: Range<u64>,
    text: [u8; LONGEST],
    length: u8,
    /// The place of the time's last three digits, which a colon follows.
    digits: u8,
}

pub struct Heads(Box<[Head; SLOTS]>);

impl Default for Heads {
    fn default() -> Self {
        let empty =
            Head { key: Key(0, 0, 0, None), times: 0..0, text: [0; LONGEST], length: 0, digits: 0 };
        Self(Box::new(std::array::repeat(empty)))
    }
}

impl Heads {
    /// Appends the line's head, if it is known.
    #[inline(always)]
    pub fn append(&self, line: &Line<'_>, out: &mut Vec<u8>) -> bool {
        let (key, time) = (Key::of(line), line.event.timestamp());
        let head = &self.0[key.slot()];
        if head.key != key || !head.times.contains(&time) {
            return false;
        }
        let at = out.len() + usize::from(head.digits);
        append_prefix(out, &head.text, head.length.into());
        let digits = three_digits((time - head.times.start) as u32 / 1000);
        out[at..at + 4].copy_from_slice(&(digits | u32::from(b':') << 24).to_le_bytes());
        true
    }

    /// `text` is the line's head, whose time ends with the colon before `time_end`.
    pub fn remember(&mut self, line: &Line<'_>, times: Range<u64>, text: &[u8], time_end: usize) {
        let key = Key::of(line);
        let head = &mut self.0[key.slot()];
        let Some(start) = head.text.get_mut(..text.len()) else { return };
        start.copy_from_slice(text);
        (head.key, head.times) = (key, times);
        (head.length, head.digits) = (text.len() as u8, time_end as u8 - 4);
    }
}
