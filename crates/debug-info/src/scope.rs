//! The scopes around a C++ function that has no linkage name, such as a lambda or a local class's.

use std::cell::RefCell;
use std::collections::HashMap;

use gimli::{AttributeValue, UnitOffset};

use crate::{DwarfReader, demangle};

type Unit<'u, 'a> = gimli::UnitRef<'u, DwarfReader<'a>>;
/// Each scope's enclosing scope.
type Parents = HashMap<UnitOffset, UnitOffset>;

/// Ends a loop of references in damaged DWARF.
const MOST_STEPS: usize = 32;

/// By the unit's address in memory, since split units share their offsets.
#[derive(Default)]
pub(crate) struct Scopes(RefCell<HashMap<usize, Parents>>);

impl Scopes {
    /// Such as `main::{lambda}::operator()`, for the function or inlined call at `offset`.
    pub(crate) fn qualified_name(&self, unit: Unit<'_, '_>, offset: UnitOffset) -> Option<String> {
        let mut units = self.0.borrow_mut();
        let parents = units
            .entry(std::ptr::from_ref(unit.unit).addr())
            .or_insert_with(|| parents(unit).unwrap_or_default());
        let (mut names, mut next) = (Vec::<String>::new(), Some(offset));
        for _ in 0..MOST_STEPS {
            let Some(offset) = next else { break };
            let entry = unit.entry(offset).ok()?;
            let text =
                |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy());
            if let Some(linkage_name) =
                text(gimli::DW_AT_linkage_name).filter(|_| entry.tag() == gimli::DW_TAG_subprogram)
            {
                names.push(demangle(&linkage_name).into_owned());
                break;
            }
            let origin = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            next = match origin.into_iter().find_map(|name| entry.attr_value(name)) {
                Some(AttributeValue::UnitRef(declaration)) => Some(declaration),
                Some(_) => return None,
                None => {
                    let unnamed = match (entry.tag(), names.last()) {
                        (gimli::DW_TAG_namespace, _) => "(anonymous namespace)",
                        (_, Some(member)) if member.starts_with("operator()") => "{lambda}",
                        _ => "{unnamed type}",
                    };
                    names.push(
                        text(gimli::DW_AT_name)
                            .map_or(unnamed.to_owned(), |name| name.into_owned()),
                    );
                    parents.get(&offset).copied()
                }
            };
        }
        names.reverse();
        (!names.is_empty()).then(|| names.join("::"))
    }
}

fn parents(unit: Unit<'_, '_>) -> gimli::Result<Parents> {
    let (mut parents, mut open) = (Parents::new(), Vec::<(isize, UnitOffset)>::new());
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        open.truncate(open.partition_point(|(depth, _)| *depth < entry.depth()));
        if matches!(
            entry.tag(),
            gimli::DW_TAG_namespace
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_subprogram
        ) {
            parents.extend(open.last().map(|(_, parent)| (entry.offset(), *parent)));
            open.push((entry.depth(), entry.offset()));
        }
    }
    Ok(parents)
}

pub(crate) fn is_cpp(language: Option<gimli::DwLang>) -> bool {
    language
        .and_then(|language| language.static_string())
        .is_some_and(|name| name.contains("C_plus_plus"))
}
