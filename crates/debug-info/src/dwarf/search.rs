//! Finds the units that may use a name by searching their bytes, far faster than parsing them.
//!
//! A unit holds a name itself, or the offset of it in `.debug_str`, or an index to that offset,
//! or a reference to another unit's entry. The search may name too many units, never too few.

use gimli::{Format, Reader, Section};
use memchr::memmem::{self, Finder};

use super::index::{Origin, Slot};
use super::{Index, Slice};

/// `DW_AT_abstract_origin` and `DW_AT_specification` with the forms that leave the unit.
const FOREIGN_REFERENCES: [&[u8]; 6] = [
    &[0x31, 0x10],
    &[0x47, 0x10],
    &[0x31, 0xa0, 0x3e],
    &[0x47, 0xa0, 0x3e],
    &[0x31, 0x1c],
    &[0x47, 0x1c],
];
/// Up to this many offsets, one vector search for each beats one pass for all.
const FEW: usize = 6;

pub(super) fn units_mentioning<'a>(index: &'a Index<'a>, name: &str) -> Vec<usize> {
    if index.is_split() {
        return (0..index.slots.len()).collect();
    }
    let dwarf = &index.dwarf;
    let (info, strings) = (dwarf.debug_info.reader().slice(), dwarf.debug_str.reader().slice());
    let (name, is_start) =
        (Finder::new(name.strip_suffix('*').unwrap_or(name)), name.ends_with('*'));
    let offsets =
        Offsets::new(occurrences(&name, is_start, strings), index.elf().is_little_endian());
    let indexed = indexed_units(index, &offsets);
    let foreign = tables_with_foreign_references(index);
    let may_mention = |&(number, slot): &(usize, &Slot<'a>)| {
        let header = &slot.header;
        let bytes = info
            .get(header.offset().0..)
            .and_then(|rest| rest.get(..header.length_including_self()));
        let Some(bytes) = bytes.filter(|_| slot.origin == Origin::Info && dwarf.sup().is_none())
        else {
            return true;
        };
        header.format() == Format::Dwarf64
            || indexed.contains(&number)
            || foreign.binary_search(&header.debug_abbrev_offset().0).is_ok()
            || offsets.occur_in(bytes)
            || occurrences(&name, is_start, bytes).next().is_some()
    };
    index.slots.iter().enumerate().filter(may_mention).map(|(number, _)| number).collect()
}

/// Where a whole name is followed by the end of a string or by generic arguments. Linkers merge a
/// string into the tail of a longer one, so what precedes it says nothing.
fn occurrences(name: &Finder<'_>, is_start: bool, bytes: &[u8]) -> impl Iterator<Item = usize> {
    let mut from = 0;
    let all = std::iter::from_fn(move || {
        let at = from + name.find(bytes.get(from..)?)?;
        from = at + 1;
        Some(at)
    });
    all.filter(move |at| {
        is_start
            || matches!(
                bytes.get(at + name.needle().len()..),
                Some([0 | b'<', ..] | [b' ', b'<', ..])
            )
    })
}

/// Offsets into `.debug_str`, as they are stored.
struct Offsets {
    sorted: Vec<[u8; 4]>,
    by_first_two_bytes: Vec<bool>,
}

impl Offsets {
    fn new(offsets: impl Iterator<Item = usize>, little_endian: bool) -> Self {
        let stored =
            |offset: u32| if little_endian { offset.to_le_bytes() } else { offset.to_be_bytes() };
        let mut sorted: Vec<_> =
            offsets.filter_map(|offset| offset.try_into().ok()).map(stored).collect();
        sorted.sort_unstable();
        let mut by_first_two_bytes = vec![false; 1 << 16];
        for offset in &sorted {
            by_first_two_bytes[Self::key(offset)] = true;
        }
        Self { sorted, by_first_two_bytes }
    }

    fn key(bytes: &[u8; 4]) -> usize {
        u16::from_le_bytes([bytes[0], bytes[1]]).into()
    }

    fn contains(&self, bytes: &[u8; 4]) -> bool {
        self.by_first_two_bytes[Self::key(bytes)] && self.sorted.binary_search(bytes).is_ok()
    }

    fn occur_in(&self, bytes: &[u8]) -> bool {
        if self.sorted.len() <= FEW {
            return self.sorted.iter().any(|offset| memmem::find(bytes, offset).is_some());
        }
        bytes.array_windows().any(|window| self.contains(window))
    }
}

/// The units whose part of `.debug_str_offsets` holds one of `offsets`.
fn indexed_units<'a>(index: &'a Index<'a>, offsets: &Offsets) -> Vec<usize> {
    let table: &Slice<'a> = index.dwarf.debug_str_offsets.reader();
    if Reader::is_empty(table) {
        return Vec::new();
    }
    let bases: Vec<_> =
        index.units().map(|unit| (unit.number, unit.raw.str_offsets_base.0)).collect();
    let mut starts: Vec<_> = bases.iter().map(|&(_, base)| base).collect();
    starts.sort_unstable();
    let holds_one = |base: usize| {
        let end = starts
            .get(starts.partition_point(|&start| start <= base))
            .copied()
            .unwrap_or(table.len());
        let entries = table.slice().get(base..end).unwrap_or_default().as_chunks().0;
        entries.iter().any(|entry| offsets.contains(entry))
    };
    bases.iter().filter(|&&(_, base)| holds_one(base)).map(|&(number, _)| number).collect()
}

/// The sorted offsets of the abbreviation tables that let an entry take its name from another unit.
fn tables_with_foreign_references(index: &Index<'_>) -> Vec<usize> {
    let own = index.slots.iter().filter(|slot| slot.origin == Origin::Info);
    let mut starts: Vec<_> = own.map(|slot| slot.header.debug_abbrev_offset().0).collect();
    starts.sort_unstable();
    let abbreviations = index.dwarf.debug_abbrev.reader().slice();
    let hits = FOREIGN_REFERENCES.iter().flat_map(|pair| memmem::find_iter(abbreviations, pair));
    let table_of = |hit: usize| {
        starts.partition_point(|&start| start <= hit).checked_sub(1).map(|table| starts[table])
    };
    let mut tables: Vec<_> = hits.filter_map(table_of).collect();
    tables.sort_unstable();
    tables
}
