//! Remembers something about the code addresses met lately.

use rustc_hash::FxHashMap;

const HINT_BITS: u32 = 15;
/// With this many addresses it starts afresh.
const MOST_ENTRIES: usize = 1 << 14;

/// It takes its memory at the first use.
pub struct AddressCache<T> {
    /// In the order of their first use, so that functions that run together lie together.
    entries: Vec<(u64, T)>,
    places: FxHashMap<u64, u16>,
    /// For each hash, the place that was last found by it. This is quicker than `places`.
    hints: Vec<u16>,
}

impl<T> Default for AddressCache<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: FxHashMap::default(), hints: Vec::new() }
    }
}

impl<T> AddressCache<T> {
    #[inline(always)]
    pub fn get(&mut self, address: u64, make: impl FnOnce() -> T) -> &T {
        let hash =
            (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINT_BITS)) as usize;
        let place = self.hints.get(hash).map_or(usize::MAX, |&place| place.into());
        if self.entries.get(place).is_some_and(|(known, _)| *known == address) {
            return &self.entries[place].1;
        }
        let place = match self.search(hash, address) {
            Some(place) => place,
            // Handed on, `make` would be written to memory for every address.
            None => self.insert(address, make()),
        };
        &self.entries[place].1
    }

    #[cold]
    #[inline(never)]
    fn search(&mut self, hash: usize, address: u64) -> Option<usize> {
        let place = *self.places.get(&address)?;
        self.hints.resize(1 << HINT_BITS, 0);
        self.hints[hash] = place;
        Some(place.into())
    }

    #[cold]
    #[inline(never)]
    fn insert(&mut self, address: u64, value: T) -> usize {
        if self.entries.len() == MOST_ENTRIES {
            self.entries.clear();
            self.places.clear();
        }
        self.places.insert(address, self.entries.len() as u16);
        self.entries.push((address, value));
        self.entries.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_own_value_however_many_there_are() {
        let (mut cache, mut made) = (AddressCache::default(), 0);
        for address in (0..1000).chain(0..1000).chain(0..100_000).map(|n: u64| n * 16) {
            let value = cache.get(address, || {
                made += 1;
                !address
            });
            assert_eq!(*value, !address);
        }
        assert_eq!(made, 100_000);
        assert!(cache.entries.len() <= MOST_ENTRIES);
    }
}
