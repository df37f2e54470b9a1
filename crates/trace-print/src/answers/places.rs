//! Places in the kernel's code, with all that the trace and the debug files know about them.

use std::path::PathBuf;

use debug_info::kernel_lines::{KernelLines, KernelLinesError, SourceLine};
use serde::Serialize;
use trace_format::format::{Symbol, SymbolTable};
use trace_format::latency::Place;

/// The function that holds `address`, or the address itself.
pub fn function_at(symbols: &SymbolTable, address: u64) -> String {
    Places::without_lines(symbols).function(&format!("{address:#x}"))
}

/// Names places that are written as the kernel prints them: `f`, `f+0x5c/0x80 [module]` or `0x…`.
pub struct Places<'a> {
    symbols: &'a SymbolTable,
    lines: KernelLines,
}

#[derive(Serialize)]
pub struct PlaceJson {
    function: String,
    offset: Option<u64>,
    module: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

impl<'a> Places<'a> {
    pub fn new(
        symbols: &'a SymbolTable,
        debug_files: &[PathBuf],
    ) -> Result<Self, KernelLinesError> {
        Ok(Self { symbols, lines: KernelLines::open(debug_files)? })
    }

    pub fn without_lines(symbols: &'a SymbolTable) -> Self {
        Self { symbols, lines: KernelLines::default() }
    }

    pub fn symbols(&self) -> &'a SymbolTable {
        self.symbols
    }

    pub fn has_debug_files(&self) -> bool {
        !self.lines.is_empty()
    }

    /// What casts doubt on the lines that were shown. `release` is the traced kernel's.
    pub fn warnings(&self, release: Option<&str>) -> Vec<String> {
        let other_build = self.lines.of_other_build(|name| self.symbols.address_of(name));
        let other_build = other_build.map(|path| {
            format!(
                "{} is another build than the kernel that was traced: its lines may be wrong",
                path.display()
            )
        });
        let other_release = release.and_then(|release| {
            let path = self.lines.of_other_release(release)?.display();
            Some(format!("{path} is not Linux {release}, which was traced: its lines may be wrong"))
        });
        let modules = self.lines.module_errors().map(ToString::to_string);
        other_build.into_iter().chain(other_release).chain(modules).collect()
    }

    pub fn is_nameless(&self, text: &str) -> bool {
        self.resolve(text).is_nameless()
    }

    /// `f`
    pub fn function(&self, text: &str) -> String {
        self.resolve(text).function.to_owned()
    }

    /// `f+0x5c`
    pub fn short(&self, text: &str) -> String {
        let place = self.resolve(text);
        match place.offset {
            Some(offset) => format!("{}+{offset:#x}", place.function),
            None => place.function.to_owned(),
        }
    }

    /// `f+0x5c [module] at file.c:12`
    pub fn located(&self, text: &str) -> String {
        let place = self.resolve_with_module(text);
        let mut words = self.short(text);
        if let Some(module) = place.module {
            words += &format!(" [{module}]");
        }
        if let Some(SourceLine { file, line, inlined }) = self.line_of(&place) {
            words += &format!(" at {file}:{line}");
            words.extend(inlined.map(|function| format!(" (in {function})")));
        }
        words
    }

    pub fn json(&self, text: &str) -> PlaceJson {
        let place = self.resolve_with_module(text);
        let (file, line) = self.line_of(&place).map(|source| (source.file, source.line)).unzip();
        let (function, module) = (place.function.to_owned(), place.module.map(str::to_owned));
        PlaceJson { function, offset: place.offset, module, file, line }
    }

    fn line_of(&self, place: &Place<'_>) -> Option<SourceLine> {
        self.lines.find(place.module, place.function, place.offset.unwrap_or(0))
    }

    fn resolve<'t>(&'t self, text: &'t str) -> Place<'t> {
        let mut place = Place::parse(text);
        if let Some(address) = place.address.filter(|_| place.is_nameless())
            && let Some(symbol) = self.symbol_holding(address)
        {
            place.function = symbol.name;
            place.offset = Some(address - symbol.address);
            place.module = symbol.module;
        }
        place
    }

    /// The kernel names a function's module only along with its offset.
    fn resolve_with_module<'t>(&'t self, text: &'t str) -> Place<'t> {
        let mut place = self.resolve(text);
        if let (None, None) = (place.module, place.offset) {
            let mut namesakes = self.symbols.iter().filter(|symbol| symbol.name == place.function);
            let module = namesakes.next().and_then(|symbol| symbol.module);
            place.module = module.filter(|_| namesakes.all(|other| other.module == module));
        }
        place
    }

    /// The symbol below an address holds it only if no other module's code can lie between them.
    fn symbol_holding(&self, address: u64) -> Option<Symbol<'a>> {
        const LONGEST_FUNCTION: u64 = 128 * 1024;
        const LAST_FUNCTION: u64 = 1024;
        let symbols = self.symbols;
        let symbol = symbols.lookup(address)?;
        let next = symbols.lookup(symbol.address.saturating_add(symbol.size));
        let is_bounded = symbol.size > 0 && next.is_some_and(|next| next.module == symbol.module);
        let reach = if is_bounded { LONGEST_FUNCTION } else { LAST_FUNCTION };
        (address.checked_sub(symbol.address)? < reach).then_some(symbol)
    }
}
