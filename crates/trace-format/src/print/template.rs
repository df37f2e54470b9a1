//! printf format strings, and the conversions that need nothing but a number.

use super::number;
use super::pointer::Extension;
use crate::format::{Abi, Scalar};

/// No width or precision is taken as more than this.
const MAX_WIDTH: usize = 16 << 10;

/// A printf format: literal text before each conversion, and after the last.
#[derive(Debug, Clone, Default)]
pub(crate) struct Template {
    pub(super) pieces: Vec<(Vec<u8>, Spec)>,
    pub(super) tail: Vec<u8>,
    /// How many pieces come before a conversion, such as `%f`, at which the kernel's printf stops.
    pub(super) first_unsupported: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Conversion {
    Signed,
    Unsigned,
    Hex,
    UpperHex,
    Octal,
    Character,
    String,
    Pointer(Extension),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Length {
    Bytes(u8),
    Word,
}

/// The integer conversions that have no padding, or only zeros before a hex number.
#[derive(Debug, Clone, Copy)]
pub(super) enum PlainStyle {
    Signed,
    Unsigned,
    Hex { digits: u8 },
}

/// One conversion, such as `%-08.3lx`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spec {
    pub conversion: Conversion,
    pub width: Option<usize>,
    pub precision: Option<usize>,
    pub width_is_argument: bool,
    pub precision_is_argument: bool,
    length: Length,
    left: bool,
    zero: bool,
    alternate: bool,
    /// `+` or a space, before a number that is not negative.
    sign: Option<u8>,
}

impl Template {
    pub fn parse(mut format: &[u8]) -> Self {
        let mut template = Self::default();
        while let Some((&byte, rest)) = format.split_first() {
            format = rest;
            if byte != b'%' {
                template.tail.push(byte);
            } else if let Some((spec, rest)) = Spec::parse(format) {
                let letters = &format[..format.len() - rest.len()];
                if !matches!(spec.conversion, Conversion::Pointer(_))
                    && letters.iter().any(|letter| b"jq".contains(letter))
                {
                    template.first_unsupported.get_or_insert(template.pieces.len());
                }
                template.pieces.push((std::mem::take(&mut template.tail), spec));
                format = rest;
            } else if let Some(rest) = format.strip_prefix(b"%") {
                template.tail.push(b'%');
                format = rest;
            } else {
                template.tail.push(b'%');
                template.first_unsupported.get_or_insert(template.pieces.len());
            }
        }
        template
    }

    pub(super) fn argument_count(&self) -> usize {
        let count = |spec: &Spec| {
            1 + usize::from(spec.width_is_argument) + usize::from(spec.precision_is_argument)
        };
        self.pieces.iter().map(|(_, spec)| count(spec)).sum()
    }
}

impl Spec {
    pub const PLAIN_STRING: Self = Self {
        conversion: Conversion::String,
        width: None,
        precision: None,
        width_is_argument: false,
        precision_is_argument: false,
        length: Length::Bytes(4),
        left: false,
        zero: false,
        alternate: false,
        sign: None,
    };

    /// Parses what follows a `%`.
    fn parse(mut rest: &[u8]) -> Option<(Self, &[u8])> {
        let mut spec = Self::PLAIN_STRING;
        loop {
            match rest.first()? {
                b'-' => spec.left = true,
                b'0' => spec.zero = true,
                b'#' => spec.alternate = true,
                b'+' => spec.sign = Some(b'+'),
                b' ' => spec.sign = spec.sign.or(Some(b' ')),
                _ => break,
            }
            rest = &rest[1..];
        }
        (spec.width, spec.width_is_argument) = parse_count(&mut rest);
        if let Some(after) = rest.strip_prefix(b".") {
            rest = after;
            // The kernel, unlike C, takes a bare dot for no precision.
            (spec.precision, spec.precision_is_argument) = parse_count(&mut rest);
        }
        (spec.length, rest) = match rest {
            [b'h', b'h', rest @ ..] => (Length::Bytes(1), rest),
            [b'h', rest @ ..] => (Length::Bytes(2), rest),
            [b'l', b'l', rest @ ..] | [b'L' | b'q' | b'j', rest @ ..] => (Length::Bytes(8), rest),
            [b'l' | b'z' | b'Z' | b't', rest @ ..] => (Length::Word, rest),
            _ => (Length::Bytes(4), rest),
        };
        let (letter, mut rest) = rest.split_first()?;
        spec.conversion = match letter {
            b'd' | b'i' => Conversion::Signed,
            b'u' => Conversion::Unsigned,
            b'x' => Conversion::Hex,
            b'X' => Conversion::UpperHex,
            b'o' => Conversion::Octal,
            b'c' => Conversion::Character,
            b's' => Conversion::String,
            b'p' => {
                // The kernel takes every letter and digit after %p as part of it.
                let letters;
                (letters, rest) = rest
                    .split_at(rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count());
                Conversion::Pointer(Extension::parse(letters))
            }
            _ => return None,
        };
        Some((spec, rest))
    }

