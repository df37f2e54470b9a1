//! Links the debug sections of a relocatable file against this crate's layout.

use std::borrow::Cow;

use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationKind, RelocationTarget};

use crate::ElfFile;

/// Applies the absolute relocations of `section`, the only kind that DWARF's references use.
pub(crate) fn apply(
    elf: &ElfFile,
    file: &object::File<'_>,
    section: &object::Section<'_, '_>,
    data: &mut Cow<'_, [u8]>,
) {
    for (offset, relocation) in section.relocations() {
        if relocation.kind() != RelocationKind::Absolute {
            continue;
        }
        let place = usize::try_from(offset).ok().and_then(|offset| {
            data.to_mut().get_mut(offset..)?.get_mut(..usize::from(relocation.size() / 8).min(8))
        });
        if let (Some(place), Some(target)) = (place, target(elf, file, &relocation)) {
            patch(place, target, relocation.has_implicit_addend(), elf.is_little_endian());
        }
    }
}

/// The address of a defined symbol.
pub(crate) fn symbol_address(elf: &ElfFile, symbol: &object::Symbol<'_, '_>) -> Option<u64> {
    let section = elf.section_by_index(symbol.section_index()?)?;
    let base = if elf.is_relocatable() && section.allocated { section.address } else { 0 };
    Some(base.wrapping_add(symbol.address()))
}

fn target(elf: &ElfFile, file: &object::File<'_>, relocation: &Relocation) -> Option<u64> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return None;
    };
    let address = symbol_address(elf, &file.symbol_by_index(index).ok()?)?;
    Some(address.wrapping_add_signed(relocation.addend()))
}

fn patch(place: &mut [u8], target: u64, add_stored: bool, little_endian: bool) {
    if !little_endian {
        place.reverse();
    }
    let mut stored = [0; 8];
    if add_stored {
        stored[..place.len()].copy_from_slice(place);
    }
    let value = target.wrapping_add(u64::from_le_bytes(stored));
    place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
    if !little_endian {
        place.reverse();
    }
}
