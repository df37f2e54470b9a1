//! What dmesg, journalctl, terminal programs, logcat, docker and mail put ahead of each line.
//!
//! Each function gives what follows its prefix. One blank belongs to the prefix, and the rest is
//! the line's own indentation.

/// Loggers wrap each other, but not without end.
const MOST_PREFIXES: usize = 12;
const MONTHS: &[u8] = b"JanFebMarAprMayJunJulAugSepOctNovDec";

/// The line without its prefixes, and whether one of them is the kernel log's.
#[inline]
pub(super) fn strip(mut line: &[u8]) -> (&[u8], bool) {
    let mut is_from_kernel_log = false;
    for _ in 0..MOST_PREFIXES {
        let Some((rest, is_kernels)) = one_prefix(line) else { break };
        line = rest.strip_prefix(b" ").unwrap_or(rest);
        is_from_kernel_log |= is_kernels;
    }
    (line, is_from_kernel_log)
}

#[inline]
fn one_prefix(line: &[u8]) -> Option<(&[u8], bool)> {
    let text = line.trim_ascii_start();
    let is_indented = text.len() < line.len();
    let other = |rest| (rest, false);
    let kernels = |rest| (rest, true);
    match text.first()? {
        b'[' => bracketed(text).map(with_sender),
        // systrace calls a task without a name `<4581>-4581`.
        b'<' => shape(text, b"<9>").filter(|rest| shape(rest, b"-9").is_none()).map(kernels),
        b'>' if line.len() - text.len() < 2 => Some(other(&text[1..])),
        b'0'..=b'9' => (time_stamp(text).map(other).map(with_sender))
            .or_else(|| shape(text, b"9,9,9,").and_then(|rest| after(rest, b';', 32)).map(kernels))
            .or_else(|| shape(text, b"9\t").map(other)),
        _ if is_indented => None,
        _ => (syslog(text).or_else(|| logcat_tag(text).map(other)))
            .or_else(|| shape(text, b"kern :").and_then(|rest| after(rest, b':', 8)).map(kernels))
            .or_else(|| compose_service(text).map(other)),
    }
}

/// Matches `pattern`, in which `9` is a number, `w` a word, and a blank one or more blanks.
fn shape<'a>(text: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
    pattern.iter().try_fold(text, |text, wanted| {
        let length = match wanted {
            b'9' => text.iter().take_while(|byte| byte.is_ascii_digit()).count(),
            b'w' => text.iter().take_while(|byte| **byte != b' ').count(),
            b' ' => text.iter().take_while(|byte| **byte == b' ').count(),
            _ => usize::from(text.first() == Some(wanted)),
        };
        (length > 0).then(|| &text[length..])
    })
}

/// What follows the first `byte`, if that is among the first `within`.
fn after(text: &[u8], byte: u8, within: usize) -> Option<&[u8]> {
    Some(&text[text.iter().take(within).position(|found| *found == byte)? + 1..])
}

/// dmesg's `[   51.100002]`, `[    C1]` and `[Fri Dec 25 19:38:48 2026]`, and a terminal's time.
fn bracketed(text: &[u8]) -> Option<(&[u8], bool)> {
    let rest = after(text, b']', 48)?;
    let inner = text[1..text.len() - rest.len() - 1].trim_ascii();
    let is = |pattern: &&[u8]| shape(inner, pattern) == Some(b"");
    if [&b"9.9"[..], b"+9.9", b"T9", b"C9", b"w w 9 9:9:9 9", b"9.9 < 9.9>"].iter().any(is) {
        return Some((rest, true));
    }
    let has_time = (0..inner.len()).any(|at| shape(&inner[at..], b"9:9").is_some());
    (has_time || inner.first()?.is_ascii_digit() && !rest.starts_with(b"-"))
        .then_some((rest, false))
}

/// A date, a time of day, or both in one word.
fn time_stamp(text: &[u8]) -> Option<&[u8]> {
    let is_stamp =
        |byte: &&u8| matches!(byte, b'0'..=b'9' | b'T' | b'Z' | b'+'..=b'/' | b':' | b'_');
    let (word, rest) = text.split_at(text.iter().take_while(is_stamp).count());
    let is_epoch = word.len() > 12 && shape(word, b"9.9") == Some(b"") && !rest.starts_with(b" |");
    let is_date =
        [&b"9-9-9"[..], b"9/9/9", b"9.9.9", b"9:9:9"].iter().any(|it| shape(word, it).is_some());
    let is_logcat_date = shape(text, b"9-9 9:9:9").is_some();
    ((is_epoch || is_date || is_logcat_date) && matches!(rest, [] | [b' ' | b'\t', ..]))
        .then_some(rest)
}

/// Takes off what may follow a time: journalctl's host and program, logcat's ids and tag, a
/// container's stream, or a separator.
fn with_sender((rest, is_kernels): (&[u8], bool)) -> (&[u8], bool) {
    if let Some(rest) = shape(rest, b" w kernel:") {
        return (rest, true);
    }
    let threadtime = shape(rest, b" 9 9 w ").filter(|_| {
        matches!(shape(rest, b" 9 9 "), Some([b'V' | b'D' | b'I' | b'W' | b'E' | b'F', b' ', ..]))
    });
    if let Some(text) = threadtime.and_then(|tag| after(tag, b':', 64)) {
        return (text, shape(rest, b" 0 0 ").is_some());
    }
    let program = shape(rest, b" w ").and_then(|name| {
        let pid = after(name, b'[', 32)?;
        shape(pid, b"9]:").filter(|_| !name[..name.len() - pid.len()].contains(&b' '))
    });
    let separators = [&b" stdout F"[..], b" stderr F", b" ->", b" |"];
    let separator = || separators.iter().find_map(|separator| rest.strip_prefix(*separator));
    (program.or_else(separator).unwrap_or(rest), is_kernels)
}

/// `Dec 25 19:38:48 board kernel:`
fn syslog(text: &[u8]) -> Option<(&[u8], bool)> {
    let (month, rest) = text.split_at_checked(3)?;
    let time = shape(rest, b" 9 ").filter(|_| MONTHS.chunks(3).any(|known| known == month))?;
    let rest = time_stamp(time)?;
    match with_sender((rest, false)) {
        (text, _) if text.len() == rest.len() => {
            Some((shape(rest, b" w ").and_then(|tag| after(tag, b':', 32)).unwrap_or(rest), false))
        }
        found => Some(found),
    }
}

/// `I/ftrace  ( 1234):`
fn logcat_tag(text: &[u8]) -> Option<&[u8]> {
    let [b'V' | b'D' | b'I' | b'W' | b'E' | b'F', b'/', tag @ ..] = text else { return None };
    shape(after(tag, b'(', 64)?.trim_ascii_start(), b"9):")
}

/// docker compose's `board-1  |`. A graph's task column looks like it, but has a larger number.
fn compose_service(text: &[u8]) -> Option<&[u8]> {
    let rest = shape(text, b"w |")?;
    let name = text[..text.len() - rest.len() - 1].trim_ascii_end();
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    (name[0].is_ascii_alphabetic() && digits < 3).then_some(rest)
}