    /// The type that the conversion takes its argument for.
    #[inline]
    pub fn operand(&self, abi: Abi) -> Scalar {
        let size = match (self.conversion, self.length) {
            (Conversion::Character, _) => 1,
            (Conversion::Pointer(_) | Conversion::String, _) | (_, Length::Word) => {
                Scalar::word(abi).size
            }
            (_, Length::Bytes(size)) => size,
        };
        Scalar { size, signed: self.conversion == Conversion::Signed }
    }

    pub fn set_width(&mut self, argument: u64) {
        let width = argument as i32;
        self.left |= width < 0;
        self.width = Some((width.unsigned_abs() as usize).min(MAX_WIDTH));
    }

    /// The kernel, unlike C, takes a negative precision for zero.
    pub fn set_precision(&mut self, argument: u64) {
        self.precision = Some(((argument as i32).max(0) as usize).min(MAX_WIDTH));
    }

    #[inline]
    fn is_decorated(&self) -> bool {
        self.precision.is_some() || self.left || self.alternate || self.sign.is_some()
    }

    pub fn plain_style(&self) -> Option<PlainStyle> {
        match (self.conversion, self.width) {
            _ if self.is_decorated() => None,
            (Conversion::Signed, None) => Some(PlainStyle::Signed),
            (Conversion::Unsigned, None) => Some(PlainStyle::Unsigned),
            (Conversion::Hex, None) => Some(PlainStyle::Hex { digits: 1 }),
            (Conversion::Hex, Some(width @ ..=16)) if self.zero => {
                Some(PlainStyle::Hex { digits: width as u8 })
            }
            _ => None,
        }
    }

    /// Appends a number that has been converted to [`operand`](Self::operand).
    #[inline]
    pub fn write_integer(&self, value: u64, out: &mut Vec<u8>) {
        if self.is_decorated() {
            return self.write_decorated(value, out);
        }
        let pad = if self.zero { b'0' } else { b' ' };
        match (self.conversion, self.width) {
            (Conversion::Signed, None) => number::signed(out, value as i64),
            (Conversion::Unsigned, None) => number::decimal(out, value),
            (Conversion::Hex, None) => number::hex(out, value),
            (Conversion::Hex, Some(width)) => number::hex_padded(out, value, width, pad),
            (Conversion::Signed | Conversion::Unsigned, Some(width)) if value as i64 >= 0 => {
                number::decimal_padded(out, value, width, pad);
            }
            _ => self.write_decorated(value, out),
        }
    }

    #[inline(never)]
    fn write_decorated(&self, value: u64, out: &mut Vec<u8>) {
        let start = out.len();
        let (mut magnitude, mut length) = (value, number::hex_length(value));
        match self.conversion {
            Conversion::Character => {
                out.extend((value != 0).then_some(value as u8));
                return self.pad(start, out);
            }
            Conversion::Signed => {
                out.extend(if (value as i64) < 0 { Some(b'-') } else { self.sign });
                magnitude = (value as i64).unsigned_abs();
                length = number::decimal_length(magnitude);
            }
            Conversion::Unsigned => length = number::decimal_length(value),
            Conversion::Octal => length = (value | 1).ilog2() as usize / 3 + 1,
            _ if self.alternate && value != 0 => out.extend_from_slice(b"0x"),
            _ => {}
        }
        let filled = self
            .width
            .filter(|_| self.zero && !self.left)
            .map(|width| width.saturating_sub(out.len() - start));
        let zeros = self.precision.or(filled).unwrap_or(0).saturating_sub(length);
        let needs_zero = self.conversion == Conversion::Octal && self.alternate && value != 0;
        number::repeat(out, b'0', zeros.max(needs_zero.into()));
        match self.conversion {
            Conversion::Signed | Conversion::Unsigned => number::decimal(out, magnitude),
            Conversion::Octal => {
                out.extend((0..length).rev().map(|digit| b'0' + (value >> (3 * digit) & 7) as u8))
            }
            _ => number::hex(out, value),
        }
        if self.conversion == Conversion::UpperHex {
            out[start..].make_ascii_uppercase();
        }
        self.pad(start, out);
    }

    /// Cuts the string that starts at `start` to the precision, and pads it to the width.
    #[inline]
    pub fn fit(&self, start: usize, out: &mut Vec<u8>) {
        if let Some(precision) = self.precision {
            out.truncate(start + precision);
        }
        self.pad(start, out);
    }

    #[inline]
    fn pad(&self, start: usize, out: &mut Vec<u8>) {
        let missing = self.width.unwrap_or(0).saturating_sub(out.len() - start);
        if missing > 0 {
            number::repeat(out, b' ', missing);
            if !self.left {
                out[start..].rotate_right(missing);
            }
        }
    }
}

/// A width or precision, and whether it is a `*`.
fn parse_count(rest: &mut &[u8]) -> (Option<usize>, bool) {
    if let Some(after) = rest.strip_prefix(b"*") {
        *rest = after;
        return (None, true);
    }
    let mut count = None;
    while let Some((digit @ b'0'..=b'9', after)) = rest.split_first() {
        count = Some((count.unwrap_or(0) * 10 + usize::from(digit - b'0')).min(MAX_WIDTH));
        *rest = after;
    }
    (count, false)
}
