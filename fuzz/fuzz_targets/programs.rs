//! Any bytes as an ELF file with DWARF, to be listed, probed and searched for data types.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    uprobe_builder::exercise(data);
    data_access::exercise(data);
});
