//! A mapped file: found, checked against the recording and opened when a sample first hits it.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use debug_info::go::{GoFunction, GoTable};
use debug_info::{Binary, BuildId, ElfFile, Symbolizer};

use super::jit::{self, GeneratedCode, PerfMap};
use super::locate::Origin;
use super::{Finder, FromDwarf, plt};
use crate::error::Warning;
use crate::sample::Site;
use crate::unwind::{Runtime, Tables};

pub(crate) struct Object {
    pub number: usize,
    pub path: Rc<str>,
    pub build_id: Option<BuildId>,
    /// Whether a sample or a stack has led into it.
    pub is_hit: Cell<bool>,
    /// What the unwinder has learnt of it, if it is generated code.
    pub runtime: Runtime,
    /// The names of generated code, if the recording holds them.
    pub stored_map: Option<Arc<str>>,
    /// Places to try before the recorded path. That they do not exist is no news.
    pub(super) guesses: Vec<PathBuf>,
    pub(super) origin: Option<Origin>,
    code: OnceCell<Option<Code>>,
    generated: OnceCell<PerfMap>,
}

/// An object's ELF file, and what has been read from it.
pub(crate) struct Code {
    pub binary: Arc<Binary>,
    pub tables: Tables,
    go: Option<GoTable>,
    symbolizer: OnceCell<Option<Symbolizer>>,
    stubs: OnceCell<GeneratedCode>,
}

impl Object {
    pub(crate) fn new(number: usize, path: &str, build_id: Option<BuildId>) -> Self {
        Self {
            number,
            path: path.into(),
            build_id,
            is_hit: Cell::new(false),
            runtime: Runtime::default(),
            stored_map: None,
            guesses: Vec::new(),
            origin: None,
            code: OnceCell::new(),
            generated: OnceCell::new(),
        }
    }

    pub(crate) fn with_guesses(self, guesses: Vec<PathBuf>) -> Self {
        Self { guesses, ..self }
    }

    pub(crate) fn code(&self, finder: &Finder) -> Option<&Code> {
        self.code.get_or_init(|| self.find(finder).map(|elf| Code::new(elf, finder))).as_ref()
    }

    /// A warning, if the lookups so far have lacked split DWARF.
    pub(super) fn missing_split_dwarf(&self) -> Option<Warning> {
        let symbolizer = self.code.get()?.as_ref()?.symbolizer.get()?.as_ref()?;
        Some(Warning::MissingSplitDwarf(symbolizer.missing_split_files().first()?.to_path_buf()))
    }

    /// The names of its functions, if it is generated code.
    pub(crate) fn generated(&self, finder: &Finder) -> Option<&PerfMap> {
        jit::is_map(&self.path).then(|| self.generated.get_or_init(|| self.find_map(finder)))
    }

    pub(crate) fn site(&self, offset: u64, finder: &Finder) -> Site {
        self.is_hit.set(true);
        let mut site = Site { object: self.path.clone(), offset, ..Site::default() };
        if let Some(names) = self.generated(finder) {
            site.name(names.find(offset).map(|(function, at)| (function.name.clone(), at)));
        } else if let Some(code) = self.code(finder)
            && let Some(address) = code.binary.elf().address_at(offset)
        {
            self.describe(code, address, finder, &mut site);
        }
        site
    }

    /// Fills in what the ELF file knows of `address`.
    pub(super) fn describe(&self, code: &Code, address: u64, finder: &Finder, site: &mut Site) {
        let elf = code.binary.elf();
        site.code = Some((self.number, address));
        if plt::contains(elf, address) {
            return site
                .name(code.stubs.get_or_init(|| plt::stubs(&code.binary, finder)).find(address));
        }
        code.name(address, finder, site);
        if let Some(inliner) = &finder.inliner {
            return inliner.ask((self.number, address), &code.binary);
        }
        let FromDwarf { inlined, lines } = finder.from_dwarf;
        let symbolizer = (inlined || lines)
            .then(|| code.symbolizer.get_or_init(|| code.binary.symbolizer().ok()));
        let frames = symbolizer
            .and_then(Option::as_ref)
            .map(|dwarf| dwarf.frames(address))
            .unwrap_or_default();
        if let Some(innermost) = frames.first().filter(|_| lines) {
            (site.file, site.line) = (innermost.file.as_deref().map(Rc::from), innermost.line);
        }
        if lines
            && site.line.is_none()
            && let Some(function) = code.go_function_at(address)
            && let Some((file, line)) = function.line(address)
        {
            (site.file, site.line) = (Some(file.into()), Some(line));
        }
        site.inlined = frames
            .into_iter()
            .filter(|frame| inlined && frame.inlined)
            .filter_map(|frame| frame.function)
            .map(Rc::from)
            .collect();
    }
}

impl Site {
    pub(super) fn name(&mut self, found: Option<(Rc<str>, u64)>) {
        if let Some((name, offset)) = found {
            (self.symbol, self.symbol_offset) = (Some(name), offset);
        }
    }
}

impl Code {
    fn new(elf: ElfFile, finder: &Finder) -> Self {
        let binary = Binary::new(elf, &finder.search);
        for path in binary.rejected_debug_files() {
            finder.warn(Warning::Rejected(format!(
                "{} is the debug file of another build",
                path.display()
            )));
        }
        Self {
            go: GoTable::of(binary.elf()),
            binary: Arc::new(binary),
            tables: Tables::default(),
            symbolizer: OnceCell::new(),
            stubs: OnceCell::new(),
        }
    }

    pub(crate) fn is_stub(&self, address: u64) -> bool {
        plt::contains(self.binary.elf(), address)
    }

    pub(crate) fn go_function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        self.go.as_ref()?.function_at(address)
    }

    /// Names the function by its symbol, by Go's table, or else by where its unwind entry starts.
    fn name(&self, address: u64, finder: &Finder, site: &mut Site) {
        let symbol = self.binary.symbols().function_at(address);
        let is_certain = site.kernel || symbol.is_some_and(|symbol| symbol.size > 0);
        let go = (!is_certain).then(|| self.go_function_at(address)).flatten();
        let entry = (!is_certain).then(|| self.tables.function_at(&self.binary, address));
        // A symbol without a size reaches to the next one, over any that were stripped.
        let is_stripped = || self.binary.debug_elf().section(".symtab").is_none();
        let entry = entry.flatten().filter(|entry| {
            symbol.is_none_or(|symbol| entry.start > symbol.address && is_stripped())
        });
        if let Some(function) = go {
            site.name(Some((function.name.into(), address - function.range.start)));
            site.function_size = Some(function.range.end - function.range.start);
        } else if let Some(Range { start, end }) = entry {
            site.function_size = Some(end - start);
            let file = site.object_name().trim_end_matches(" (deleted)").trim_matches(['[', ']']);
            site.name(Some((format!("[{file}+{start:#x}]").into(), address - start)));
            site.is_unnamed = true;
        } else if let Some(symbol) = symbol {
            site.name(Some((finder.shown(symbol.name), address - symbol.address)));
        }
    }
}
