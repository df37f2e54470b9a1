//! Breakpoints and watchpoints: `mem:PLACE[/LENGTH][:ACCESS][/TERMS/][:MODIFIERS]`.

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::PERF_TYPE_BREAKPOINT;

use super::spec::{EventSpec, parse_number};
use crate::attr::access;

pub(super) const PREFIX: &str = "mem:";
/// perf's, for an address without one.
const USUAL_LENGTH: u64 = 4;
const WORD: u64 = size_of::<usize>() as u64;

/// What a watchpoint names, while its address is not known.
#[derive(Clone, Debug)]
pub struct WatchedVariable {
    /// In source terms, such as `config.limit`.
    pub expression: String,
    /// The bytes to watch, if not all.
    pub length: Option<u64>,
}

impl EventSpec {
    pub(super) fn breakpoint(text: &str) -> Result<Self, String> {
        let (place, mut rest) = split_place(&text[PREFIX.len()..]);
        let mut event = Self::new(text, PERF_TYPE_BREAKPOINT, 0);
        let mut length = None;
        if let Some(tail) = rest.strip_prefix('/').filter(|tail| starts_with_digit(tail)) {
            let (number, tail) = tail.split_at(tail.find([':', '/']).unwrap_or(tail.len()));
            (length, rest) = (Some(parse_number(number)?), tail);
        }
        if let Some(tail) = rest.strip_prefix(':') {
            let end = tail.find(|letter| !"rwx".contains(letter)).unwrap_or(tail.len());
            let named = access::LETTERS.iter().filter(|(letter, _)| tail[..end].contains(*letter));
            event.attr.breakpoint_type = named.map(|(_, bit)| bit).sum();
            rest = &tail[end..];
        }
        match event.attr.breakpoint_type {
            0 => event.attr.breakpoint_type = access::READ | access::WRITE,
            bits if bits > access::EXECUTE => {
                return Err("x does not combine with r or w".to_owned());
            }
            _ => {}
        }
        if let Some(tail) = rest.strip_prefix('/') {
            let (terms, tail) = tail.split_once('/').ok_or("the closing '/' is missing")?;
            terms
                .split(',')
                .filter(|term| !term.is_empty())
                .try_for_each(|term| event.set_term(None, term))?;
            rest = tail;
        }
        if place.is_empty() || length == Some(0) {
            return Err(
                "a watchpoint is mem:ADDRESS[/LENGTH][:rwx], or mem:VARIABLE[:rwx]".to_owned()
            );
        }
        if starts_with_digit(place) {
            event.attr.config1 = parse_number(place)?;
            event.attr.config2 = length.or(event.instruction_length()).unwrap_or(USUAL_LENGTH);
        } else {
            event.variable = Some(WatchedVariable { expression: place.to_owned(), length });
        }
        event.modified(rest.trim_start_matches(':'))
    }

    /// The length that the kernel wants of a breakpoint on code.
    fn instruction_length(&self) -> Option<u64> {
        let length = if cfg!(target_arch = "aarch64") { 4 } else { WORD };
        (self.attr.breakpoint_type == access::EXECUTE).then_some(length)
    }

    /// The variable that must be found, with [`Self::placed`], before the event can be opened.
    #[doc(hidden)]
    pub fn variable(&self) -> Option<&WatchedVariable> {
        self.variable.as_ref()
    }

    /// The watchpoints that cover `size` bytes at `address`: each takes one aligned word or less.
    #[doc(hidden)]
    pub fn placed(&self, address: u64, size: u64, in_program: bool) -> impl Iterator<Item = Self> {
        let expression = self.variable.as_ref().map_or("", |variable| &variable.expression);
        let end = address.saturating_add(self.instruction_length().unwrap_or(size));
        let mut start = address;
        std::iter::from_fn(move || {
            let fits =
                |length: &u64| *length <= WORD.min(end - start) && start.is_multiple_of(*length);
            let length = self.instruction_length().filter(|_| start < end);
            let length = length.or_else(|| [8, 4, 2, 1].into_iter().find(fits))?;
            let mut piece = Self { variable: None, ..self.clone() };
            (piece.attr.config1, piece.attr.config2) = (start, length);
            // Another program has something else at that address.
            piece.attr.flags.set(AttrFlags::REMOVE_ON_EXEC, in_program);
            if length < end - address {
                let part = format!("{PREFIX}{expression}+{}", start - address);
                piece.name = piece.name.replacen(&format!("{PREFIX}{expression}"), &part, 1);
            }
            piece.grouping.is_member |= piece.grouping.is_grouped && start != address;
            start += length;
            Some(piece)
        })
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_digit())
}

/// The place ends at a slash, or at a colon that is not half of a `::`.
fn split_place(text: &str) -> (&str, &str) {
    let end = text.replace("::", "..").find([':', '/']).unwrap_or(text.len());
    text.split_at(end)
}

/// Whether a slash that follows `before` and precedes `after` brings a breakpoint's length.
pub(super) fn starts_length(before: &str, after: &str) -> bool {
    let event = before.rsplit([',', '{']).next().unwrap_or_default().trim_start();
    event.starts_with(PREFIX) && starts_with_digit(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_address_length_and_access_that_perf_gives() {
        for (text, expected) in [
            ("mem:0x1000", (0x1000, 4, 3)),
            ("mem:0x1000/8:w", (0x1000, 8, 2)),
            ("mem:4096:rw:u", (0x1000, 4, 3)),
            ("mem:0x1000/2:w/period=5/k", (0x1000, 2, 2)),
        ] {
            let attr = EventSpec::breakpoint(text).unwrap().attr;
            assert_eq!((attr.config1, attr.config2, attr.breakpoint_type), expected, "{text}");
        }
        for text in ["mem:", "mem:0x10/0", "mem:0x10:wx", "mem:0xg", "mem:0x10:q"] {
            assert!(EventSpec::breakpoint(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_variable_is_covered_by_aligned_pieces() {
        let event = EventSpec::breakpoint("mem:ns::pair:w").unwrap();
        let pieces =
            event.placed(0x1002, 6, true).map(|it| (it.name, it.attr.config1, it.attr.config2));
        assert_eq!(
            Vec::from_iter(pieces),
            [
                ("mem:ns::pair+0:w".to_owned(), 0x1002, 2),
                ("mem:ns::pair+2:w".to_owned(), 0x1004, 4)
            ]
        );
    }
}
