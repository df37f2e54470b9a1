//! The arguments of a `trace_printk`, as the kernel's `vbin_printf` packs them.

use super::pointer::Extension;
use super::template::{Conversion, Spec, Template};
use crate::format::{Abi, Scalar, until_nul};

/// The kernel has changed the packing twice, and nothing in a trace says which one it used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// Every `%p` is stored as the pointer.
    Pointers,
    /// Since 4.16 (841a915d20c7), `%pI4` and its like are stored as their text.
    Texts,
    /// Since 6.14 (4c538044ee2d), `%hd` and `%hhd` also take a whole `int`.
    WholeInts,
}

impl Packing {
    /// All of them, the likeliest first.
    fn for_release(release: Option<(u32, u32)>) -> [Self; 3] {
        match release {
            Some(release) if release >= (6, 14) => [Self::WholeInts, Self::Texts, Self::Pointers],
            Some(release) if release < (4, 16) => [Self::Pointers, Self::Texts, Self::WholeInts],
            _ => [Self::Texts, Self::WholeInts, Self::Pointers],
        }
    }
}

pub(super) enum Argument<'a> {
    Integer(u64),
    String(&'a [u8]),
    /// The kernel's finished text for a `%p`.
    Formatted(&'a [u8]),
    Address(Extension, u64),
}

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    bytes: &'a [u8],
    at: usize,
    abi: Abi,
    packing: Packing,
    /// How many more conversions the kernel saved a value for.
    saved: usize,
}

impl<'a> Arguments<'a> {
    /// Distributions take changes back into old releases, and not every trace names its kernel. So
    /// the packing is the likeliest one under which the arguments fill the record.
    pub fn new(
        template: &Template,
        bytes: &'a [u8],
        abi: Abi,
        release: Option<(u32, u32)>,
    ) -> Self {
        let saved = template.first_unsupported.unwrap_or(usize::MAX);
        let candidates =
            Packing::for_release(release).map(|packing| Self { bytes, at: 0, abi, packing, saved });
        let depends_on_packing = |(_, spec): &(_, Spec)| match spec.conversion {
            Conversion::Pointer(extension) => extension.is_saved_as_text(),
            Conversion::Character => false,
            _ => spec.operand(abi).bytes() < 4,
        };
        if !template.pieces.iter().any(depends_on_packing) {
            return candidates[0];
        }
        // Some machines pad a record to eight bytes.
        let misfit = |candidate: &Self| match candidate.spare_bytes(template) {
            Some(0) => 0,
            Some(4) => u8::from(release.is_none() || candidate.packing != candidates[0].packing),
            _ => 2,
        };
        candidates.into_iter().min_by_key(misfit).unwrap_or(candidates[0])
    }

    /// What is left after the last argument; `None` if the bytes cannot be such arguments.
    fn spare_bytes(mut self, template: &Template) -> Option<usize> {
        for (_, spec) in template.pieces.iter().take(self.saved) {
            let is_plausible = match self.take(*spec)?.1 {
                Argument::Formatted(text) => !str::from_utf8(text).ok()?.contains(char::is_control),
                // A pointer into the kernel has its top bit set, and the bytes of a text seldom do.
                Argument::Address(extension, address) if extension.is_saved_as_text() => {
                    address == 0 || address >> (8 * self.abi.word_bytes() - 1) == 1
                }
                _ => true,
            };
            is_plausible.then_some(())?;
        }
        self.bytes.len().checked_sub(self.at.next_multiple_of(4))
    }

    /// The next conversion's value, and `spec` with the width and precision that came before it.
    pub fn take(&mut self, mut spec: Spec) -> Option<(Spec, Argument<'a>)> {
        self.saved = self.saved.checked_sub(1)?;
        if spec.width_is_argument {
            spec.set_width(self.integer(Scalar::INT)?);
        }
        if spec.precision_is_argument {
            spec.set_precision(self.integer(Scalar::INT)?);
        }
        let operand = spec.operand(self.abi);
        let argument = match spec.conversion {
            Conversion::String => Argument::String(self.string()?),
            Conversion::Pointer(extension)
                if extension.is_saved_as_text() && self.packing != Packing::Pointers =>
            {
                Argument::Formatted(self.string()?)
            }
            Conversion::Pointer(extension) => Argument::Address(extension, self.integer(operand)?),
            Conversion::Character => Argument::Integer(self.integer(operand)?),
            _ if self.packing == Packing::WholeInts && operand.bytes() < 4 => {
                Argument::Integer(operand.wrap(self.integer(Scalar::INT)?))
            }
            _ => Argument::Integer(self.integer(operand)?),
        };
        Some((spec, argument))
    }

    /// Each is aligned to its size, but to no more than four bytes.
    fn integer(&mut self, scalar: Scalar) -> Option<u64> {
        let at = self.at.next_multiple_of(scalar.bytes().min(4));
        self.at = at + scalar.bytes();
        scalar.read(self.abi, self.bytes, at)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let string = until_nul(self.bytes.get(self.at..).filter(|rest| !rest.is_empty())?);
        self.at += string.len() + 1;
        Some(string)
    }
}
