//! One debugging information entry.

use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, constants::*};

use super::{MAX_DEPTH, Slice, Unit};

#[derive(Clone)]
pub struct Die<'a> {
    pub unit: Unit<'a>,
    pub entry: DebuggingInformationEntry<Slice<'a>>,
}

impl<'a> Die<'a> {
    /// What tells it from every other entry of the file.
    pub fn id(&self) -> (usize, usize) {
        (self.unit.number, self.entry.offset().0)
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    /// An attribute of this very entry.
    pub fn own(&self, name: DwAt) -> Option<AttributeValue<Slice<'a>>> {
        self.entry.attr_value(name)
    }

    /// The entry that this one is a copy or the definition of.
    pub fn origin(&self) -> Option<Self> {
        let reference =
            self.own(DW_AT_abstract_origin).or_else(|| self.own(DW_AT_specification))?;
        self.unit.index.follow(self.unit, reference)
    }

    /// This entry, its origin, the origin of that, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<'a> {
        std::iter::successors(Some(self.clone()), Self::origin).take(MAX_DEPTH)
    }

    /// An attribute, its own or inherited, with the unit in which it has its meaning.
    pub fn attribute(&self, name: DwAt) -> Option<(Unit<'a>, AttributeValue<Slice<'a>>)> {
        let of = |die: &Self| Some((die.unit, die.own(name)?));
        of(self).or_else(|| self.origin()?.lineage().find_map(|die| of(&die)))
    }

    pub fn text(&self, name: DwAt) -> Option<&'a str> {
        let (unit, value) = self.attribute(name)?;
        str::from_utf8(unit.index.ok(unit.raw.attr_string(value))?.slice()).ok()
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.1.udata_value()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.attribute(name), Some((_, AttributeValue::Flag(true))))
    }

    pub fn reference(&self, name: DwAt) -> Option<Self> {
        let (unit, value) = self.attribute(name)?;
        unit.index.follow(unit, value)
    }

    pub fn is_declaration(&self) -> bool {
        self.own(DW_AT_declaration).is_some()
    }

    pub fn name(&self) -> Option<&'a str> {
        self.text(DW_AT_name)
    }

    pub fn linkage_name(&self) -> Option<&'a str> {
        self.text(DW_AT_linkage_name).or_else(|| self.text(DW_AT_MIPS_linkage_name))
    }

    /// Its name after those of the namespaces and types around its declaration.
    pub fn qualified_name(&self) -> Option<String> {
        let mut path = vec![self.name()?];
        let declaration = self.lineage().last()?;
        if !declaration.unit.compiler().is_c {
            let around = declaration.unit.ancestors(declaration.entry.offset()).take(MAX_DEPTH);
            let names = around.filter_map(|node| declaration.unit.die(node.offset)?.name());
            path.extend(names.filter(|name| !name.starts_with("{impl#")));
        }
        path.reverse();
        Some(path.join("::"))
    }

    pub fn declared_file(&self) -> Option<&'a str> {
        match self.attribute(DW_AT_decl_file)? {
            (unit, AttributeValue::FileIndex(number)) => unit.file(number),
            _ => None,
        }
    }

    pub fn declared_line(&self) -> Option<u32> {
        self.number(DW_AT_decl_line)?.try_into().ok()
    }

    pub fn children(&self) -> Vec<Self> {
        let read = || {
            let mut children = Vec::new();
            let mut tree = self.unit.raw.entries_tree(Some(self.entry.offset()))?;
            let mut cursor = tree.root()?.children();
            while let Some(child) = cursor.next()? {
                children.push(Self { unit: self.unit, entry: child.entry().clone() });
            }
            Ok(children)
        };
        self.unit.index.ok(read()).unwrap_or_default()
    }

    /// The addresses of its code, in the compiler's order.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let index = self.unit.index;
        // gimli adds a length to `low_pc` unchecked, and linkers mark discarded code with -1.
        if let Some(length) = self.own(DW_AT_high_pc).and_then(|high| high.udata_value()) {
            let start = self.address(DW_AT_low_pc).filter(|&start| index.is_code(start));
            return start.map(|start| start..start.saturating_add(length)).into_iter().collect();
        }
        let read = || {
            let mut ranges = Vec::new();
            let mut list = self.unit.raw.die_ranges(&self.entry)?;
            while let Some(range) = list.next()? {
                ranges.extend(index.is_code(range.begin).then_some(range.begin..range.end));
            }
            Ok(ranges)
        };
        index.ok(read()).unwrap_or_default()
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.unit.index.ok(self.unit.raw.attr_address(self.own(name)?))?
    }
}
