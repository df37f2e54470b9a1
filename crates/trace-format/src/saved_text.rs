//! Text as people save it: in any encoding and with any line ends, through terminals and loggers.

mod prefix;

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// The longest line that is read. The kernel's own are shorter than one sub-buffer.
pub const LONGEST_LINE: usize = 1 << 20;
const READ_SIZE: usize = 64 << 10;

/// Turns UTF-16 with a byte order mark into UTF-8, and drops the mark. Other bytes pass unchanged.
pub fn decode<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// What [`Lines::advance`] has come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advance {
    /// A line.
    Line,
    /// A line past [`LONGEST_LINE`]. It reads as empty, and the next call skips the rest of it.
    TooLong,
    /// The end of the text.
    End,
}

/// One line, without what terminals and loggers add to it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Line<'a> {
    /// The text, with its indentation and without blanks at its end.
    pub text: &'a [u8],
    /// The same with its prefix.
    pub whole: &'a [u8],
    /// Its number, from 1.
    pub number: u64,
    /// Its length with its prefix, and without the blanks at its end.
    pub width: usize,
    /// The number of those blanks.
    pub end_blanks: usize,
    /// Whether its prefix says that it comes from the kernel's log.
    pub is_from_kernel_log: bool,
    /// False for a last line that no line end follows.
    pub is_ended: bool,
}

impl Line<'_> {
    /// Whether a terminal of a usual width may have broken the line here, even inside a word.
    #[inline]
    pub fn fills_terminal(&self) -> bool {
        matches!(self.width + self.end_blanks, 80 | 120 | 132)
    }

    /// Whether this is a shell's prompt, with or without a command.
    pub fn is_prompt(&self) -> bool {
        let is_sign = |byte: &u8| matches!(byte, b'#' | b'$');
        self.text.last().is_some_and(is_sign)
            || self.text.windows(2).any(|pair| is_sign(&pair[0]) && pair[1] == b' ')
    }
}

/// Splits a text into [`Line`]s, in memory that does not grow with it.
pub struct Lines<R> {
    source: DecodeReaderBytes<R, Vec<u8>>,
    buffer: Vec<u8>,
    /// The part of the buffer that has been read and not yet split.
    unsplit: Range<usize>,
    text: Range<usize>,
    /// The current line, but for its text.
    line: Line<'static>,
    is_skipping: bool,
    follows_return: bool,
}

impl<R: Read> Lines<R> {
    /// Stands ahead of the first line.
    pub fn new(bytes: R) -> Self {
        Self {
            source: decode(bytes),
            buffer: Vec::new(),
            unsplit: 0..0,
            text: 0..0,
            line: Line::default(),
            is_skipping: false,
            follows_return: false,
        }
    }

    /// The line that the last [`advance`](Self::advance) came to.
    #[inline]
    pub fn current(&self) -> Line<'_> {
        let whole = &self.buffer[self.text.end - self.line.width..self.text.end];
        Line { text: &self.buffer[self.text.clone()], whole, ..self.line }
    }

    /// Moves to the next line.
    pub fn advance(&mut self) -> io::Result<Advance> {
        (self.text, self.line.width) = (0..0, 0);
        let mut searched = 0;
        loop {
            let start = self.unsplit.start;
            let rest = &self.buffer[start + searched..self.unsplit.end];
            if let Some(length) = memchr::memchr2(b'\n', b'\r', rest) {
                let end = start + searched + length;
                (self.unsplit.start, searched) = (end + 1, 0);
                // A serial console ends its lines with one or two returns and a line feed.
                let is_same_end = self.follows_return && end == start;
                self.follows_return = self.buffer[end] == b'\r';
                if !std::mem::take(&mut self.is_skipping) && !is_same_end {
                    return Ok(self.stand_on(start..end, true));
                }
                continue;
            }
            if self.is_skipping {
                self.unsplit = 0..0;
            } else if self.unsplit.len() > LONGEST_LINE {
                self.is_skipping = true;
                self.line.number += 1;
                return Ok(Advance::TooLong);
            }
            searched = self.unsplit.len();
            if self.fill()? == 0 {
                let last = std::mem::take(&mut self.unsplit);
                return Ok(if last.is_empty() { Advance::End } else { self.stand_on(last, false) });
            }
        }
    }

    fn fill(&mut self) -> io::Result<usize> {
        if self.unsplit.start > 0 {
            self.buffer.copy_within(self.unsplit.clone(), 0);
            self.unsplit = 0..self.unsplit.len();
        }
        self.buffer.resize(self.buffer.len().max(self.unsplit.end + READ_SIZE), 0);
        loop {
            match self.source.read(&mut self.buffer[self.unsplit.end..][..READ_SIZE]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|count| self.unsplit.end += count),
            }
        }
    }

    #[inline]
    fn stand_on(&mut self, place: Range<usize>, is_ended: bool) -> Advance {
        self.line = Line { number: self.line.number + 1, is_ended, ..Line::default() };
        if place.len() > LONGEST_LINE {
            return Advance::TooLong;
        }
        let line = &mut self.buffer[place.clone()];
        // Without an early exit, the compiler checks many bytes at a time.
        let is_plain =
            line.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
        let length = if is_plain { line.len() } else { drop_controls(line) };
        let line = line[..length].trim_ascii_end();
        let (text, is_from_kernel_log) = prefix::strip(line);
        let end = place.start + line.len();
        self.text = end - text.len()..end;
        self.line = Line {
            width: line.len(),
            end_blanks: length - line.len(),
            is_from_kernel_log,
            ..self.line
        };
        Advance::Line
    }
}

impl<R> fmt::Debug for Lines<R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Lines").field("number", &self.line.number).finish_non_exhaustive()
    }
}

/// Takes out escape sequences, control characters other than tabs, and invisible characters. Gives
/// the length of what is left.
fn drop_controls(line: &mut [u8]) -> usize {
    let (mut read, mut length) = (0, 0);
    while read < line.len() {
        let through = |rest: &[u8], is_last: fn(&u8) -> bool| {
            rest.iter().position(is_last).map_or(rest.len(), |last| last + 1)
        };
        let (used, kept) = match &line[read..] {
            [0x1b, b'[', rest @ ..] => {
                (2 + through(rest, |byte| matches!(byte, b'@'..=b'~')), None)
            }
            [0x1b, b']', rest @ ..] => (2 + through(rest, |byte| matches!(byte, 7 | b'\\')), None),
            [0x1b, ..] => (2, None),
            // A no-break space, as a web page has in place of indentation.
            [0xc2, 0xa0, ..] => (2, Some(b' ')),
            [0xe2, 0x80, 0x80..=0x8a | 0xaf, ..] => (3, Some(b' ')),
            [0xc2, 0x80..=0x9f, ..] => (2, None),
            [0xef, 0xbb, 0xbf, ..] | [0xe2, 0x80, 0x8b, ..] => (3, None),
            [byte, ..] if *byte == b'\t' || !byte.is_ascii_control() => (1, Some(*byte)),
            _ => (1, None),
        };
        read += used;
        if let Some(byte) = kept {
            line[length] = byte;
            length += 1;
        }
    }
    length
}
