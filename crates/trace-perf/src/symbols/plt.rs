//! Names the stubs through which a program calls its libraries. They have no symbols.

use debug_info::{Binary, ElfFile, Machine};
use rustc_hash::FxHashMap;

use super::jit::GeneratedCode;
use crate::cursor::Cursor;

/// Each stub, as `NAME@plt`. Its name is that of the relocation of the slot that it jumps through.
pub(super) fn stubs(binary: &Binary) -> GeneratedCode {
    let (elf, names) = (binary.elf(), slot_names(binary).unwrap_or_default());
    let mut stubs = GeneratedCode::default();
    for section in elf.sections().iter().filter(|section| is_plt(&section.name)) {
        let Ok(Some(code)) = elf.section_data(&section.name) else { continue };
        let step = match elf.machine() {
            Machine::X86_64 if section.name == ".plt.got" && !code.starts_with(&[0xf3]) => 8,
            Machine::X86_64 => 16,
            _ => 4,
        };
        for offset in (0..code.len()).step_by(step) {
            let address = section.address.wrapping_add(offset as u64);
            let stub = match elf.machine() {
                Machine::X86_64 => {
                    x86_slot(&code[offset..], address).map(|slot| (slot, step as u64))
                }
                Machine::Arm64 => arm64_slot(&code[offset..], address).map(|slot| (slot, 16)),
                Machine::Arm => arm_slot(&code[offset..], address).map(|slot| (slot, 12)),
                _ => None,
            };
            if let Some((name, size)) =
                stub.and_then(|(slot, size)| Some((names.get(&slot)?, size)))
            {
                stubs.insert(address, size, format!("{}@plt", debug_info::demangle(name)).into());
            }
        }
    }
    stubs
}

fn is_plt(section: &str) -> bool {
    matches!(section, ".plt" | ".plt.sec" | ".plt.got" | ".iplt")
}

pub(super) fn contains(elf: &ElfFile, address: u64) -> bool {
    elf.sections().iter().any(|section| {
        address.wrapping_sub(section.address) < section.size && is_plt(&section.name)
    })
}

fn slot_names(binary: &Binary) -> Option<FxHashMap<u64, String>> {
    let elf = binary.elf();
    let data = |name| elf.section_data(name).ok().flatten();
    let (symbols, strings) = (data(".dynsym")?, data(".dynstr")?);
    let big_endian = !elf.is_little_endian();
    let mut names = FxHashMap::default();
    for table in [".rela.plt", ".rel.plt", ".rela.dyn"].into_iter().filter_map(data) {
        for entry in table.chunks_exact(if elf.is_64() { 24 } else { 8 }) {
            let mut entry = Cursor::new(entry, big_endian);
            let (slot, symbol) = if elf.is_64() {
                (entry.u64()?, (entry.u64()? >> 32) * 24)
            } else {
                (entry.u32()?.into(), u64::from(entry.u32()? >> 8) * 16)
            };
            if symbol != 0 {
                let name = Cursor::new(&symbols, big_endian).at(symbol)?.u32()?;
                names.insert(slot, Cursor::new(&strings, big_endian).at(name.into())?.c_string());
            } else if let Some(chooser) =
                entry.u64().and_then(|addend| binary.symbols().function_at(addend))
            {
                // A function such as memcpy, of which the file picks a version when it is loaded.
                names.insert(slot, chooser.name.to_owned());
            }
        }
    }
    Some(names)
}

/// `jmp *slot(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
fn x86_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = [0, 1, 4, 5].into_iter().find(|&at| code.get(at..at + 2) == Some(&[0xff, 0x25]))?;
    let distance = Cursor::new(&code[jump + 2..], false).i32()?;
    Some(address.wrapping_add(jump as u64 + 6).wrapping_add_signed(distance.into()))
}

/// `adrp x16, page; ldr x17, [x16, offset]`.
fn arm64_slot(code: &[u8], address: u64) -> Option<u64> {
    let mut code = Cursor::new(code, false);
    let (page, load) = (code.u32()?, code.u32()?);
    let pages = u64::from((page >> 5 & 0x7ffff) << 2 | page >> 29 & 3);
    let slot = (address & !0xfff).wrapping_add((pages << 12) + u64::from(load >> 10 & 0xfff) * 8);
    (page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211).then_some(slot)
}

/// `add ip, pc, high; add ip, ip, middle; ldr pc, [ip, low]!`.
fn arm_slot(code: &[u8], address: u64) -> Option<u64> {
    let mut code = Cursor::new(code, false);
    let (high, middle, low) = (code.u32()?, code.u32()?, code.u32()?);
    let distance = (high & 0xff) << 20 | (middle & 0xff) << 12 | low & 0xfff;
    (high >> 8 == 0xe2_8fc6 && low >> 12 == 0xe_5bcf)
        .then(|| address.wrapping_add(8 + u64::from(distance)))
}
