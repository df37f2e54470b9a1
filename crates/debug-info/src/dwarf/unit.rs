//! One unit, with an outline that gives its entries parents.

use std::cell::OnceCell;

use gimli::{AttributeValue, DwTag, UnitOffset, UnitRef, constants::*};

use super::lines::{self, Row};
use super::{Die, Index, Slice};

pub(super) struct Parsed<'a> {
    unit: gimli::Unit<Slice<'a>>,
    outline: OnceCell<Vec<Node>>,
    files: OnceCell<Vec<String>>,
    rows: OnceCell<Vec<Row>>,
    compiler: OnceCell<Compiler>,
}

impl<'a> Parsed<'a> {
    pub fn new(unit: gimli::Unit<Slice<'a>>) -> Self {
        Self {
            unit,
            outline: OnceCell::new(),
            files: OnceCell::new(),
            rows: OnceCell::new(),
            compiler: OnceCell::new(),
        }
    }
}

/// An entry that has a name to look up, or can enclose one.
pub struct Node {
    pub offset: UnitOffset,
    pub tag: DwTag,
    pub has_code: bool,
    /// The offset after its last descendant.
    end: usize,
    parent: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Compiler {
    pub is_gcc: bool,
    pub is_c: bool,
    pub is_rust: bool,
}

#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub index: &'a Index<'a>,
    pub number: usize,
    pub raw: UnitRef<'a, Slice<'a>>,
    parsed: &'a Parsed<'a>,
}

impl<'a> Unit<'a> {
    pub(super) fn new(
        index: &'a Index<'a>,
        number: usize,
        dwarf: &'a gimli::Dwarf<Slice<'a>>,
        parsed: &'a Parsed<'a>,
    ) -> Self {
        Self { index, number, raw: parsed.unit.unit_ref(dwarf), parsed }
    }

    pub fn die(self, offset: UnitOffset) -> Option<Die<'a>> {
        Some(Die { unit: self, entry: self.index.ok(self.raw.entry(offset))? })
    }

    pub fn root(self) -> Option<Die<'a>> {
        self.die(self.raw.header.root_offset())
    }

    pub fn compiler(self) -> Compiler {
        let identify = || {
            let root = self.root()?;
            let language = root.own(DW_AT_language);
            let is = |languages: &[DwLang]| matches!(language, Some(AttributeValue::Language(own)) if languages.contains(&own));
            Some(Compiler {
                is_gcc: root
                    .text(DW_AT_producer)
                    .is_some_and(|producer| producer.starts_with("GNU")),
                is_c: is(&[DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17]),
                is_rust: is(&[DW_LANG_Rust]),
            })
        };
        *self.parsed.compiler.get_or_init(|| identify().unwrap_or_default())
    }

    /// The paths of its source files, by their number in the line table.
    pub fn files(self) -> &'a [String] {
        self.parsed.files.get_or_init(|| lines::files(self))
    }

    pub fn file(self, number: u64) -> Option<&'a str> {
        self.files()
            .get(usize::try_from(number).ok()?)
            .map(String::as_str)
            .filter(|path| !path.is_empty())
    }

    /// Its line table, by position.
    pub fn rows(self) -> &'a [Row] {
        self.parsed.rows.get_or_init(|| self.index.ok(lines::rows(self)).unwrap_or_default())
    }

    pub fn outline(self) -> &'a [Node] {
        self.parsed.outline.get_or_init(|| self.index.ok(self.read_outline()).unwrap_or_default())
    }

    /// The outlined entries around the one at `offset`, innermost first.
    pub fn ancestors(self, offset: UnitOffset) -> impl Iterator<Item = &'a Node> {
        let outline = self.outline();
        let before = outline.partition_point(|node| node.offset < offset).checked_sub(1);
        let chain = std::iter::successors(before, |&node| outline[node].parent);
        chain.map(|node| &outline[node]).filter(move |node| offset.0 < node.end)
    }

    /// The outlined entry at `offset` and those inside it.
    pub fn subtree(self, offset: UnitOffset) -> &'a [Node] {
        let rest = &self.outline()[self.outline().partition_point(|node| node.offset < offset)..];
        let end = rest.first().map_or(0, |first| first.end);
        &rest[..rest.partition_point(|node| node.offset.0 < end)]
    }

    /// Its variables outside functions.
    pub fn globals(self) -> impl Iterator<Item = Die<'a>> {
        let variables = self.outline().iter().filter(|node| node.tag == DW_TAG_variable);
        let outside =
            variables.filter(move |node| !self.ancestors(node.offset).any(Node::is_function));
        outside.filter_map(move |node| self.die(node.offset))
    }

    fn read_outline(self) -> gimli::Result<Vec<Node>> {
        let mut nodes: Vec<Node> = Vec::new();
        let mut open: Vec<(isize, usize)> = Vec::new();
        let mut entries = self.raw.entries_raw(None)?;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            while let Some((_, closed)) = open.pop_if(|(open_depth, _)| *open_depth >= depth) {
                nodes[closed].end = offset.0;
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            if is_outlined(abbreviation.tag()) {
                let has_code = abbreviation
                    .attributes()
                    .iter()
                    .any(|spec| [DW_AT_low_pc, DW_AT_ranges].contains(&spec.name()));
                let parent = open.last().map(|&(_, parent)| parent);
                open.push((depth, nodes.len()));
                nodes.push(Node {
                    offset,
                    tag: abbreviation.tag(),
                    has_code,
                    end: usize::MAX,
                    parent,
                });
            }
        }
        Ok(nodes)
    }
}

impl Node {
    pub fn is_function(&self) -> bool {
        self.tag == DW_TAG_subprogram || self.tag == DW_TAG_inlined_subroutine
    }
}

fn is_outlined(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_subprogram
            | gimli::DW_TAG_inlined_subroutine
            | gimli::DW_TAG_variable
            | gimli::DW_TAG_namespace
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
    )
}
