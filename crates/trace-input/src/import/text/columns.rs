//! The columns that start an event's line: task, thread group, CPU, flags and time.
//!
//! ```text
//!         bash-74      (     74) [000] d..2.    34.587060: BODY
//!         bash-74        0d..2. 34587060us+: BODY
//! two:    bash-74    [000]    34.587060321: BODY
//! ```

use super::scan::{Scanner, is_blank};

/// The width to which a task's name is padded, in the usual layout and in the latency layout.
const WIDE_NAME: usize = 16;
const NARROW_NAME: usize = 8;
/// How far into a line its pid is looked for. An instance's name may come first.
const LATEST_PID: usize = 320;

const IRQS_OFF: u8 = 0x01;
const UNSUPPORTED_OR_LAZY: u8 = 0x02;
const NEED_RESCHED: u8 = 0x04;
const HARD_IRQ: u8 = 0x08;
const SOFT_IRQ: u8 = 0x10;
const PREEMPT_RESCHED: u8 = 0x20;
const NMI: u8 = 0x40;
const BOTTOM_HALVES_OFF: u8 = 0x80;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Flags {
    pub bits: u8,
    pub preempt_count: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Task<'a> {
    pub name: &'a [u8],
    pub pid: i32,
}

#[derive(Debug)]
pub(super) struct Columns<'a> {
    /// Empty for the top buffer.
    pub instance: &'a [u8],
    pub task: Task<'a>,
    /// Whether this layout cuts names short.
    pub is_narrow: bool,
    pub tgid: Option<i32>,
    pub cpu: u32,
    pub flags: Option<Flags>,
    pub time: u64,
    /// Whether the time is a bare count, as under the `counter` and `x86-tsc` clocks.
    pub counts_ticks: bool,
    pub body: &'a [u8],
}

impl<'a> Columns<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        // A name may hold dashes, so try each until what follows makes sense.
        let mut dashes = memchr::memchr_iter(b'-', &line[..line.len().min(LATEST_PID)]);
        dashes.find_map(|dash| Self::parse_from(&line[..dash], Scanner(&line[dash + 1..])))
    }

    #[inline]
    fn parse_from(before_pid: &'a [u8], mut line: Scanner<'a>) -> Option<Self> {
        let pid = line.decimal()?.try_into().ok()?;
        (line.blanks() > 0).then_some(())?;
        let mut tgid = None;
        if line.eat(b"(") {
            line.take_while(|byte| byte == b' ' || byte == b'-');
            tgid = line.decimal().and_then(|tgid| tgid.try_into().ok());
            line.expect(b")")?;
            line.blanks();
        }
        let is_narrow = !line.eat(b"[");
        let cpu = line.decimal()?.try_into().ok()?;
        if !is_narrow {
            line.expect(b"]")?;
            line.blanks();
        }
        let flags = Flags::scan(&mut line);
        if is_narrow && flags.is_none() {
            return None;
        }
        line.blanks();
        let (time, counts_ticks) = scan_time(&mut line)?;
        line.expect(b":")?;
        line.blanks();
        // `report --ts-diff`
        line.attempt(|line| line.expect(b"(+").and(line.integer()).and(line.expect(b")")));
        line.blanks();
        let (instance, name) =
            split_name(before_pid, if is_narrow { NARROW_NAME } else { WIDE_NAME });
        let task = match name {
            b"<...>-" if pid == 1 => Task { name: b"<...>", pid: -1 },
            _ => Task { name, pid },
        };
        Some(Self { instance, task, is_narrow, tgid, cpu, flags, time, counts_ticks, body: line.0 })
    }
}

/// `34.587060`, `34587060us+` or a count of ticks.
#[inline]
fn scan_time(line: &mut Scanner<'_>) -> Option<(u64, bool)> {
    let mut ahead = *line;
    let whole = ahead.decimal()?;
    if ahead.peek() == Some(b'.') {
        return Some((line.scaled(9)?, false));
    }
    *line = ahead;
    if !line.eat(b"us") {
        return Some((whole, true));
    }
    line.take_while(|byte| is_blank(byte) || is_delay_mark(byte));
    Some((whole.checked_mul(1000)?, false))
}

