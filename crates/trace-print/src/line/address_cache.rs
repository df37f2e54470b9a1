//! Remembers something about the code addresses met lately.

const SLOT_BITS: u32 = 13;

/// A table of fixed size, in which a new address replaces the one that shares its slot.
pub struct AddressCache<T>(Box<[Option<(u64, T)>; 1 << SLOT_BITS]>);

impl<T> Default for AddressCache<T> {
    fn default() -> Self {
        let slots: Box<[_]> = std::iter::repeat_with(|| None).take(1 << SLOT_BITS).collect();
        Self(slots.try_into().unwrap_or_else(|_| unreachable!("the lengths are the same")))
    }
}

impl<T> AddressCache<T> {
    #[inline(always)]
    pub fn get(&mut self, address: u64, make: impl FnOnce() -> T) -> &T {
        let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        match &mut self.0[hash as usize] {
            slot if slot.as_ref().is_none_or(|(known, _)| *known != address) => {
                fill(slot, address, make)
            }
            Some((_, value)) => value,
            None => unreachable!("an empty slot was filled above"),
        }
    }
}

#[cold]
#[inline(never)]
fn fill<T>(slot: &mut Option<(u64, T)>, address: u64, make: impl FnOnce() -> T) -> &T {
    &slot.insert((address, make())).1
}
