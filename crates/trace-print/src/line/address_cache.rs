//! Remembers something about the code addresses met lately.

const SLOT_BITS: u32 = 13;
const SLOTS: usize = 1 << SLOT_BITS;

/// A table of fixed size, in which a new address replaces the one that shares its slot. It takes
/// its memory at the first use.
pub struct AddressCache<T>(Vec<Option<(u64, T)>>);

impl<T> Default for AddressCache<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> AddressCache<T> {
    #[inline(always)]
    pub fn get(&mut self, address: u64, make: impl FnOnce() -> T) -> &T {
        let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        let slot = hash as usize;
        if !matches!(self.0.get(slot), Some(Some((known, _))) if *known == address) {
            return self.fill(slot, address, make);
        }
        let Some((_, value)) = &self.0[slot] else { unreachable!("the slot was seen filled") };
        value
    }

    #[cold]
    #[inline(never)]
    fn fill(&mut self, slot: usize, address: u64, make: impl FnOnce() -> T) -> &T {
        self.0.resize_with(SLOTS, || None);
        &self.0[slot].insert((address, make())).1
    }
}
