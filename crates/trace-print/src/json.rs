//! Answers as JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::safe::is_control;

/// Writes `answer` on one line, with each object's keys in alphabetical order.
pub fn write(answer: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    write_in_order(&serde_json::to_value(answer)?, out)
}

/// Writes `answer` on one line, with the keys in the order of its fields.
pub fn write_in_order(answer: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    answer.serialize(&mut Serializer::with_formatter(&mut *out, TerminalSafe))?;
    writeln!(out)
}

/// JSON itself needs only the characters below a space escaped.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.split_inclusive(is_control).try_for_each(|piece| {
            match piece.char_indices().next_back() {
                Some((end, c)) if is_control(c) => {
                    write!(out, "{}\\u{:04x}", &piece[..end], u32::from(c))
                }
                _ => out.write_all(piece.as_bytes()),
            }
        })
    }
}

/// An answer with the row that `--show` opens.
#[derive(Serialize)]
pub struct WithShown<A, S> {
    #[serde(flatten)]
    pub answer: A,
    pub shown: S,
}
