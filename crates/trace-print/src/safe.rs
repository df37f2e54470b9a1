//! Keeps a trace's bytes from driving the terminal.

use std::borrow::Cow;

use trace_format::print::number;

const BLOCK: usize = 16;

/// Whether `c` drives a terminal, breaks a line, or changes the direction of the text after it.
#[inline]
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Rewrites the control characters and invalid UTF-8 in `out[start..]` as `\x1b`. Tabs and
/// newlines stay.
#[inline]
pub fn tame(out: &mut Vec<u8>, start: usize) {
    // Looking back over earlier text lets a short tail be checked as one block.
    let checked = &out[start.min(out.len().saturating_sub(BLOCK))..];
    if !is_plain_ascii(checked) {
        tame_slowly(out, start);
    }
}

/// Appends a name, which must also stay on its line.
#[inline]
pub fn name(out: &mut Vec<u8>, text: &[u8]) {
    if text.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        out.extend_from_slice(text);
    } else {
        escape(out, text, |_| false);
    }
}

/// `text` on one line, with its control characters written as `\x1b`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(|c: char| is_control(c) && c != '\t') {
        return Cow::Borrowed(text);
    }
    let mut safe = Vec::new();
    escape(&mut safe, text.as_bytes(), |c| c == '\t');
    Cow::Owned(String::from_utf8_lossy(&safe).into_owned())
}

#[inline]
fn is_plain_ascii(text: &[u8]) -> bool {
    // Written without branches, so that a block is one vector operation.
    let suspect = |any: u8, &byte: &u8| {
        any | u8::from((byte.wrapping_sub(b' ') > b'~' - b' ') & (byte.wrapping_sub(b'\t') > 1))
    };
    let Some(last) = text.last_chunk::<BLOCK>() else {
        return text.iter().fold(0, suspect) == 0;
    };
    let is_plain = |block: &[u8; BLOCK]| block.iter().fold(0, suspect) == 0;
    is_plain(last) && text.as_chunks::<BLOCK>().0.iter().all(is_plain)
}

#[cold]
fn tame_slowly(out: &mut Vec<u8>, start: usize) {
    let is_layout = |c| c == '\n' || c == '\t';
    let is_safe = |text: &str| text.chars().all(|c| !is_control(c) || is_layout(c));
    if !str::from_utf8(&out[start..]).is_ok_and(is_safe) {
        let text = out.split_off(start);
        escape(out, &text, is_layout);
    }
}

fn escape(out: &mut Vec<u8>, text: &[u8], keeps: impl Fn(char) -> bool) {
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_control(c) && !keeps(c) {
                code(out, c.into());
            } else {
                out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        for &byte in chunk.invalid() {
            code(out, byte.into());
        }
    }
}

fn code(out: &mut Vec<u8>, value: u64) {
    let (prefix, digits) = if value > 0xff { (b"\\u", 4) } else { (b"\\x", 2) };
    out.extend_from_slice(prefix);
    number::hex_padded(out, value, digits, b'0');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("a\x1b[2J\u{9b}\né"), "a\\x1b[2J\\x9b\\x0aé");
    }

    #[test]
    fn a_control_byte_is_found_at_every_position() {
        for length in 1..50 {
            for position in 0..length {
                let mut out = vec![b'a'; 3 + length];
                out[3 + position] = 0x1b;
                tame(&mut out, 3);
                let (before, after) = ("a".repeat(3 + position), "a".repeat(length - position - 1));
                assert_eq!(out, format!("{before}\\x1b{after}").as_bytes());
            }
        }
    }

    #[test]
    fn text_and_layout_stay_and_the_rest_is_escaped() {
        let mut out = b"\xc3\xa9\t\n\r\x7f\xc2\x9b\xff".to_vec();
        tame(&mut out, 0);
        assert_eq!(out, "é\t\n\\x0d\\x7f\\x9b\\xff".as_bytes());
    }
}
