//! Answers as JSON.

use std::io::{self, Write};

use serde::Serialize;

/// Writes `answer` on one line, with each object's keys in alphabetical order.
pub fn write(answer: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}", serde_json::to_value(answer)?)
}

/// An answer with the row that `--show` opens.
#[derive(Serialize)]
pub struct WithShown<A, S> {
    #[serde(flatten)]
    pub answer: A,
    pub shown: S,
}
