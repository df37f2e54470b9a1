//! Lines of a saved text, without what editors, terminals and loggers add to them.

use std::io::{self, BufRead};

/// The kernel's lines are shorter than a page; the rest of a longer one is dropped.
const LONGEST_LINE: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

/// What a logger wrote before each of the kernel's lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Margin {
    None,
    /// A stamp in brackets, whose width may vary.
    Bracketed,
    /// A stamp of this many words.
    Words(usize),
    /// The quotation marks of an e-mail.
    Quoted,
}

#[derive(Debug)]
pub(super) struct Lines<R> {
    source: R,
    encoding: Encoding,
    margin: Margin,
    bytes: Vec<u8>,
    line: String,
    repeat: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(mut source: R) -> io::Result<Self> {
        let (encoding, mark) = match source.fill_buf()? {
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            [0xff, 0xfe, ..] => (Encoding::Utf16 { big_endian: false }, 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16 { big_endian: true }, 2),
            [1..=0x7f, 0, 1..=0x7f, 0, ..] => (Encoding::Utf16 { big_endian: false }, 0),
            [0, 1..=0x7f, 0, 1..=0x7f, ..] => (Encoding::Utf16 { big_endian: true }, 0),
            _ => (Encoding::Utf8, 0),
        };
        source.consume(mark);
        Ok(Self {
            source,
            encoding,
            margin: Margin::None,
            bytes: Vec::new(),
            line: String::new(),
            repeat: false,
        })
    }

    /// Moves to the next line. Returns false at the end of the text.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        if std::mem::take(&mut self.repeat) {
            return Ok(true);
        }
        self.bytes.clear();
        self.line.clear();
        let more = match self.encoding {
            Encoding::Utf8 => self.read_utf8()?,
            Encoding::Utf16 { big_endian } => self.read_utf16(big_endian)?,
        };
        if !self.line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            self.line = without_controls(&self.line);
        }
        Ok(more)
    }

    /// Makes the next [`advance`](Self::advance) stay on this line.
    pub(super) fn put_back(&mut self) {
        self.repeat = true;
    }

    /// The line, without its margin and the space around it.
    pub(super) fn current(&self) -> &str {
        let line = self.line.trim();
        match self.margin {
            Margin::None => line,
            Margin::Bracketed if line == "[...]" => line,
            Margin::Bracketed => line
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .map_or(line, |(_, rest)| rest.trim_start()),
            Margin::Words(count) => (0..count).fold(line, |rest, _| {
                rest.split_once(' ').map_or("", |(_, rest)| rest.trim_start())
            }),
            Margin::Quoted => line.trim_start_matches(['>', ' ']),
        }
    }

    /// Learns the margin from a header line whose own text starts at `column` of the current line.
    pub(super) fn note_margin(&mut self, column: usize) {
        if self.margin != Margin::None {
            return;
        }
        // A prompt may precede the first header line too, but it does not start like a stamp.
        let before = self.current()[..column].trim();
        let stamp_like = |c: char| c.is_ascii_digit() || " :.-/+,TZ|".contains(c);
        self.margin = if before.starts_with('[') && before.ends_with(']') {
            Margin::Bracketed
        } else if before.starts_with('>') {
            Margin::Quoted
        } else if !before.is_empty() && before.chars().all(stamp_like) {
            Margin::Words(before.split_whitespace().count())
        } else {
            Margin::None
        };
    }

    fn read_utf8(&mut self) -> io::Result<bool> {
        let mut more = false;
        loop {
            let available = self.source.fill_buf()?;
            if available.is_empty() {
                break;
            }
            more = true;
            let end = available.iter().position(|&b| b == b'\n' || b == b'\r');
            let part = &available[..end.unwrap_or(available.len())];
            let room = LONGEST_LINE - self.bytes.len();
            self.bytes.extend_from_slice(&part[..part.len().min(room)]);
            let used = part.len() + usize::from(end.is_some());
            self.source.consume(used);
            if end.is_some() {
                break;
            }
        }
        self.line.push_str(&String::from_utf8_lossy(&self.bytes));
        Ok(more)
    }

    fn read_utf16(&mut self, big_endian: bool) -> io::Result<bool> {
        let mut units = Vec::new();
        let more = loop {
            let mut pair = [0; 2];
            match self.source.read_exact(&mut pair) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    break !units.is_empty();
                }
                result => result?,
            }
            if big_endian {
                pair.reverse();
            }
            match u16::from_le_bytes(pair) {
                0x0a | 0x0d => break true,
                unit if units.len() < LONGEST_LINE => units.push(unit),
                _ => {}
            }
        };
        self.line.push_str(&String::from_utf16_lossy(&units));
        Ok(more)
    }
}

/// Drops terminal escape sequences and control characters, and makes every blank a space.
fn without_controls(line: &str) -> String {
    let mut clean = String::with_capacity(line.len());
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match chars.next() {
                Some('[') => _ = chars.find(|c| ('@'..='~').contains(c)),
                Some(']') => _ = chars.find(|&c| c == '\x07' || c == '\\'),
                _ => {}
            },
            c if c.is_whitespace() => clean.push(' '),
            c if c.is_control() || matches!(c, '\u{feff}' | '\u{200b}') => {}
            c => clean.push(c),
        }
    }
    clean
}
