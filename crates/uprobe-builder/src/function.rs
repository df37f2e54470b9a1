//! The copies of a function, found by source name or by address.

use std::ops::Range;

use debug_info::dwarf::{Die, Position, Unit, path_ends_with};
use debug_info::{Symbol, SymbolKind, demangle, demangle_with_parameters};
use gimli::{DwAt, constants::*};
use kernel_tables::nearest;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::image::Image;
use crate::program::Program;
use crate::spec::NamePattern;
use crate::{Error, Result, go, indirect};

const DW_AT_GNU_ENTRY_VIEW: DwAt = DwAt(0x2138);

/// One copy of a function's code: out of line, or inlined into another.
#[derive(Clone)]
pub(crate) struct Function<'a> {
    pub die: Die<'a>,
    pub ranges: Vec<Range<u64>>,
    pub entry: Position,
    pub file: Option<&'a str>,
    /// The line that relative line numbers count from.
    pub line: u32,
}

/// What a name stands for.
#[derive(Default)]
pub(crate) struct Matches<'a> {
    pub functions: Vec<Function<'a>>,
    /// Functions that no debug information describes.
    pub symbols: Vec<Symbol<'a>>,
}

impl<'a> Function<'a> {
    pub fn new(die: Die<'a>) -> Option<Self> {
        let ranges = die.ranges();
        // Out of line, the first range is the entry's; a cold part may lie lower.
        let starts = ranges.iter().map(|range| range.start);
        let start =
            if die.tag() == DW_TAG_subprogram { starts.take(1).min() } else { starts.min() };
        let declared =
            die.address(DW_AT_entry_pc).filter(|&address| die.unit.index.is_code(address));
        let view = die.own(DW_AT_GNU_ENTRY_VIEW).and_then(|view| view.udata_value()).unwrap_or(0);
        let entry = Position { address: declared.or(start)?, view };
        Some(Self {
            entry,
            ranges,
            file: die.declared_file(),
            line: die.declared_line().unwrap_or(0),
            die,
        })
    }

    /// The out-of-line function around `address`.
    pub fn at(program: &Program<'a>, address: u64) -> Option<Self> {
        Self::out_of_line(program.index.unit_at(address)?)
            .find(|function| function.contains(address))
    }

    pub fn out_of_line(unit: Unit<'a>) -> impl Iterator<Item = Self> {
        let nodes =
            unit.outline().iter().filter(|node| node.has_code && node.tag == DW_TAG_subprogram);
        nodes.filter_map(move |node| Self::new(unit.die(node.offset)?))
    }

    pub fn is_inlined(&self) -> bool {
        self.die.tag() == DW_TAG_inlined_subroutine
    }

    pub fn contains(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    /// The out-of-line function whose code this is part of.
    pub fn host(&self) -> Self {
        let unit = self.die.unit;
        let enclosing = || {
            let node = unit
                .ancestors(self.die.entry.offset())
                .find(|node| node.tag == DW_TAG_subprogram)?;
            Self::new(unit.die(node.offset)?)
        };
        self.is_inlined().then(enclosing).flatten().unwrap_or_else(|| self.clone())
    }

    pub fn name(&self) -> String {
        let linked = || Some(demangle(self.die.linkage_name()?).into_owned());
        self.die
            .qualified_name()
            .or_else(linked)
            .unwrap_or_else(|| format!("{:#x}", self.entry.address))
    }

    /// Its name, with the parameters that tell C++ overloads apart.
    pub fn signature(&self) -> String {
        let demangled = self
            .die
            .linkage_name()
            .filter(|_| !self.die.unit.compiler().is_rust)
            .map(demangle_with_parameters);
        demangled.filter(|name| name.contains('(')).map_or_else(|| self.name(), Into::into)
    }

    /// Whether LLVM was free to stop it returning its result, which DWARF would not show: it is
    /// private to its file, and has no parameter on the stack, as it would unoptimised.
    pub fn may_have_lost_result(&self, program: &Program<'a>) -> bool {
        let is_on_stack = |die: &Die<'a>| {
            die.own(DW_AT_location)
                .and_then(|location| location.exprloc_value())
                .is_some_and(|expression| expression.0.first() == Some(&DW_OP_fbreg.0))
        };
        let is_exported =
            program.image.binary.symbols().at(self.entry.address).any(|symbol| symbol.global);
        !self.die.unit.compiler().is_gcc
            && !is_exported
            && !self.die.children().iter().any(is_on_stack)
    }

