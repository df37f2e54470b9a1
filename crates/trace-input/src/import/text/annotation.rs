//! The lines that a tracer or a report writes around its events.

use trace_format::Lost;

use super::columns::is_delay_mark;
use super::scan::{Scanner, contains, split_once};

/// The lines around a graph's banner are longer.
const DUMP_RULE_LENGTH: usize = 33;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Annotation<'a> {
    /// `# tracer: nop`, which starts a text.
    Tracer(&'a [u8]),
    /// `# entries-in-buffer/entries-written: 508/10000   #P:2`
    Entries {
        kept: u64,
        written: u64,
        cpus: Option<u64>,
    },
    /// A report's `cpus=2`.
    Cpus(u64),
    /// `##### CPU 1 buffer started ####`, which is written only if a buffer overflowed.
    BufferStarted,
    Lost {
        instance: &'a [u8],
        cpu: u32,
        count: Lost,
    },
    /// `Dumping ftrace buffer:`, with the instance if it names one.
    DumpStart(&'a [u8]),
    EmptyDump,
    /// The line of dashes above and below a dump.
    DumpRule,
    /// The kernel's log, or its reader, could not keep up.
    MessagesDropped,
    /// A legend, or anything else that says nothing about the events.
    Other,
}

impl<'a> Annotation<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii();
        if let Some(tracer) = tracer_in(line) {
            return Some(Self::Tracer(tracer));
        }
        let is = |start: &[u8]| line.starts_with(start);
        Self::entries(line).or_else(|| Self::lost(line)).or_else(|| Self::dump(line)).or_else(
            || {
                Some(match line {
                    [] => Self::Other,
                    _ if is(b"##### CPU ") => Self::BufferStarted,
                    _ if is(b"#") => Self::Other,
                    _ if is(b"cpus=") => Self::Cpus(Scanner(&line[5..]).decimal()?),
                    _ if line == [b'-'; DUMP_RULE_LENGTH] => Self::DumpRule,
                    _ if line.iter().all(|&byte| byte == b'-') => Self::Other,
                    _ if is(b"(ftrace buffer empty)") => Self::EmptyDump,
                    _ if is(b"** ") && contains(line, b" printk messages dropped") => {
                        Self::MessagesDropped
                    }
                    _ if is(b"Missed ") && line.ends_with(b" kernel messages") => {
                        Self::MessagesDropped
                    }
                    _ if is(b"/dev/kmsg buffer overrun") => Self::MessagesDropped,
                    _ if is_legend(line) => Self::Other,
                    _ if is(b"version = ") || is(b"(Overruns: ") => Self::Other,
                    _ if is(b"CPU ") && line.ends_with(b" is empty") => Self::Other,
                    _ => return None,
                })
            },
        )
    }

    fn entries(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix(b"#").unwrap_or(line).trim_ascii_start();
        let mut counts = Scanner(match line.strip_prefix(b"entries-in-buffer/entries-written:") {
            Some(counts) => counts.trim_ascii_start(),
            None => split_once(line.strip_prefix(b"latency:")?, b"#")?.1,
        });
        let (kept, (), written) = (counts.decimal()?, counts.expect(b"/")?, counts.decimal()?);
        let cpus = split_once(counts.0, b"#P:").and_then(|(_, count)| Scanner(count).decimal());
        Some(Self::Entries { kept, written, cpus })
    }

    /// The kernel's `CPU:1 [LOST 5 EVENTS]`, or a report's `two: CPU:1 [5 EVENTS DROPPED]`.
    fn lost(line: &'a [u8]) -> Option<Self> {
        let (before, rest) = split_once(line, b"CPU:")?;
        let mut rest = Scanner(rest);
        let cpu = rest.decimal()?.try_into().ok()?;
        rest.expect(b" [")?;
        rest.eat(b"LOST ");
        let count = rest.decimal().map_or(Lost::Unknown, Lost::Counted);
        let instance = before.trim_ascii().strip_suffix(b":").filter(|name| !name.contains(&b' '));
        matches!(rest.0.trim_ascii_start(), b"EVENTS]" | b"EVENTS DROPPED]").then_some(Self::Lost {
            instance: instance.unwrap_or_default(),
            cpu,
            count,
        })
    }

    fn dump(line: &'a [u8]) -> Option<Self> {
        let which = split_once(line, b"Dumping ftrace ")?.1.strip_suffix(b"buffer:")?;
        Some(Self::DumpStart(which.strip_prefix(b"instance ").unwrap_or_default().trim_ascii()))
    }
}

/// Whether this is a line of a header that has lost its comment signs.
fn is_legend(line: &[u8]) -> bool {
    let words = [
        &b"TASK-PID"[..],
        b"FUNCTION CALLS",
        b"--=> ",
        b"_-=> ",
        b"| time ",
        b" latency trace v",
        b"| task: ",
    ];
    let drawing = line.strip_suffix(b"delay").unwrap_or(line);
    drawing.iter().all(|byte| b"|/\\ ".contains(byte))
        || words.iter().any(|word| contains(line, word))
}

/// A prompt may come first, and a commit message has lost the comment sign.
pub(super) fn tracer_in(line: &[u8]) -> Option<&[u8]> {
    let (before, name) = split_once(line, b"tracer: ")?;
    let before = before.trim_ascii();
    let is_name = name.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_');
    (is_name && (before.is_empty() || before.ends_with(b"#"))).then_some(name)
}

/// Whether a line that cannot be read was most likely written by a tracer.
pub(super) fn resembles_event(line: &[u8]) -> bool {
    let is_digits = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
    let has_column = (0..line.len().min(256)).any(|at| match &line[at..] {
        [b' ', b'[', a, b, c, b']', rest @ ..] => {
            is_digits(&[*a, *b, *c]) && !rest.starts_with(b":")
        }
        [b'0'..=b'9', b'u', b's', mark, b':', ..] => *mark == b' ' || is_delay_mark(*mark),
        [b'0'..=b'9', b' ', b'u', b's', rest @ ..] => rest.trim_ascii_start().starts_with(b"|"),
        [b'0'..=b'9', b')', b' ', b' ', rest @ ..] => rest.trim_ascii_start().starts_with(b"|"),
        [b'(', b')', b';', ..] | [b'(', b')', b' ', b'{', ..] => line.contains(&b'|'),
        _ => false,
    });
    has_column
        || [&b" prev_pid="[..], b" next_pid=", b" target_cpu="].iter().any(|it| contains(line, it))
}
