//! A line of function_graph. Each of its columns can be turned off.
//!
//! ```text
//! 384.905506 |   1)   ping-1556    |  d..2 | + 15.986 us   |    callee(); /* = 0x0 */
//! ```

use super::super::columns::{Flags, Task, is_delay_mark};
use super::super::place::is_place;
use super::super::scan::{Scanner, split_once};

/// A task's column is 14 wide, unless a long pid stretches it.
const WIDEST_TASK: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in super::super) enum Action<'a> {
    Enter {
        function: &'a [u8],
    },
    Leaf {
        function: &'a [u8],
        value: Option<u64>,
    },
    Exit {
        function: Option<&'a [u8]>,
        value: Option<u64>,
    },
    /// Another event, or a marker.
    Comment(&'a [u8]),
    /// The banner between two tasks.
    Switch {
        previous: Task<'a>,
        next: Task<'a>,
    },
    /// The arrow at an interrupt's start or end.
    Arrow,
}

#[derive(Debug, Clone, Copy)]
pub(in super::super) struct GraphLine<'a> {
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub task: Option<Task<'a>>,
    pub flags: Option<Flags>,
    pub duration: Option<u64>,
    /// Whether it has any column, without which it could as well be a line of C.
    pub has_columns: bool,
    /// `None` where a web page or a mail program has taken the indentation away.
    pub depth: Option<usize>,
    pub action: Action<'a>,
}

impl<'a> GraphLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut rest = Scanner(line);
        // The blanks that the kernel puts after the last column.
        let mut margin = 0;
        let absolute = column(&mut rest, b"|", |text| {
            let has_fraction = text.0.iter().find(|byte| !byte.is_ascii_digit()) == Some(&b'.');
            text.scaled(9).filter(|_| has_fraction)
        });
        let relative = column(&mut rest, b"us |", |text| {
            let micros = text.decimal().filter(|_| text.0.starts_with(b" us"))?.checked_mul(1000);
            // A duration of a second or more has no fraction either, but is the last column.
            let later = Scanner(text.0.get(6..)?).take_while(|byte| !b"(}/".contains(&byte));
            micros.filter(|_| later.contains(&b'|') || later.contains(&b')'))
        });
        let time = absolute.or(relative).inspect(|_| margin = 2);
        let cpu =
            column(&mut rest, b")", |text| text.decimal()?.try_into().ok()).inspect(|_| margin = 1);
        let task = rest.attempt(|text| {
            text.blanks();
            let mut bars = (0..text.0.len().min(WIDEST_TASK)).filter(|&at| text.0[at] == b'|');
            let (task, bar) = bars.find_map(|bar| Some((Task::parse(&text.0[..bar])?, bar)))?;
            text.0 = &text.0[bar + 1..];
            Some(task)
        });
        // Older kernels let the duration follow the flags without a bar.
        let flags = rest.attempt(|text| {
            text.blanks();
            let flags = Flags::scan(text).filter(|_| text.peek() == Some(b' '))?;
            text.eat(b" |");
            Some(flags)
        });
        if task.is_some() || flags.is_some() {
            margin = 1;
        }
        let duration =
            column(&mut rest, b"|", |text| {
                text.take_while(|byte| is_delay_mark(byte) || byte == b' ');
                Some(text.attempt(|text| {
                    text.scaled(3).filter(|_| text.blanks() > 0 && text.eat(b"us"))
                }))
            });
        let duration = duration.inspect(|_| margin = 2).flatten();
        let depth = rest.blanks().checked_sub(margin).map(|blanks| blanks / 2);
        let action = Action::parse(rest.0)?;
        Some(Self { time, cpu, task, flags, duration, has_columns: margin > 0, depth, action })
    }
}

/// What `read` finds between blanks, if `end` follows.
#[inline]
fn column<'a, T>(
    line: &mut Scanner<'a>,
    end: &[u8],
    read: impl FnOnce(&mut Scanner<'a>) -> Option<T>,
) -> Option<T> {
    line.attempt(|line| {
        line.blanks();
        let value = read(line)?;
        line.blanks();
        line.expect(end).map(|()| value)
    })
}

impl<'a> Action<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        if let Some(comment) = text.strip_prefix(b"/*") {
            return Some(Self::Comment(comment.strip_suffix(b"*/")?.trim_ascii()));
        }
        if text.starts_with(b"==========>") || text.starts_with(b"<==========") {
            return Some(Self::Arrow);
        }
        let (code, comment) = match split_once(text, b"/*") {
            Some((code, comment)) => {
                (code.trim_ascii_end(), comment.strip_suffix(b"*/")?.trim_ascii())
            }
            None => (text, &b""[..]),
        };
        // `f = 0x0`, or since Linux 6.13 `<-caller ret=0x0`.
        let (before_value, value) = match memchr::memrchr(b'=', comment) {
            Some(sign) => {
                (&comment[..sign], Scanner(comment[sign + 1..].trim_ascii_start()).integer())
            }
            None => (comment, None),
        };
        if code == b"}" {
            let function =
                before_value.strip_suffix(b" ret").unwrap_or(before_value).trim_ascii_end();
            let is_named = !function.is_empty() && function != b"ret";
            return (!is_named || is_place(function))
                .then_some(Self::Exit { function: is_named.then_some(function), value });
        }
        let function = Scanner(code).take_while(|byte| byte != b'(');
        if code.ends_with(b") {") && is_place(function) {
            return Some(Self::Enter { function });
        }
        if code.ends_with(b");") && is_place(function) {
            return Some(Self::Leaf { function, value });
        }
        let (previous, next) = split_once(text, b" => ")?;
        Some(Self::Switch { previous: Task::parse(previous)?, next: Task::parse(next)? })
    }
}