    /// Whether it is the tail that gcc split off a function. A call reaches it only after the
    /// function's real entry, so it is no entry itself.
    pub fn is_split_tail(&self, program: &Program<'a>) -> bool {
        if !self.is_inlined() {
            return program
                .image
                .symbols_at(self.entry.address)
                .any(|name| name.contains(".part."));
        }
        // Inlined again, the tail counts as called from the function's own name.
        let same = |call, declared| {
            self.die.number(call).is_some() && self.die.number(call) == self.die.number(declared)
        };
        same(DW_AT_call_line, DW_AT_decl_line)
            && same(DW_AT_call_column, DW_AT_decl_column)
            && matches!(self.die.own(DW_AT_call_file), Some(gimli::AttributeValue::FileIndex(file)) if self.die.unit.file(file) == self.file)
    }
}

/// Every function that `pattern` names, optionally only in one source file.
pub(crate) fn find<'a>(
    program: &Program<'a>,
    pattern: &NamePattern,
    file: Option<&str>,
) -> Result<Matches<'a>> {
    let (resolvers, mut symbols): (Vec<_>, Vec<_>) = matching_symbols(program.image, pattern)
        .into_iter()
        .partition(|symbol| symbol.kind == SymbolKind::IndirectFunction);
    for resolver in &resolvers {
        // gcc also calls it `f.resolver`.
        symbols.retain(|symbol| symbol.address != resolver.address);
        symbols.extend(indirect::versions(program.image, *resolver)?);
    }
    let mut functions =
        if pattern.version.is_some() { Vec::new() } else { described(program, pattern) };
    // Debug information may give a resolver, or Go's wrapper, the name of what it leads to.
    functions.retain(|function| {
        let mut here = program.image.binary.symbols().at(function.entry.address);
        function.is_inlined()
            || !here.any(|symbol| {
                symbol.kind == SymbolKind::IndirectFunction
                    || go::is_wrapper(program.image, symbol.name)
            })
    });
    let mut seen: FxHashSet<_> = functions
        .iter()
        .filter(|function| !function.is_inlined())
        .map(|function| function.entry.address)
        .collect();
    let mut bare = Vec::new();
    for symbol in symbols.into_iter().filter(|symbol| seen.insert(symbol.address)) {
        // An alias, such as `malloc` for `__libc_malloc`.
        match Function::at(program, symbol.address)
            .filter(|function| function.entry.address == symbol.address)
        {
            Some(function) => functions.push(function),
            None => bare.push(symbol),
        }
    }
    if !pattern.is_glob() && !functions.is_empty() && resolvers.is_empty() {
        // A Rust program's C `main` is not the `main` of its source.
        bare.retain(|symbol| {
            functions
                .iter()
                .any(|function| function.name() == program.image.source_name(symbol.name))
        });
    }
    if let Some(file) = file {
        functions.retain(|function| function.file.is_some_and(|path| path_ends_with(path, file)));
        bare.clear();
    }
    if functions.is_empty() && bare.is_empty() {
        return Err(not_found(program, pattern, file));
    }
    Ok(Matches { functions, symbols: bare })
}

fn described<'a>(program: &Program<'a>, pattern: &NamePattern) -> Vec<Function<'a>> {
    let units = match pattern.search_text() {
        Some(name) => program.index.units_mentioning(&name),
        None => program.index.units().collect(),
    };
    let mut functions = Vec::new();
    let mut seen = FxHashSet::default();
    for unit in units {
        // The inlined copies of a function share an origin, and so an answer.
        let mut by_origin = FxHashMap::default();
        let nodes = unit.outline().iter().filter(|node| node.has_code && node.is_function());
        for die in nodes.filter_map(|node| unit.die(node.offset)) {
            let matches = match die.own(DW_AT_abstract_origin) {
                Some(gimli::AttributeValue::UnitRef(origin)) if die.tag() != DW_TAG_subprogram => {
                    *by_origin.entry(origin).or_insert_with(|| is_named(program, &die, pattern))
                }
                _ => is_named(program, &die, pattern),
            };
            // Each unit describes its own copy of a C++ inline function; the linker keeps one.
            let function = matches.then(|| Function::new(die)).flatten();
            functions.extend(
                function.filter(|function| seen.insert((function.entry, function.is_inlined()))),
            );
        }
    }
    functions
}

