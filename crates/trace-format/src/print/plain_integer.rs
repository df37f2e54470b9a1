//! The fast path for most arguments: one integer field, printed without decoration.

use super::number;
use super::template::{PlainStyle, Spec};
use crate::format::{Abi, ByteOrder, Scalar};

/// Reads the eight bytes that end with the field, so that one shift extends any size.
#[derive(Debug, Clone, Copy)]
pub(super) struct PlainInteger {
    window: usize,
    shift: u8,
    signed: bool,
    style: PlainStyle,
}

impl PlainInteger {
    pub fn new(spec: &Spec, offset: usize, field: Scalar, abi: Abi) -> Option<Self> {
        let operand = spec.operand(abi);
        let read = if operand.size <= field.size { operand } else { field };
        let needs_two_steps = read.signed && !operand.signed && operand.size < 8;
        if abi.byte_order == ByteOrder::Big || needs_two_steps {
            return None;
        }
        Some(Self {
            window: (offset + read.bytes()).checked_sub(8)?,
            shift: 64 - 8 * read.size,
            signed: read.signed,
            style: spec.plain_style()?,
        })
    }

    #[inline]
    pub fn write(&self, data: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let window = u64::from_le_bytes(*data.get(self.window..)?.first_chunk()?);
        let value =
            if self.signed { (window as i64 >> self.shift) as u64 } else { window >> self.shift };
        match self.style {
            PlainStyle::Signed => number::signed(out, value as i64),
            PlainStyle::Unsigned => number::decimal(out, value),
            PlainStyle::Hex { digits } => {
                number::hex_digits(out, value, number::hex_length(value).max(digits.into()))
            }
        }
        Some(())
    }
}
