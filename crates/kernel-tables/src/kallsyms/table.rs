//! Finds the symbol at an address.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::{Line, addresses_hidden, lines};

/// A larger gap to the next symbol is a hole in the address space, not a size.
const MAX_SYMBOL_SIZE: u64 = 16 << 20;
/// Labels just past a region of the kernel, which own no bytes.
const END_MARKERS: [&str; 5] = ["_etext", "_einittext", "_end", "__brk_limit", "__init_end"];
const CACHE_BITS: u32 = 15;
const PAGE: u64 = 4096;

/// A function or variable of the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its module, without brackets; `None` for the kernel proper.
    pub module: Option<&'a str>,
    /// Where it starts.
    pub address: u64,
    /// The distance to the next symbol; 0 if its end is unknown.
    pub size: u64,
}

type Loader = Box<dyn Fn() -> Vec<u8> + Send + Sync>;

/// Finds the symbol at an address. The text is parsed on first use.
#[derive(Default)]
pub struct SymbolTable {
    load: Option<Loader>,
    is_reloadable: bool,
    text: OnceLock<Text>,
    index: OnceLock<Index>,
    by_name: OnceLock<HashMap<Box<str>, u64>>,
    text_start: OnceLock<Option<u64>>,
    shared_names: OnceLock<FxHashSet<Box<str>>>,
}

#[derive(Default)]
struct Text {
    valid: String,
    /// The bytes as given, where they were not UTF-8.
    original: Option<Vec<u8>>,
}

struct Index {
    /// The entries' names and modules alone, where the text was not kept: they are under half of it.
    names: Option<String>,
    /// Sorted; of several names for one address, the first, as in the kernel.
    entries: Vec<Entry>,
    /// Entries that were found lately, by a hash of the address. A hit is
    /// checked against the entry, so threads may overwrite each other freely.
    cache: Box<[AtomicU32]>,
    addresses_hidden: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    extent: u32,
    name_start: u32,
    module_start: u32,
    name_length: u16,
    module_length: u8,
    size_is_known: bool,
}

impl SymbolTable {
    /// A table of the text of `/proc/kallsyms`.
    pub fn new(kallsyms: Vec<u8>) -> Self {
        Self { text: Text::new(kallsyms).into(), ..Self::default() }
    }

    /// A table that calls `load` for its text once that is needed.
    pub fn lazy(load: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { load: Some(Box::new(load)), ..Self::default() }
    }

    /// [`Self::lazy`], for a `load` that always gives the same. Looking addresses up then keeps
    /// only the names.
    #[doc(hidden)]
    pub fn reloadable(load: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { is_reloadable: true, ..Self::lazy(load) }
    }

    /// The text as it was given.
    pub fn text(&self) -> &[u8] {
        let text = self.loaded();
        text.original.as_deref().unwrap_or(text.valid.as_bytes())
    }

    /// The number of distinct addresses that have a name.
    pub fn len(&self) -> usize {
        self.index().entries.len()
    }

    /// Whether no address has a name.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether there are symbols, all at address zero, as under `kptr_restrict`.
    pub fn addresses_hidden(&self) -> bool {
        self.index().addresses_hidden
    }

    /// The symbol that holds `address`.
    #[inline]
    pub fn lookup(&self, address: u64) -> Option<Symbol<'_>> {
        self.index().find(address).map(|entry| entry.symbol(self.names()))
    }

    /// The address of the first symbol called `name`.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        // The one name that common print formats use does not justify a map of all.
        if name == "_stext" {
            return *self.text_start.get_or_init(|| self.loaded().start());
        }
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = HashMap::new();
            for line in self.loaded().symbols() {
                by_name.entry(line.name.into()).or_insert(line.address);
            }
            by_name
        });
        by_name.get(name).copied()
    }

    /// Whether several symbols are called `name`, as the static functions of two files can be.
    #[doc(hidden)]
    pub fn is_shared(&self, name: &str) -> bool {
        let shared = self.shared_names.get_or_init(|| {
            let (mut seen, names) = (FxHashSet::default(), self.iter().map(|symbol| symbol.name));
            names.filter(|name| !seen.insert(*name)).map(Box::from).collect()
        });
        shared.contains(name)
    }

    /// One symbol for each address, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.index().entries.iter().map(|entry| entry.symbol(self.names()))
    }

    /// What the entries point into.
    #[inline]
    fn names(&self) -> &str {
        self.index().names.as_deref().unwrap_or_else(|| &self.loaded().valid)
    }

    #[inline]
    fn loaded(&self) -> &Text {
        self.text.get_or_init(|| self.load_text())
    }

    fn load_text(&self) -> Text {
        self.load.as_ref().map(|load| Text::new(load())).unwrap_or_default()
    }

    #[inline]
    fn index(&self) -> &Index {
        self.index.get_or_init(|| match self.text.get() {
            None if self.is_reloadable => {
                let text = self.load_text();
                self.text_start.get_or_init(|| text.start());
                Index::new(text.valid.into())
            }
            _ => Index::new(self.loaded().valid.as_str().into()),
        })
    }
}

