//! The text for each function that a tracer's records point into.

use trace_format::format::Symbol;
use trace_format::print::snippet::Snippet;

use super::{Subject, hex};
use crate::line::address_cache::AddressCache;
use crate::safe;

/// Makes an entry of the cache as long as a cache line.
const USUAL_LENGTH: usize = 32;

pub(super) struct FunctionNames {
    cache: AddressCache<Snippet<USUAL_LENGTH>>,
    scratch: Vec<u8>,
    /// What precedes an address that has no symbol.
    hex_prefix: &'static str,
    with_offset: bool,
}

impl FunctionNames {
    pub(super) fn new(hex_prefix: &'static str, with_offset: bool) -> Self {
        Self { cache: AddressCache::default(), scratch: Vec::new(), hex_prefix, with_offset }
    }

    /// Appends the name, which is safe for a terminal, or else the address.
    #[inline(always)]
    pub(super) fn write(&mut self, subject: &Subject<'_>, address: u64, out: &mut Vec<u8>) {
        let Self { cache, scratch, hex_prefix, with_offset } = self;
        let name = cache.get(address, move || {
            scratch.clear();
            match subject.symbols().lookup(address) {
                Some(symbol) => write_symbol(scratch, symbol, address, *with_offset),
                None => hex(scratch, hex_prefix, address),
            }
            Snippet::new(scratch)
        });
        name.append_to(out);
    }
}

pub(super) fn write_symbol(out: &mut Vec<u8>, symbol: Symbol<'_>, address: u64, with_offset: bool) {
    safe::name(out, symbol.name.as_bytes());
    if with_offset {
        hex(out, "+0x", address.wrapping_sub(symbol.address));
        out.push(b' ');
    }
}
