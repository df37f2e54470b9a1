//! Numbers as text, without `core::fmt`, which would take most of a report's time.

use std::io::Write;

use super::snippet::{append, append_prefix};

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// The eight decimal digits of a number below 10^8, first digit in the lowest byte.
///
/// Each step splits every lane in two at once; the multiplications divide by 100 and by 10.
#[inline]
fn eight_digits(value: u32) -> u64 {
    let fours = u64::from(value / 10_000) | u64::from(value % 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = high | (fours - 100 * high) << 16;
    let high = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    high | (twos - 10 * high) << 8
}

/// The text of a number below 1000, with leading zeros; the first digit in the lowest byte.
#[inline(always)]
pub fn three_digits(value: u32) -> u32 {
    static DIGITS: [u32; 1000] = {
        let mut table = [0; 1000];
        let mut value = 0;
        while value < 1000 {
            table[value as usize] =
                0x30_3030 | (value / 100) | (value / 10 % 10) << 8 | (value % 10) << 16;
            value += 1;
        }
        table
    };
    DIGITS[value as usize]
}

const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const TEN_TO_THE_8: u64 = 100_000_000;

/// Appends `value` in decimal.
#[inline]
pub fn decimal(out: &mut Vec<u8>, value: u64) {
    if value < 1000 {
        let leading_zeros = usize::from(value < 10) + usize::from(value < 100);
        let text = three_digits(value as u32) >> (8 * leading_zeros);
        return append_prefix(out, &text.to_le_bytes(), 3 - leading_zeros);
    }
    if value >= TEN_TO_THE_8 {
        return long_decimal(out, value);
    }
    let digits = eight_digits(value as u32);
    let leading_zeros = (digits | 1 << 56).trailing_zeros() / 8;
    let text = (digits | ASCII_ZEROS) >> (8 * leading_zeros);
    append_prefix(out, &text.to_le_bytes(), 8 - leading_zeros as usize);
}

fn long_decimal(out: &mut Vec<u8>, value: u64) {
    decimal(out, value / TEN_TO_THE_8);
    append(out, &(eight_digits((value % TEN_TO_THE_8) as u32) | ASCII_ZEROS).to_le_bytes());
}

/// Appends `value` in decimal, after a minus sign if it is negative.
#[inline]
pub fn signed(out: &mut Vec<u8>, value: i64) {
    if value < 0 {
        out.push(b'-');
    }
    decimal(out, value.unsigned_abs());
}

/// Appends `value` in decimal, after as many of `pad` as fill `width`.
#[inline]
pub fn decimal_padded(out: &mut Vec<u8>, value: u64, width: usize, pad: u8) {
    if pad == b'0' && (1..=8).contains(&width) && value < 10u64.pow(width as u32) {
        let text = (eight_digits(value as u32) | ASCII_ZEROS) >> (8 * (8 - width));
        return append_prefix(out, &text.to_le_bytes(), width);
    }
    repeat(out, pad, width.saturating_sub(decimal_length(value)));
    decimal(out, value);
}

#[inline]
pub(crate) fn decimal_length(value: u64) -> usize {
    value.checked_ilog10().unwrap_or(0) as usize + 1
}

#[inline]
pub(crate) fn hex_length(value: u64) -> usize {
    (value | 1).ilog2() as usize / 4 + 1
}

/// Two hex digits for each byte. As a function of its own, this compiles to a few vector operations.
#[inline(never)]
fn sixteen_hex_digits(bytes: &[u8; 8], digits: &mut [u8; 16]) {
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(bytes) {
        let nibbles = u16::from(byte >> 4) | u16::from(byte & 15) << 8;
        let is_letter = (nibbles + 0x0606) >> 4 & 0x0101;
        *pair =
            (nibbles + ASCII_ZEROS as u16 + is_letter * u16::from(b'a' - b'9' - 1)).to_le_bytes();
    }
}

/// Appends the last `length` hex digits of `value`, from 1 to 16.
#[inline(always)]
pub(super) fn hex_digits(out: &mut Vec<u8>, value: u64, length: usize) {
    let mut digits = [0; 16];
    sixteen_hex_digits(&(value << (64 - 4 * length)).to_be_bytes(), &mut digits);
    append_prefix(out, &digits, length);
}

/// Appends `value` in lower-case hex, without `0x`.
#[inline]
pub fn hex(out: &mut Vec<u8>, value: u64) {
    hex_digits(out, value, hex_length(value));
}

/// Appends `value` in hex, after as many of `pad` as fill `width`.
#[inline]
pub fn hex_padded(out: &mut Vec<u8>, value: u64, width: usize, pad: u8) {
    let length = hex_length(value);
    if pad == b'0' && width <= 16 {
        return hex_digits(out, value, length.max(width));
    }
    repeat(out, pad, width.saturating_sub(length));
    hex_digits(out, value, length);
}

#[inline]
pub(crate) fn prefixed_hex(out: &mut Vec<u8>, value: u64) {
    append(out, b"0x");
    hex(out, value);
}

#[inline]
pub(crate) fn repeat(out: &mut Vec<u8>, byte: u8, count: usize) {
    if count <= 16 {
        append_prefix(out, &[byte; 16], count);
    } else {
        out.resize(out.len() + count, byte);
    }
}

pub(crate) fn hex_bytes<'a>(
    out: &mut Vec<u8>,
    bytes: impl IntoIterator<Item = &'a u8>,
    separator: &[u8],
) {
    for (index, byte) in bytes.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        out.extend_from_slice(&[
            HEX_DIGITS[usize::from(byte >> 4)],
            HEX_DIGITS[usize::from(byte & 15)],
        ]);
    }
}

/// Appends rising numbers as the kernel lists CPUs: `0-3,7`.
pub(crate) fn ranges(out: &mut Vec<u8>, numbers: impl Iterator<Item = usize>) {
    let start = out.len();
    let mut numbers = numbers.peekable();
    while let Some(first) = numbers.next() {
        if out.len() > start {
            out.push(b',');
        }
        decimal(out, first as u64);
        let mut last = first;
        while let Some(next) = numbers.next_if_eq(&(last + 1)) {
            last = next;
        }
        if last > first {
            out.push(b'-');
            decimal(out, last as u64);
        }
    }
}

/// Appends the shortest text that reads back as `value`.
pub(crate) fn float(out: &mut Vec<u8>, value: f64) {
    let is_plain = value == 0.0 || (1e-5..1e16).contains(&value.abs());
    // Writing to a vector cannot fail.
    let _ = if is_plain { write!(out, "{value}") } else { write!(out, "{value:e}") };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_match_the_standard_library_at_every_length() {
        let powers = (0..20).map(|n| 10u64.pow(n)).chain((0..64).map(|n| 1 << n));
        let edges = powers.flat_map(|power| [power - 1, power, power + 1, power / 7 * 6]);
        for value in edges.chain(0..10_100).chain([u64::MAX]) {
            let mut out = Vec::new();
            decimal(&mut out, value);
            signed(&mut out, value as i64);
            decimal_padded(&mut out, value, 6, b'0');
            decimal_padded(&mut out, value, 19, b' ');
            hex(&mut out, value);
            hex_padded(&mut out, value, 8, b'0');
            hex_padded(&mut out, value, 20, b'0');
            let expected = format!(
                "{value}{}{value:06}{value:19}{value:x}{value:08x}{value:020x}",
                value as i64
            );
            assert_eq!(String::from_utf8_lossy(&out), expected);
        }
    }
}
