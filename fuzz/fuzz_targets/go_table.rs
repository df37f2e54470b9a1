//! Any bytes as a Go program, whose functions, frame sizes and lines are looked up.

#![no_main]

use debug_info::ElfFile;
use debug_info::go::GoTable;
use libfuzzer_sys::fuzz_target;

const ADDRESSES: u64 = 64;

fuzz_target!(|data: &[u8]| {
    let Ok(elf) = ElfFile::from_bytes("program", data.to_vec()) else { return };
    let (Some(table), Some(text)) = (GoTable::of(&elf), elf.section(".text")) else { return };
    for step in 0..ADDRESSES {
        let address = text.address.wrapping_add(text.size / ADDRESSES * step);
        if let Some(function) = table.function_at(address) {
            assert!(function.range.contains(&address));
            function.line(address);
        }
    }
});
