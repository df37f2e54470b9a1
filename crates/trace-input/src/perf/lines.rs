//! The lines of a profile that is text, and a count of those that made no sense.

use std::io::{BufRead, Read};

use trace_format::{Content, Damage};

/// A folded stack of C++ templates can take hundreds of kilobytes.
const LONGEST_LINE: u64 = 4 << 20;

pub(super) struct Lines {
    text: Box<dyn BufRead>,
    wrapper_damage: Box<dyn Fn() -> Vec<Damage>>,
    bytes: Vec<u8>,
    number: u64,
    unreadable: u64,
    first_unreadable: u64,
    /// Why the reading ended early.
    failure: Option<String>,
}

impl Lines {
    pub(super) fn new(content: Content) -> Self {
        Self {
            wrapper_damage: Box::new(content.damage()),
            text: Box::new(content.into_text()),
            bytes: Vec::new(),
            number: 0,
            unreadable: 0,
            first_unreadable: 0,
            failure: None,
        }
    }

    /// The next line, without a mail's quote marks and the space at its end.
    pub(super) fn next(&mut self) -> Option<String> {
        if self.failure.is_some() {
            return None;
        }
        self.bytes.clear();
        self.number += 1;
        let reason = match self.text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.bytes)
        {
            Ok(0) => return None,
            Ok(size) if (size as u64) < LONGEST_LINE => {
                return Some(
                    unquoted(&String::from_utf8_lossy(self.bytes.trim_ascii_end())).to_owned(),
                );
            }
            Ok(_) => format!("it is longer than {} MiB", LONGEST_LINE >> 20),
            Err(error) => error.to_string(),
        };
        self.failure = Some(format!("nothing is read from line {} on: {reason}", self.number));
        None
    }

    /// Counts the latest line as unreadable.
    pub(super) fn reject(&mut self) {
        if self.unreadable == 0 {
            self.first_unreadable = self.number;
        }
        self.unreadable += 1;
    }

    pub(super) fn damage(&self) -> Vec<String> {
        let Self { unreadable, first_unreadable, .. } = self;
        let rejected = (*unreadable > 0).then(|| {
            format!("line {first_unreadable} cannot be read, and is left out ({unreadable} in all)")
        });
        let of_wrapper = (self.wrapper_damage)().into_iter().map(|damage| damage.to_string());
        of_wrapper.chain(rejected).chain(self.failure.clone()).collect()
    }
}

fn unquoted(mut line: &str) -> &str {
    while let Some(rest) = line.strip_prefix('>')
        && (rest.is_empty() || rest.starts_with([' ', '\t', '>']))
    {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line
}
