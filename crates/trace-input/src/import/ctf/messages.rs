//! Splits the output of `sink.text.details` into messages.
//!
//! ```text
//! [1,200 cycles, 1,200 ns from origin]
//! {Trace 0, Stream class ID 0, Stream ID 1}
//! Event `sched_switch` (Class ID 5):
//!   Payload:
//!     prev_comm: shell
//! ```

use std::io::{self, BufRead};

use trace_format::Lost;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub trace: u64,
    pub class: u64,
    pub stream: u64,
}

pub enum Message<'a> {
    /// The types of the trace that the next message belongs to.
    TraceClass(&'a [u8]),
    OfStream {
        stream: StreamId,
        /// Nanoseconds from the clock's origin; of a range, its end.
        time: Option<u64>,
        kind: Kind,
        /// The lines after the title, each with a newline before it.
        body: &'a [u8],
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    StreamBeginning,
    PacketBeginning,
    Event { class: u64 },
    PacketEnd,
    DiscardedEvents(Lost),
    DiscardedPackets,
    StreamEnd,
    Unknown,
}

pub struct Messages<R> {
    input: R,
    current: Vec<u8>,
    /// The first paragraph of the next message.
    ahead: Vec<u8>,
}

impl<R: BufRead> Messages<R> {
    pub fn new(input: R) -> Self {
        Self { input, current: Vec::new(), ahead: Vec::new() }
    }

    /// A blank line ends a message only if another follows: strings are printed unescaped.
    pub fn next(&mut self) -> io::Result<Option<Message<'_>>> {
        self.current.clear();
        loop {
            self.current.append(&mut self.ahead);
            self.read_paragraph()?;
            let is_whole = parse(&self.ahead).is_some() && parse(&self.current).is_some();
            if is_whole || self.ahead.is_empty() {
                let text = &self.current;
                let text = text.strip_suffix(b"\n\n").or(text.strip_suffix(b"\n")).unwrap_or(text);
                return match parse(text) {
                    None if !text.is_empty() => {
                        Err(io::Error::other("babeltrace2 prints its messages in an unknown form"))
                    }
                    message => Ok(message),
                };
            }
        }
    }

    fn read_paragraph(&mut self) -> io::Result<()> {
        while self.input.read_until(b'\n', &mut self.ahead)? > 1 {}
        Ok(())
    }
}

fn parse(text: &[u8]) -> Option<Message<'_>> {
    if text.starts_with(b"Trace class:\n  ") {
        return Some(Message::TraceClass(text));
    }
    let mut lines = text.split(|&byte| byte == b'\n');
    let mut head_length = 0;
    let mut next_line = || {
        let line = lines.next()?;
        head_length += line.len() + 1;
        str::from_utf8(line).ok()
    };
    let (mut line, mut time) = (next_line()?, None);
    while line.starts_with('[') {
        time = parse_time(line);
        line = next_line()?;
    }
    let (trace, rest) = line.strip_prefix("{Trace ")?.split_once(", Stream class ID ")?;
    let (class, stream) = rest.strip_suffix('}')?.split_once(", Stream ID ")?;
    let stream = StreamId {
        trace: trace.parse().ok()?,
        class: class.parse().ok()?,
        stream: stream.parse().ok()?,
    };
    let kind = parse_title(next_line()?).unwrap_or(Kind::Unknown);
    Some(Message::OfStream { stream, time, kind, body: &text[head_length - 1..] })
}

fn parse_time(line: &str) -> Option<u64> {
    let (_, nanoseconds) = line.strip_suffix(" ns from origin]")?.rsplit_once(' ')?;
    parse_integer(nanoseconds.as_bytes()).filter(|_| !nanoseconds.starts_with('-'))
}

fn parse_title(title: &str) -> Option<Kind> {
    Some(match title.trim_end_matches(':') {
        title if title.starts_with("Event ") => Kind::Event { class: id_in(title)? },
        "Stream beginning" => Kind::StreamBeginning,
        "Packet beginning" => Kind::PacketBeginning,
        "Packet end" => Kind::PacketEnd,
        "Stream end" => Kind::StreamEnd,
        title if title.starts_with("Discarded packets") => Kind::DiscardedPackets,
        title => {
            let count = title.strip_prefix("Discarded events")?.split([' ', '(']).nth(2);
            let count = count.and_then(|count| parse_integer(count.as_bytes()));
            Kind::DiscardedEvents(count.map_or(Lost::Unknown, Lost::Counted))
        }
    })
}

/// The number in a title that ends like `(Class ID 5):`.
pub fn id_in(title: &str) -> Option<u64> {
    parse_integer(title.trim_end_matches([':', ')']).rsplit_once("ID ")?.1.as_bytes())
}

/// `-12,345`, `0xece:653e` or `0755`. A negative number is given as its two's complement.
pub fn parse_integer(text: &[u8]) -> Option<u64> {
    let (radix, digits) = match text.strip_prefix(b"-").unwrap_or(text) {
        [] => return None,
        [b'0', b'x', digits @ ..] => (16, digits),
        [b'0', digits @ ..] => (8, digits),
        digits => (10, digits),
    };
    let mut digits = digits.iter().filter(|digit| !matches!(digit, b',' | b':'));
    let magnitude = digits.try_fold(0u64, |number, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })?;
    Some(if text[0] == b'-' { magnitude.wrapping_neg() } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_read_in_each_base_with_their_separators() {
        for (text, number) in
            [("0", 0), ("-12,345", -12_345), ("0xece:653e", 0xece_653e), ("01:755", 0o1755)]
        {
            assert_eq!(parse_integer(text.as_bytes()), Some(i64::cast_unsigned(number)), "{text}");
        }
        assert_eq!(parse_integer(b"Empty"), None);
    }
}
