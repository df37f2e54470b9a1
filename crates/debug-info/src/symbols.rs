//! The symbol tables of a binary, merged and sorted.

use std::cmp::Reverse;
use std::ops::Range;

use object::read::elf::{ElfFile as TypedFile, FileHeader};
use object::{Object, ObjectSymbol, SymbolFlags, SymbolIndex, elf};

use crate::{ElfFile, Machine, relocate};

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A function.
    Function,
    /// A resolver that the loader calls once to choose the real function.
    IndirectFunction,
    /// An address without a type, as assembly code and linker scripts define them.
    Label,
    /// A variable.
    Data,
}

/// A defined symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, still mangled, without a version.
    pub name: &'a str,
    /// Its version, such as `GLIBC_2.14`.
    pub version: Option<&'a str>,
    /// Its address, without ARM's Thumb bit.
    pub address: u64,
    /// Its size; 0 if unknown.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// Whether other files can see it.
    pub global: bool,
    /// Whether another file's definition would take its place.
    pub weak: bool,
    /// Whether it is a function in Thumb code.
    pub thumb: bool,
}

/// The symbols of a binary, by address.
#[derive(Debug, Default)]
pub struct SymbolTable {
    text: String,
    entries: Vec<Entry>,
    /// What each stretch of code is called, as an index into `entries`.
    code: Vec<(Range<u64>, usize)>,
    /// ARM's mapping symbols: from each address on, whether the code is Thumb.
    instruction_sets: Vec<(u64, bool)>,
    /// The same symbols, and arm64's: from each address on, whether the words are data.
    data_in_code: Vec<(u64, bool)>,
}

#[derive(Debug)]
struct Entry {
    /// `name` or `name@version`, in `SymbolTable::text`.
    text: Range<usize>,
    name_length: usize,
    address: u64,
    size: u64,
    kind: SymbolKind,
    global: bool,
    weak: bool,
    thumb: bool,
    /// The end of its section, if that holds code.
    code_end: Option<u64>,
}

