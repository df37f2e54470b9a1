//! Damaged code and DWARF must end in an answer or a refusal.

use std::fs;

use debug_info::ElfFile;

use crate::build::{Compiler, InstructionSet, build};

#[test]
fn damaged_files_cause_no_panic() {
    let folder = tempfile::tempdir().unwrap();
    let mut seed = 1_u64;
    let mut random = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        seed >> 33
    };
    for set in InstructionSet::ALL {
        let path = build("systems.c", Compiler::Gcc, set, "2", folder.path());
        let (elf, whole) = (ElfFile::open(&path).unwrap(), fs::read(&path).unwrap());
        let named_when_whole = data_access::exercise(&whole);
        let mut named = Vec::new();
        for name in [".text", ".debug_info", ".debug_loclists"].repeat(12) {
            let (section, mut bytes) = (elf.section(name).unwrap(), whole.clone());
            for _ in 0..section.size / 200 {
                bytes[(section.file_offset.unwrap() + random() % section.size) as usize] =
                    random() as u8;
            }
            named.push(data_access::exercise(&bytes));
        }
        assert!(named.iter().any(|&it| 0 < it && it < named_when_whole), "{named:?}");
    }
}
