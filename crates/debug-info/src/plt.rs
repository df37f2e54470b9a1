//! The stubs through which a file calls its libraries. They have no symbols.

use std::collections::HashMap;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use crate::{Binary, ElfFile, Machine};

/// One entry of the procedure linkage table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stub {
    /// Its first instruction.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The function that it leads to, still mangled.
    pub name: String,
}

/// Each stub. Its name is that of the relocation of the slot that it jumps through.
pub fn stubs(binary: &Binary) -> Vec<Stub> {
    let (elf, names) = (binary.elf(), slot_names(binary));
    let mut stubs = Vec::new();
    for section in elf.sections().iter().filter(|section| is_plt(&section.name)) {
        let Ok(Some(code)) = elf.section_data(&section.name) else { continue };
        let step = match elf.machine() {
            Machine::X86_64 if section.name == ".plt.got" && !code.starts_with(&[0xf3]) => 8,
            Machine::X86_64 => 16,
            _ => 4,
        };
        for offset in (0..code.len()).step_by(step) {
            let (address, code) = (section.address.wrapping_add(offset as u64), &code[offset..]);
            let (slot, size) = match elf.machine() {
                Machine::X86_64 => (x86_slot(code, address), step as u64),
                Machine::Arm64 => (arm64_slot(code, address), 16),
                Machine::Arm => (arm_slot(code, address), 12),
                _ => continue,
            };
            let name = slot.and_then(|slot| names.get(&slot));
            stubs.extend(name.map(|name| Stub { address, size, name: name.clone() }));
        }
    }
    stubs
}

/// Whether `address` is in a procedure linkage table.
pub fn contains(elf: &ElfFile, address: u64) -> bool {
    elf.sections().iter().any(|section| section.contains(address) && is_plt(&section.name))
}

fn is_plt(section: &str) -> bool {
    matches!(section, ".plt" | ".plt.sec" | ".plt.got" | ".iplt")
}

/// The symbol whose address the loader writes to each slot of the global offset table.
pub fn slot_names(binary: &Binary) -> HashMap<u64, String> {
    let Ok(file) = binary.elf().object() else { return HashMap::new() };
    let symbols = file.dynamic_symbol_table();
    let name = |relocation: object::Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            symbols.as_ref()?.symbol_by_index(index).ok()?.name().ok()
        }
        // A function such as memcpy, of which the file picks a version when it is loaded.
        _ => Some(binary.symbols().function_at(relocation.addend().cast_unsigned())?.name),
    };
    // A pointer anywhere else is the program's to change.
    let tables: Vec<_> =
        binary.elf().sections().iter().filter(|section| section.name.starts_with(".got")).collect();
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let relocations =
        relocations.filter(|(slot, _)| tables.iter().any(|table| table.contains(*slot)));
    relocations.filter_map(|(slot, relocation)| Some((slot, name(relocation)?.into()))).collect()
}

fn word(code: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*code.get(offset..)?.first_chunk()?))
}

/// `jmp *slot(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
fn x86_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = [0, 1, 4, 5].into_iter().find(|&at| code.get(at..at + 2) == Some(&[0xff, 0x25]))?;
    let distance = word(code, jump + 2)?.cast_signed();
    Some(address.wrapping_add(jump as u64 + 6).wrapping_add_signed(distance.into()))
}

/// `adrp x16, page; ldr x17, [x16, offset]`.
fn arm64_slot(code: &[u8], address: u64) -> Option<u64> {
    let (page, load) = (word(code, 0)?, word(code, 4)?);
    let pages = u64::from((page >> 5 & 0x7ffff) << 2 | page >> 29 & 3);
    let slot = (address & !0xfff).wrapping_add((pages << 12) + u64::from(load >> 10 & 0xfff) * 8);
    (page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211).then_some(slot)
}

/// `add ip, pc, high; add ip, ip, middle; ldr pc, [ip, low]!`.
fn arm_slot(code: &[u8], address: u64) -> Option<u64> {
    let (high, middle, low) = (word(code, 0)?, word(code, 4)?, word(code, 8)?);
    let distance = (high & 0xff) << 20 | (middle & 0xff) << 12 | low & 0xfff;
    (high >> 8 == 0xe2_8fc6 && low >> 12 == 0xe_5bcf)
        .then(|| address.wrapping_add(8 + u64::from(distance)))
}