impl fmt::Debug for SymbolTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SymbolTable").finish_non_exhaustive()
    }
}

impl Text {
    fn new(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(valid) => Self { valid, original: None },
            Err(error) => Self {
                valid: String::from_utf8_lossy(error.as_bytes()).into_owned(),
                original: Some(error.into_bytes()),
            },
        }
    }

    fn symbols(&self) -> impl Iterator<Item = Line<'_>> {
        lines(&self.valid).filter(|line| line.address != 0)
    }

    fn start(&self) -> Option<u64> {
        self.symbols().find(|line| line.name == "_stext").map(|line| line.address)
    }
}

impl Index {
    fn new(text: Cow<'_, str>) -> Self {
        let mut entries: Vec<Entry> = lines(&text)
            .filter(names_an_address)
            .filter_map(|line| Entry::new(&line, &text))
            .collect();
        let addresses_hidden = addresses_hidden(text.as_bytes());
        let text = match text {
            Cow::Owned(text) => keep_names(text, &mut entries).into(),
            borrowed => borrowed,
        };
        entries.sort_by_key(|entry| entry.address);
        entries.dedup_by_key(|entry| entry.address);
        for at in 0..entries.len() {
            let next = entries.get(at + 1).copied();
            entries[at].measure(next, &text);
        }
        let cache = (0..1 << CACHE_BITS).map(|_| AtomicU32::new(0)).collect();
        let names = if let Cow::Owned(names) = text { Some(names) } else { None };
        Self { names, entries, cache, addresses_hidden }
    }

    #[inline]
    fn find(&self, address: u64) -> Option<&Entry> {
        let holding = |at: usize| {
            self.entries
                .get(at)
                .filter(|entry| address.wrapping_sub(entry.address) < u64::from(entry.extent))
        };
        let slot = &self.cache
            [(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize];
        holding(slot.load(Relaxed) as usize).or_else(|| {
            let at =
                self.entries.partition_point(|entry| entry.address <= address).checked_sub(1)?;
            holding(at).inspect(|_| slot.store(at as u32, Relaxed))
        })
    }
}

impl Entry {
    fn new(line: &Line<'_>, text: &str) -> Option<Self> {
        let start_of = |part: &str| u32::try_from(part.as_ptr().addr() - text.as_ptr().addr()).ok();
        Some(Self {
            address: line.address,
            extent: 0,
            name_start: start_of(line.name)?,
            module_start: line.module.map_or(Some(0), start_of)?,
            name_length: line.name.len().try_into().ok()?,
            module_length: line.module.map_or(0, str::len).try_into().ok()?,
            size_is_known: false,
        })
    }

    /// Bounds the symbol, so that an address in an unloaded module gets no false name.
    fn measure(&mut self, next: Option<Self>, text: &str) {
        let this = self.symbol(text);
        let gap = next.map_or(u64::MAX, |next| next.address - self.address);
        let same_module = next.is_some_and(|next| next.symbol(text).module == this.module);
        let is_marker = END_MARKERS.contains(&this.name);
        self.size_is_known = same_module && gap <= MAX_SYMBOL_SIZE && !is_marker;
        self.extent = if self.size_is_known {
            gap as u32
        } else if is_marker {
            1
        } else {
            // A guard page follows each module, so this cannot reach into the next.
            gap.min(2 * PAGE - self.address % PAGE) as u32
        };
    }

    #[inline]
    fn symbol<'a>(&self, text: &'a str) -> Symbol<'a> {
        let part = |start: u32, length: usize| &text[start as usize..start as usize + length];
        Symbol {
            name: part(self.name_start, self.name_length.into()),
            module: (self.module_length > 0)
                .then(|| part(self.module_start, self.module_length.into())),
            address: self.address,
            size: if self.size_is_known { self.extent.into() } else { 0 },
        }
    }
}

/// Cuts `text` down to what `entries`, which are in its order, point to.
fn keep_names(text: String, entries: &mut [Entry]) -> String {
    let (mut bytes, mut end) = (text.into_bytes(), 0);
    let mut keep = |start: u32, length: usize| {
        bytes.copy_within(start as usize..start as usize + length, end);
        end += length;
        (end - length) as u32
    };
    for entry in entries {
        entry.name_start = keep(entry.name_start, entry.name_length.into());
        entry.module_start = keep(entry.module_start, entry.module_length.into());
    }
    bytes.truncate(end);
    bytes.shrink_to_fit();
    String::from_utf8(bytes).expect("each part was a `str`")
}

/// Leaves out per-CPU offsets, ARM's mapping symbols and the assembler's labels.
fn names_an_address(line: &Line<'_>) -> bool {
    let is_label =
        matches!(line.name.as_bytes(), [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', 1, ..]);
    line.address != 0 && !matches!(line.kind, b'A' | b'a' | b'U') && !is_label
}
