//! Made-up addresses for functions that an input gives only by name.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_format::format::WordSize;

use super::on_one_line;

/// Gives each function a slot by a hash of its name, so that merged inputs agree on its address.
pub(super) struct Symbols {
    start: u64,
    slot_size: u64,
    slot_count: u64,
    /// By the function's name, followed by a tab and `[module]` as in kallsyms.
    addresses: FxHashMap<Box<[u8]>, u64>,
    names: BTreeMap<u64, Box<[u8]>>,
    key: Vec<u8>,
}

impl Symbols {
    pub fn new(word_size: WordSize) -> Self {
        // No 64-bit kernel has code in this range, so a real address never gets one of these names.
        let (start, slot_size, slot_count) = match word_size {
            WordSize::Bits64 => (0xfa << 56, 1 << 20, 1 << 35),
            WordSize::Bits32 => (0x1000_0000, 1 << 14, 1 << 17),
        };
        let (addresses, names, key) = Default::default();
        Self { start, slot_size, slot_count, addresses, names, key }
    }

    /// 0 once the slots are used up.
    pub fn address(&mut self, function: &[u8], module: &[u8], offset: u64) -> u64 {
        let offset = if offset < self.slot_size - 1 { offset } else { 0 };
        let key = if module.is_empty() {
            function
        } else {
            self.key.clear();
            [function, b"\t[", module, b"]"]
                .iter()
                .for_each(|part| self.key.extend_from_slice(part));
            &self.key
        };
        if let Some(address) = self.addresses.get(key) {
            return address + offset;
        }
        let first = FxBuildHasher.hash_one(key) % self.slot_count;
        let mut slots =
            (first..first + 256).map(|slot| self.start + slot % self.slot_count * self.slot_size);
        let Some(address) = slots.find(|address| !self.names.contains_key(address)) else {
            return 0;
        };
        self.addresses.insert(key.into(), address);
        self.names.insert(address, key.into());
        address + offset
    }

    pub fn write_kallsyms(&self, out: &mut Vec<u8>) {
        for (address, name) in &self.names {
            // A symbol reaches only as far as the next one, so each is listed at its end too.
            for address in [*address, address + self.slot_size - 1] {
                out.extend(format!("{address:016x} t ").bytes().chain(on_one_line(name)));
                out.push(b'\n');
            }
        }
    }
}
