//! From a function as the kernel prints it to an address in the new trace.

use trace_format::latency::Place;

use super::scan::{Scanner, is_symbol_byte};
use crate::import::Writer;

/// Whether `text` is a name or an address, with at most an offset, a module and an address after it.
#[inline]
pub(super) fn is_place(text: &[u8]) -> bool {
    let mut text = Scanner(text);
    if text.take_while(is_symbol_byte).is_empty() {
        return false;
    }
    if text.0.is_empty() {
        return true;
    }
    for separator in [b"+", b"/"] {
        text.attempt(|text| text.expect(separator).and(text.hex()));
    }
    for (open, close) in [(b" [", b"]"), (b" <", b">")] {
        text.attempt(|text| {
            text.expect(open)?;
            text.take_while(|byte| byte != close[0]);
            text.expect(close)
        });
    }
    text.0.is_empty()
}

/// A made-up address for a name, and the true one where the kernel knew no name.
#[inline]
pub(super) fn address(text: &[u8], writer: &mut Writer) -> u64 {
    let mut rest = Scanner(text);
    let name = rest.take_while(is_symbol_byte);
    if let Some(address) = bare_address(name) {
        return address;
    }
    // trace-cmd's plugin for timers writes the offset after a slash.
    if rest.0.is_empty() || rest.eat(b"/") {
        return writer.symbol(name, b"", rest.hex().unwrap_or(0));
    }
    let text = String::from_utf8_lossy(text);
    let place = Place::parse(&text);
    let module = place.module.unwrap_or_default();
    writer.symbol(place.function.as_bytes(), module.as_bytes(), place.offset.unwrap_or(0))
}

/// [`address`] for a text that is known to be one word.
#[inline]
pub(super) fn of_name(name: &[u8], writer: &mut Writer) -> u64 {
    bare_address(name).unwrap_or_else(|| writer.symbol(name, b"", 0))
}

/// No name starts with a digit. Reports leave out the `0x`, and old ones add an `s`.
#[inline]
pub(super) fn bare_address(word: &[u8]) -> Option<u64> {
    let may_be_name = !word.first()?.is_ascii_digit() && !matches!(word.len(), 8 | 16);
    let mut digits = Scanner(if may_be_name { b"" } else { word });
    digits.hex().filter(|_| matches!(digits.0, b"" | b"s"))
}

/// The address for a line of a stack, after its `=>`.
pub(super) fn frame(text: &[u8], writer: &mut Writer) -> u64 {
    let text = text.trim_ascii();
    match text {
        [b'<' | b'(', digits @ ..] => Scanner(digits).hex().unwrap_or(0),
        // `[FTRACE TRAMPOLINE]`, or a user's `/lib/libc.so[+0x1234]`.
        [b'[' | b'/' | b'?', ..] => {
            let name: Vec<_> = text.iter().copied().filter(|byte| !b"[]".contains(byte)).collect();
            writer.symbol(&name, b"", 0)
        }
        _ => address(text, writer),
    }
}