fn is_named<'a>(program: &Program<'a>, die: &Die<'a>, pattern: &NamePattern) -> bool {
    if !die.name().is_some_and(|name| pattern.may_match(name)) {
        return false;
    }
    let symbol = || {
        program
            .image
            .symbols_at(die.address(DW_AT_low_pc).filter(|_| die.tag() == DW_TAG_subprogram)?)
            .next()
    };
    die.qualified_name().is_some_and(|name| pattern.matches(&name))
        || die.linkage_name().or_else(symbol).is_some_and(|name| {
            name.starts_with('_') && pattern.matches(&demangle_with_parameters(name))
        })
}

/// A symbol's demangled name, without the suffix of a compiler's clone (`.isra.0`).
pub(crate) fn source_name(symbol: &str) -> String {
    // Rust's older mangling has dots of its own.
    let plain = if symbol.starts_with("_ZN") && symbol.contains("17h") {
        symbol
    } else {
        without_suffix(symbol)
    };
    demangle(plain).into_owned()
}

pub(crate) fn without_suffix(symbol: &str) -> &str {
    symbol.split('.').next().unwrap_or(symbol)
}

/// Whether a symbol ends as a compiler's clone or part of a function does.
pub(crate) fn has_clone_suffix(symbol: &str) -> bool {
    is_cold_part(symbol)
        || [".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."]
            .iter()
            .any(|mark| symbol.contains(mark))
}

pub(crate) fn is_cold_part(symbol: &str) -> bool {
    symbol.ends_with(".cold") || symbol.contains(".cold.")
}

/// Whether a symbol marks a part of a function, or the padding before one.
pub(crate) fn is_fragment(symbol: &str) -> bool {
    is_cold_part(symbol)
        || symbol.contains(".part.")
        || symbol.starts_with("__pfx_")
        || symbol.starts_with("__cfi_")
}

pub(crate) fn matching_symbols<'a>(image: &'a Image, pattern: &NamePattern) -> Vec<Symbol<'a>> {
    let typed = pattern.to_string();
    let hint = pattern
        .literal()
        .filter(|name| !name.starts_with("operator"))
        .unwrap_or_default()
        .trim_start_matches('~');
    let is_named = |symbol: &Symbol<'_>| {
        let name = symbol.name;
        name == typed
            || (name.contains(hint)
                && !is_fragment(name)
                && pattern.version.as_deref().is_none_or(|version| symbol.version == Some(version)))
                && (pattern.matches(&image.source_name(name)) && !go::is_wrapper(image, name)
                    || name.starts_with("_Z")
                        && pattern.matches(&demangle_with_parameters(without_suffix(name))))
    };
    let is_callable = |symbol: &Symbol<'_>| match symbol.kind {
        SymbolKind::Function => true,
        SymbolKind::IndirectFunction | SymbolKind::Label => !pattern.is_glob(),
        _ => false,
    };
    let is_code = |symbol: &Symbol<'_>| {
        let mut sections = image.binary.elf().sections().iter();
        sections.any(|section| section.executable && section.contains(symbol.address))
    };
    image.binary.symbols().iter().filter(is_callable).filter(is_named).filter(is_code).collect()
}

fn not_found(program: &Program<'_>, pattern: &NamePattern, file: Option<&str>) -> Error {
    let binary = &program.image.binary;
    let what = format!(
        "{} has no function `{pattern}`{}",
        program.name(),
        file.map(|file| format!(" in {file}")).unwrap_or_default()
    );
    let wanted = pattern.literal().unwrap_or_default();
    let functions = binary
        .symbols()
        .iter()
        .filter(|symbol| symbol.kind == SymbolKind::Function && !is_fragment(symbol.name));
    let similar = nearest(wanted, functions.map(|symbol| program.image.source_name(symbol.name)));
    let advice = if !wanted.is_empty() && imports(program, wanted) {
        "it calls one in a library; give that library to -x (ldd lists them)".to_owned()
    } else if let Some(advice) = program.missing_split_advice() {
        advice
    } else if !binary.debug_elf().has_dwarf() && (file.is_some() || similar.is_empty()) {
        program.missing_dwarf_advice()
    } else if similar.is_empty() || wanted.is_empty() {
        "it may have been optimised away; --funcs lists the functions".to_owned()
    } else {
        format!("the nearest: {}", similar.join(", "))
    };
    Error::not_found(what, advice)
}

fn imports(program: &Program<'_>, name: &str) -> bool {
    use object::{Object, ObjectSymbol};
    let file = object::File::parse(program.image.binary.elf().bytes());
    file.is_ok_and(|file| {
        file.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name() == Ok(name))
    })
}
