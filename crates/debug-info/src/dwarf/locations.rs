//! Which of a variable's locations holds at a position.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, Expression, LocationListsOffset, RawLocListEntry, Reader};

use super::{Die, Position, Slice, Unit};

const DW_AT_GNU_LOCVIEWS: DwAt = DwAt(0x2137);

pub enum Location<'a> {
    /// One expression for the whole scope. Compilers let it cover code that runs before the
    /// variable is set up.
    Fixed(Unit<'a>, Expression<Slice<'a>>),
    /// The entry of a location list that covers the position.
    Listed(Unit<'a>, Expression<Slice<'a>>),
    /// A list has none for the position, and its first starts at this later one.
    Later(Position),
    Absent,
}

type Entry<'a> = (Range<Position>, Expression<Slice<'a>>);

/// Looks up the attribute `name` of `die`: a location or a frame base.
pub fn location_at<'a>(die: &Die<'a>, name: DwAt, position: Position) -> Location<'a> {
    let Some((unit, value)) = die.attribute(name) else {
        return Location::Absent;
    };
    if let Some(expression) = value.exprloc_value() {
        return Location::Fixed(unit, expression);
    }
    let entries = location_list(die, name);
    if let Some((_, expression)) = entries.iter().find(|(range, _)| range.contains(&position)) {
        return Location::Listed(unit, *expression);
    }
    let first = entries.first().map(|(range, _)| range.start);
    first.filter(|&first| first > position).map_or(Location::Absent, Location::Later)
}

/// The entries of the attribute `name` of `die`, if that is a list.
pub fn location_list<'a>(die: &Die<'a>, name: DwAt) -> Vec<Entry<'a>> {
    let Some((unit, value)) = die.attribute(name) else { return Vec::new() };
    let read = || match unit.raw.attr_locations_offset(value)? {
        Some(offset) => entries(unit, offset, views(die)),
        None => Ok(Vec::new()),
    };
    unit.index.ok(read()).unwrap_or_default()
}

/// The start and end views of a list's entries, as pairs of LEB128 numbers.
fn views<'a>(die: &Die<'a>) -> Option<Slice<'a>> {
    let AttributeValue::SecOffset(offset) = die.entry.attr_value_raw(DW_AT_GNU_LOCVIEWS)? else {
        return None;
    };
    let mut section = die.unit.index.location_section(die.unit)?;
    section.skip(offset).ok().map(|()| section)
}

/// gimli's own iterator drops the entries that cover only some views of one address.
fn entries<'a>(
    unit: Unit<'a>,
    offset: LocationListsOffset,
    mut views: Option<Slice<'a>>,
) -> gimli::Result<Vec<Entry<'a>>> {
    let mut next_view = || views.as_mut().map_or(Ok(0), Reader::read_uleb128);
    let mut list = unit.raw.raw_locations(offset)?;
    let mut base = unit.raw.low_pc;
    let mut entries = Vec::new();
    while let Some(entry) = list.next()? {
        let (begin, end, data) = match entry {
            RawLocListEntry::BaseAddress { addr } => {
                base = addr;
                continue;
            }
            RawLocListEntry::BaseAddressx { addr } => {
                base = unit.raw.address(addr)?;
                continue;
            }
            RawLocListEntry::AddressOrOffsetPair { begin, end, data }
            | RawLocListEntry::OffsetPair { begin, end, data } => {
                (base.wrapping_add(begin), base.wrapping_add(end), data)
            }
            RawLocListEntry::StartxEndx { begin, end, data } => {
                (unit.raw.address(begin)?, unit.raw.address(end)?, data)
            }
            RawLocListEntry::StartxLength { begin, length, data } => {
                let begin = unit.raw.address(begin)?;
                (begin, begin.wrapping_add(length), data)
            }
            RawLocListEntry::StartEnd { begin, end, data } => (begin, end, data),
            RawLocListEntry::StartLength { begin, length, data } => {
                (begin, begin.wrapping_add(length), data)
            }
            RawLocListEntry::DefaultLocation { .. } => continue,
        };
        let range = Position { address: begin, view: next_view()? }..Position {
            address: end,
            view: next_view()?,
        };
        entries.push((range, data));
    }
    Ok(entries)
}