impl SymbolTable {
    pub(crate) fn load<'a>(files: impl Iterator<Item = &'a ElfFile>) -> Self {
        let mut table = Self::default();
        for elf in files {
            let Ok(file) = elf.object() else { continue };
            for symbol in file.symbols() {
                table.add(elf, &symbol, None);
            }
            let version_of = match &file {
                object::File::Elf32(file) => versions(file),
                object::File::Elf64(file) => versions(file),
                _ => continue,
            };
            for symbol in file.dynamic_symbols() {
                table.add(elf, &symbol, version_of(symbol.index()));
            }
        }
        table.sort();
        table.index_code();
        table
    }

    /// The function around `address`. Of several names for it, the most public one is given.
    pub fn function_at(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.code.partition_point(|(range, _)| range.start <= address);
        let (range, entry) = self.code.get(after.checked_sub(1)?)?;
        range.contains(&address).then(|| self.symbol(&self.entries[*entry]))
    }

    /// Every symbol called `name`.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Symbol<'_>> {
        let same_length = self.entries.iter().filter(move |entry| entry.name_length == name.len());
        same_length.map(|entry| self.symbol(entry)).filter(move |symbol| symbol.name == name)
    }

    /// Every symbol at exactly `address`.
    pub fn at(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let first = self.entries.partition_point(|entry| entry.address < address);
        let here = self.entries[first..].iter().take_while(move |entry| entry.address == address);
        here.map(|entry| self.symbol(entry))
    }

    /// Every symbol, by address.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    /// Whether the ARM code at `address` is Thumb; `None` if no symbol tells.
    pub fn is_thumb(&self, address: u64) -> Option<bool> {
        let function = self.function_at(address).filter(|symbol| symbol.kind != SymbolKind::Label);
        let after = self.instruction_sets.partition_point(|&(start, _)| start <= address);
        let mapping = after.checked_sub(1).map(|last| self.instruction_sets[last]);
        match (function, mapping) {
            (Some(function), Some((start, thumb))) if start > function.address => Some(thumb),
            (Some(function), _) => Some(function.thumb),
            (None, mapping) => mapping.map(|(_, thumb)| thumb),
        }
    }

    /// Whether a mapping symbol says that the word at `address`, amid ARM or arm64 code, is data.
    #[doc(hidden)]
    pub fn is_data_in_code(&self, address: u64) -> bool {
        let after = self.data_in_code.partition_point(|&(start, _)| start <= address);
        let function = self.function_at(address).map_or(0, |function| function.address);
        self.data_in_code[..after]
            .last()
            .is_some_and(|&(start, is_data)| is_data && start > function)
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let (name, version) = self.text[entry.text.clone()].split_at(entry.name_length);
        Symbol {
            name,
            version: Some(version.trim_start_matches('@')).filter(|version| !version.is_empty()),
            address: entry.address,
            size: entry.size,
            kind: entry.kind,
            global: entry.global,
            weak: entry.weak,
            thumb: entry.thumb,
        }
    }

    fn add(
        &mut self,
        elf: &ElfFile,
        symbol: &object::Symbol<'_, '_>,
        version: Option<&str>,
    ) -> Option<()> {
        let section =
            elf.section_by_index(symbol.section_index()?).filter(|section| section.allocated)?;
        let address = relocate::symbol_address(elf, symbol)?;
        let kind = kind(symbol)?;
        let name = symbol.name().ok().filter(|name| !name.is_empty() && !name.starts_with(".L"))?;
        if kind == SymbolKind::Label && name.starts_with('$') {
            let mark = name.split('.').next()?;
            if let "$a" | "$t" = mark {
                self.instruction_sets.push((address, mark == "$t"));
            }
            if section.executable {
                self.data_in_code.push((address, mark == "$d"));
            }
            return None;
        }
        let thumb = elf.machine() == Machine::Arm
            && kind <= SymbolKind::IndirectFunction
            && address & 1 == 1;
        let start = self.text.len();
        self.text.push_str(name);
        if let Some(version) = version {
            self.text.extend(["@", version]);
        }
        self.entries.push(Entry {
            text: start..self.text.len(),
            name_length: name.find('@').unwrap_or(name.len()),
            address: address & !u64::from(thumb),
            size: symbol.size(),
            kind,
            global: symbol.is_global(),
            weak: symbol.is_weak(),
            thumb,
            code_end: section.executable.then(|| section.address.saturating_add(section.size)),
        });
        Some(())
    }

    /// Sorts by address, the best alias first, and drops what two tables both had.
    fn sort(&mut self) {
        let name = |entry: &Entry| &self.text[entry.text.start..][..entry.name_length];
        let rank = |entry: &Entry| {
            let name = name(entry);
            let underscores = name.len() - name.trim_start_matches('_').len();
            let standing = (entry.size == 0, entry.kind, !entry.global, entry.weak, underscores);
            (standing, Reverse(name.len()), name, Reverse(entry.text.len()))
        };
        self.entries
            .sort_unstable_by(|a, b| a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b))));
        let version = |entry: &Entry| {
            self.text[entry.text.clone()][entry.name_length..].trim_start_matches('@')
        };
        self.entries.dedup_by(|later, kept| {
            (later.address, name(later)) == (kept.address, name(kept))
                && ["", version(kept)].contains(&version(later))
        });
        self.instruction_sets.sort_unstable();
        self.data_in_code.sort_unstable_by_key(|&(start, is_data)| (start, !is_data));
    }

    fn index_code(&mut self) {
        let mut covered_to = 0;
        for (index, entry) in self.entries.iter().enumerate() {
            let Some(section_end) = entry.code_end else { continue };
            let is_alias = self.code.last().is_some_and(|(range, _)| range.start == entry.address);
            if is_alias || (entry.size == 0 && entry.address < covered_to) {
                continue;
            }
            let own_end = entry.address.saturating_add(entry.size);
            covered_to = covered_to.max(own_end);
            self.code
                .push((entry.address..if entry.size == 0 { section_end } else { own_end }, index));
        }
    }
}

fn kind(symbol: &object::Symbol<'_, '_>) -> Option<SymbolKind> {
    let SymbolFlags::Elf { st_info, .. } = symbol.flags() else {
        return None;
    };
    match st_info & 0xf {
        elf::STT_FUNC => Some(SymbolKind::Function),
        elf::STT_GNU_IFUNC => Some(SymbolKind::IndirectFunction),
        elf::STT_OBJECT => Some(SymbolKind::Data),
        elf::STT_NOTYPE => Some(SymbolKind::Label),
        _ => None,
    }
}

type VersionLookup<'a> = Box<dyn Fn(SymbolIndex) -> Option<&'a str> + 'a>;

fn versions<'a, Header: FileHeader>(file: &TypedFile<'a, Header>) -> VersionLookup<'a> {
    let endian = file.endian();
    let table = file.elf_section_table().versions(endian, file.data()).ok().flatten();
    Box::new(move |index| {
        let table = table.as_ref()?;
        str::from_utf8(table.version(table.version_index(endian, index)).ok()??.name()).ok()
    })
}
