//! Any bytes as an ELF file with DWARF, to be listed and probed.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| uprobe_builder::exercise(data));
