//! Keeps a trace's text from being read as HTML or XML.

use std::fmt::{self, Display, Write};

/// Displays as the text of an element or of a quoted attribute.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            // XML cannot hold these, even as references.
            _ if trace_print::safe::is_control(c) || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                out.write_char('\u{fffd}')
            }
            _ => out.write_char(c),
        })
    }
}