/// Whether the kernel marks long delays with this.
#[inline]
pub(super) fn is_delay_mark(byte: u8) -> bool {
    matches!(byte, b'+' | b'!' | b'#' | b'*' | b'@' | b'$')
}

/// Splits a report's instance from the task's name, which is aligned to the right in `width`
/// columns. Other text ahead of those columns is a logger's.
#[inline]
fn split_name(text: &[u8], width: usize) -> (&[u8], &[u8]) {
    let (before, name) = text.split_at(text.len().saturating_sub(width));
    // Android's tools write longer names, without padding.
    if before.is_empty() || !(before.ends_with(b" ") || name.starts_with(b" ")) {
        return (b"", text.trim_ascii_start());
    }
    let instance = before.trim_ascii().strip_suffix(b":").filter(|name| !name.contains(&b' '));
    match instance {
        Some(instance) => (instance, name.trim_ascii_start()),
        None if name.starts_with(b" ") || width == NARROW_NAME => (b"", name.trim_ascii_start()),
        None => (b"", text.trim_ascii_start()),
    }
}

impl<'a> Task<'a> {
    /// `bash-74`, with any blanks around it.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let dash = memchr::memrchr(b'-', text)?;
        let mut digits = Scanner(&text[dash + 1..]);
        let pid = digits.decimal().filter(|_| digits.0.is_empty())?;
        Some(Self { name: &text[..dash], pid: pid.try_into().ok()? })
    }
}

impl Flags {
    /// Three to eight columns, such as `dNh4.`.
    #[inline]
    pub fn scan(line: &mut Scanner<'_>) -> Option<Self> {
        line.attempt(|line| {
            let columns = line.take_while(|byte| byte == b'.' || byte.is_ascii_alphanumeric());
            Self::parse(columns)
        })
    }

    #[inline]
    fn parse(columns: &[u8]) -> Option<Self> {
        let [interrupts, rescheduling, rest @ ..] = columns else { return None };
        let mut bits = match interrupts {
            b'.' => 0,
            b'd' => IRQS_OFF,
            b'D' => IRQS_OFF | BOTTOM_HALVES_OFF,
            b'b' => BOTTOM_HALVES_OFF,
            b'X' => UNSUPPORTED_OR_LAZY,
            _ => return None,
        };
        bits |= match rescheduling {
            b'.' | b'l' => 0,
            b'N' | b'B' => NEED_RESCHED | PREEMPT_RESCHED,
            b'n' | b'b' => NEED_RESCHED,
            b'p' | b'L' => PREEMPT_RESCHED,
            _ => return None,
        };
        // Real-time kernels put a column for lazy rescheduling third, and one for its depth sixth.
        let (context, depth, migrate) = match *rest {
            [b'.' | b'L', context, depth, _, migrate] => (context, depth, migrate),
            // A report adds a sixth column of its own, in which it writes a zero.
            [b'.' | b'L', context @ (b'.' | b'h' | b'H' | b's' | b'z' | b'Z'), depth, last]
                if last != b'0' =>
            {
                (context, depth, b'.')
            }
            [context] => (context, b'.', b'.'),
            [context, depth] => (context, depth, b'.'),
            [context, depth, migrate, ..] if rest.len() <= 6 => (context, depth, migrate),
            _ => return None,
        };
        bits |= match context {
            b'.' => 0,
            b's' => SOFT_IRQ,
            b'h' => HARD_IRQ,
            b'H' => HARD_IRQ | SOFT_IRQ,
            b'z' => NMI,
            b'Z' => NMI | HARD_IRQ,
            _ => return None,
        };
        let count =
            |digit: u8| if digit == b'.' { Some(0) } else { char::from(digit).to_digit(16) };
        Some(Self { bits, preempt_count: (count(depth)? | count(migrate)? << 4) as u8 })
    }
}
