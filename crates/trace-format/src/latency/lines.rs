//! A saved text's lines, joined again where a terminal or a console message has split them.

use std::io::{self, Read};
use std::mem;

use super::entry::{self, Entry};
use crate::saved_text::{self, Advance};

/// Mail programs break lines between words, at this width or a little more.
const MAIL_WIDTH: usize = 72;
/// A kernel line is shorter than a page.
const LONGEST_JOINED: usize = 8192;

#[derive(Debug, Default)]
struct Piece {
    /// With its indentation.
    text: String,
    /// All else that is known of it.
    facts: saved_text::Line<'static>,
    exists: bool,
}

#[derive(Debug)]
pub(super) struct Lines<R> {
    source: saved_text::Lines<R>,
    line: Piece,
    /// `None` before the first line.
    next: Option<Piece>,
    previous_width: usize,
    repeat: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(source: R) -> Self {
        let source = saved_text::Lines::new(source);
        Self { source, line: Piece::default(), next: None, previous_width: 0, repeat: false }
    }

    /// Moves to the next line. Returns false at the end of the text.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        if mem::take(&mut self.repeat) {
            return Ok(true);
        }
        self.previous_width = self.line.facts.width;
        let line = match self.next.take() {
            Some(line) => line,
            None => self.read(Piece::default())?,
        };
        let spare = mem::replace(&mut self.line, line);
        let mut next = self.read(spare)?;
        while next.exists && self.line.text.len() < LONGEST_JOINED && self.line.join(&next) {
            next = self.read(next)?;
        }
        self.next = Some(next);
        Ok(self.line.exists)
    }

    fn read(&mut self, mut piece: Piece) -> io::Result<Piece> {
        piece.exists = self.source.advance()? != Advance::End;
        let line = self.source.current();
        piece.text.clear();
        piece.text.push_str(&String::from_utf8_lossy(line.text));
        if piece.text.contains('\t') {
            piece.text = piece.text.replace('\t', " ");
        }
        piece.facts = saved_text::Line { text: b"", whole: b"", ..line };
        Ok(piece)
    }

    /// Makes the next [`advance`](Self::advance) stay on this line.
    pub(super) fn put_back(&mut self) {
        self.repeat = true;
    }

    /// The line, without its prefix and the space around it.
    pub(super) fn current(&self) -> &str {
        self.line.text.trim()
    }

    /// False for a last line that no line end follows.
    pub(super) fn is_ended(&self) -> bool {
        self.line.facts.is_ended
    }

    /// Whether this line would not have fitted on the one above.
    pub(super) fn may_be_wrapped(&self) -> bool {
        let first_word = self.current().split(' ').next().unwrap_or_default();
        self.previous_width + first_word.len() >= MAIL_WIDTH && self.line.is_fragment()
    }
}

impl Piece {
    /// Whether it is nothing by itself: no entry, legend, console message or prompt.
    fn is_fragment(&self) -> bool {
        let text = self.text.trim();
        let is_prompt = saved_text::Line { text: text.as_bytes(), ..self.facts }.is_prompt();
        !self.facts.is_from_kernel_log
            && !is_prompt
            && matches!(entry::parse(text), Entry::Foreign(_))
    }

    /// Takes `next` in, if it is surely the rest of this line.
    fn join(&mut self, next: &Self) -> bool {
        let end_blanks = self.facts.end_blanks;
        if let Some(start) = console_message_in(&self.text) {
            if next.facts.is_from_kernel_log && !self.facts.is_from_kernel_log {
                return true;
            }
            if !next.is_fragment() {
                return false;
            }
            self.text.truncate(start);
        } else if self.facts.fills_terminal() && !next.text.is_empty() && next.is_fragment() {
            self.text.extend(std::iter::repeat_n(
                ' ',
                end_blanks.max(next.text.starts_with("<-").into()),
            ));
        } else if next.text.trim_start().starts_with("<-") && next.is_fragment() {
            self.text.push(' ');
        } else {
            return false;
        }
        self.text.push_str(&next.text);
        self.facts = next.facts;
        true
    }
}

/// Where a stamp such as `[   51.100002] ` starts.
fn console_message_in(line: &str) -> Option<usize> {
    line.match_indices('[').map(|(start, _)| start).take(8).find(|&start| {
        let stamp = line[start + 1..].split_once(']').and_then(|(stamp, _)| stamp.split_once('.'));
        stamp.is_some_and(|(seconds, micros)| {
            micros.len() == 6
                && [seconds.trim_start(), micros].iter().all(|it| it.parse::<u32>().is_ok())
        })
    })
}
