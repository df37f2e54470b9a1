//! Keeps a table by thread from growing with every thread that has ever been.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Its values lie side by side, so large ones cost neither a box nor empty slots.
pub(crate) type ThreadTable<K, V> = IndexMap<K, V, FxBuildHasher>;

/// A smaller table keeps everything, so that the answers on most traces lack no detail.
const FEWEST_SWEPT: usize = 4096;
/// The most entries that are added between two calls.
const SLACK: usize = 4;

/// Drops the entries that `keeps` refuses, but only when the table would otherwise have to grow.
/// Call it before adding an entry.
#[inline]
pub(crate) fn sweep<K: Eq + Hash, V>(
    table: &mut ThreadTable<K, V>,
    keeps: impl FnMut(&K, &mut V) -> bool,
) {
    if table.len() >= FEWEST_SWEPT && table.capacity() - table.len() < SLACK {
        table.retain(keeps);
        // The next sweep must not come so soon that sweeping takes quadratic time.
        table.reserve(table.len() / 8 + SLACK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_keeps_the_living_and_stays_small() {
        let mut table = ThreadTable::default();
        for pid in 0..1_000_000 {
            sweep(&mut table, |_, is_alive| *is_alive);
            table.insert(pid, pid % 1000 == 0);
        }
        assert_eq!(table.values().filter(|is_alive| **is_alive).count(), 1000);
        assert!(table.capacity() < 4 * FEWEST_SWEPT, "{}", table.capacity());
    }
}
