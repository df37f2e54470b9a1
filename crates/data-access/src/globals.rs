//! The variables that have a fixed address.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use debug_info::dwarf::{Die, Index, Unit};
use gimli::{Operation, UnitOffset, constants::*};
use rustc_hash::FxHashSet;

use crate::data_type::{TypeId, Types};

/// Reads one unit at a time, since most accesses are to a variable of the function's own.
pub(crate) struct Globals<'a> {
    index: &'a Index<'a>,
    by_address: RefCell<BTreeMap<u64, Vec<(usize, UnitOffset)>>>,
    read_units: RefCell<FxHashSet<usize>>,
    has_read_all: Cell<bool>,
}

impl<'a> Globals<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        let (by_address, read_units, has_read_all) = Default::default();
        Self { index, by_address, read_units, has_read_all }
    }

    /// The type of the variable around `address`, and the offset in it.
    pub fn at(&self, address: u64, types: &Types<'a>) -> Option<(TypeId, u64)> {
        let sections = self.index.elf().sections();
        sections.iter().find(|section| section.contains(address) && !section.executable)?;
        self.find(address, types).or_else(|| {
            (!self.has_read_all.replace(true)).then(|| {
                self.index.units().for_each(|unit| self.read(unit));
                self.find(address, types)
            })?
        })
    }

    pub fn read(&self, unit: Unit<'a>) {
        if self.read_units.borrow_mut().insert(unit.number) {
            self.index.ok(self.scan(unit));
        }
    }

    fn find(&self, address: u64, types: &Types<'a>) -> Option<(TypeId, u64)> {
        let by_address = self.by_address.borrow();
        let (start, variables) = by_address.range(..=address).next_back()?;
        let ids = variables
            .iter()
            .filter_map(|&(unit, offset)| types.of(&self.index.unit(unit)?.die(offset)?));
        let ids: Vec<_> = ids.filter(|&id| address - start < types.get(id).size).collect();
        // Linkers merge equal constants, whatever their types.
        let first = *ids.first()?;
        ids.iter()
            .all(|&id| types.get(id).is_same(&types.get(first)))
            .then_some((first, address - start))
    }

    fn scan(&self, unit: Unit<'a>) -> gimli::Result<()> {
        let mut entries = unit.raw.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let attributes = abbreviation.attributes();
            entries.skip_attributes(attributes)?;
            let has_expression = |spec: &gimli::AttributeSpecification| {
                spec.name() == DW_AT_location
                    && [DW_FORM_exprloc, DW_FORM_block1].contains(&spec.form())
            };
            if abbreviation.tag() == DW_TAG_variable
                && attributes.iter().any(has_expression)
                && let Some(address) = unit.die(offset).as_ref().and_then(address)
            {
                self.by_address
                    .borrow_mut()
                    .entry(address)
                    .or_default()
                    .push((unit.number, offset));
            }
        }
        Ok(())
    }
}

fn address(variable: &Die<'_>) -> Option<u64> {
    let unit = variable.unit.raw;
    let mut operations = variable.own(DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
    let start = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    // Linkers leave the variables that they discard at 0.
    match (operations.next().ok()?, operations.next().ok()?) {
        _ if start == 0 => None,
        (None, _) => Some(start),
        (Some(Operation::PlusConstant { value }), None) => start.checked_add(value),
        _ => None,
    }
}
