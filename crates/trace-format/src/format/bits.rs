//! The quickest way to read an integer of any size.

use super::{Abi, ByteOrder};

/// Neighbouring bits of a little-endian record. They are shifted out of the eight bytes that end
/// with their field, so that no size needs a branch of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bits {
    window: u32,
    /// How many of the window's bits lie above them.
    above: u32,
    /// 64 less their number.
    unused: u32,
}

impl Bits {
    /// No record has these.
    pub const NONE: Self = Self { window: u32::MAX / 2, above: 0, unused: 0 };

    /// The bits of an integer field, if they can be read in this way.
    pub fn of(offset: usize, size: usize, abi: Abi) -> Option<Self> {
        let window = (offset + size).checked_sub(8)?.try_into().ok()?;
        (abi.byte_order == ByteOrder::Little && matches!(size, 1 | 2 | 4 | 8)).then(|| Self {
            window,
            above: 0,
            unused: 64 - 8 * size as u32,
        })
    }

    pub fn count(self) -> u32 {
        64 - self.unused
    }

    /// At most `count` of them, which is not 0.
    pub fn lowest(self, count: u32) -> Self {
        let dropped = self.count().saturating_sub(count);
        Self { above: self.above + dropped, unused: self.unused + dropped, ..self }
    }

    /// All but the lowest `count`, if any are left.
    pub fn shifted_right(self, count: u64) -> Option<Self> {
        (count < self.count().into()).then(|| Self { unused: self.unused + count as u32, ..self })
    }

    #[inline(always)]
    pub fn unsigned(self, data: &[u8]) -> Option<u64> {
        Some(self.at_top(data)? >> self.unused)
    }

    /// [`Self::unsigned`] for what [`Self::of`] gave, which has no bits above it.
    #[inline(always)]
    pub fn of_whole_field(self, data: &[u8]) -> Option<u64> {
        Self { above: 0, ..self }.unsigned(data)
    }

    #[inline(always)]
    pub fn signed(self, data: &[u8]) -> Option<i64> {
        Some(self.at_top(data)?.cast_signed() >> self.unused)
    }

    #[inline(always)]
    fn at_top(self, data: &[u8]) -> Option<u64> {
        let window = data.get(self.window as usize..self.window as usize + 8)?;
        Some(u64::from_le_bytes(window.try_into().ok()?) << self.above)
    }
}
