//! Where a value is, in the terms of the kernel's fetch arguments.
//!
//! The kernel can start from a register, a constant or an address, and then load from memory at
//! constant offsets. It cannot compute anything else.

use gimli::Register;

use super::{Read, Refusal};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Zero,
    Register(Register),
    ReturnValue,
    /// What turns the file's addresses into run-time ones.
    Image,
    /// The address of a symbol that the kernel looks up.
    Symbol(String),
}

/// A machine word: `base`, loaded through each offset of `loads` in turn, plus `addend`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub base: Base,
    pub loads: Vec<i64>,
    pub addend: i64,
    /// How many of its low bits are the value's.
    pub bits: u64,
}

#[derive(Clone, Debug)]
pub(super) enum ValueLocation {
    /// In memory at this address.
    Memory(Word),
    /// It is this word.
    Value(Word),
    /// It is these bytes, little-endian.
    Bytes(Vec<u8>),
    /// Scattered: each piece with its width in bits.
    Pieces(Vec<(u64, Read<ValueLocation>)>),
}

impl Word {
    pub fn new(base: Base, addend: i64) -> Self {
        Self { base, loads: Vec::new(), addend, bits: u64::MAX }
    }

    pub fn constant(&self) -> Option<i64> {
        (self.base == Base::Zero && self.loads.is_empty()).then_some(self.addend)
    }

    pub fn plus(self, offset: i64) -> Self {
        Self { addend: self.addend.wrapping_add(offset), ..self }
    }

    /// The word in memory at this address.
    pub fn load(mut self) -> Self {
        self.loads.push(self.addend);
        Self { addend: 0, bits: u64::MAX, ..self }
    }

    /// The address that this word was loaded from, if nothing was added since.
    pub fn unload(mut self) -> Option<Self> {
        let addend = self.loads.pop().filter(|_| self.addend == 0)?;
        Some(Self { addend, bits: u64::MAX, ..self })
    }
}

impl ValueLocation {
    /// The single piece that holds `bits` bits at bit `offset`, and their offset in it.
    pub fn piece(&self, offset: u64, bits: u64) -> Read<(Self, u64)> {
        let Self::Pieces(pieces) = self else {
            return Ok((self.clone(), offset));
        };
        let mut rest = offset;
        for (width, piece) in pieces {
            if rest < *width {
                let piece = piece.clone()?;
                let split = || {
                    Refusal::OutOfReach(
                        "it is split over several registers, and the kernel reads one at a time"
                            .to_owned(),
                    )
                };
                return (bits <= width - rest).then_some((piece, rest)).ok_or_else(split);
            }
            rest -= width;
        }
        Err(Refusal::OptimisedOut)
    }
}

/// The `bits` bits at bit `offset` of a constant.
pub(super) fn constant_bits(bytes: &[u8], offset: u64, bits: u64) -> Option<u64> {
    let bit = |index: u64| {
        let at = offset.checked_add(index)?;
        Some(u64::from(bytes.get(usize::try_from(at / 8).ok()?)? >> (at % 8) & 1) << index)
    };
    (0..bits.min(64)).map(bit).sum()
}

pub(super) fn computed() -> Refusal {
    Refusal::OutOfReach(
        "it is not stored there but computed from other values, which the kernel cannot do"
            .to_owned(),
    )
}
