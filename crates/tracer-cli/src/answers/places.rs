//! Places in the kernel's code, with all that the trace and the debug files know about them.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::format::{Symbol, SymbolTable};
use trace_format::latency::Place;

use super::source_lines::{SourceLine, SourceLines};

/// The function that holds `address`, or the address itself.
pub fn function_at(symbols: &SymbolTable, address: u64) -> String {
    let places = Places { symbols: Some(symbols), lines: SourceLines::default() };
    places.function(&format!("{address:#x}"))
}

/// Names places that are written as the kernel prints them: `f`, `f+0x5c/0x80 [module]` or `0x…`.
pub struct Places<'a> {
    symbols: Option<&'a SymbolTable>,
    lines: SourceLines,
}

impl<'a> Places<'a> {
    pub fn new(symbols: Option<&'a SymbolTable>, debug_files: &[PathBuf]) -> Result<Self> {
        let lines = SourceLines::open(debug_files)?;
        if let Some(symbols) = symbols {
            lines.check_layout(symbols);
        }
        Ok(Self { symbols, lines })
    }

    pub fn has_debug_files(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Warns if the vmlinux is of another release than the traced kernel.
    pub fn check_release(&self, release: Option<&str>) {
        if let Some(release) = release {
            self.lines.check_release(release);
        }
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
        if let Some(SourceLine { file, line, inlined }) = self.lines.find(&place) {
            words += &format!(" at {file}:{line}");
            words.extend(inlined.map(|function| format!(" (in {function})")));
        }
        words
    }

    pub fn json(&self, text: &str) -> Value {
        let place = self.resolve_with_module(text);
        let source = self.lines.find(&place);
        json!({
            "function": place.function,
            "offset": place.offset,
            "module": place.module,
            "file": source.as_ref().map(|source| &source.file),
            "line": source.as_ref().map(|source| source.line),
        })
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
        if let (None, None, Some(symbols)) = (place.module, place.offset, self.symbols) {
            let mut namesakes = symbols.iter().filter(|symbol| symbol.name == place.function);
            let module = namesakes.next().and_then(|symbol| symbol.module);
            place.module = module.filter(|_| namesakes.all(|other| other.module == module));
        }
        place
    }

    /// The symbol below an address holds it only if no other module's code can lie between them.
    fn symbol_holding(&self, address: u64) -> Option<Symbol<'a>> {
        const LONGEST_FUNCTION: u64 = 128 * 1024;
        const LAST_FUNCTION: u64 = 1024;
        let symbols = self.symbols?;
        let symbol = symbols.lookup(address)?;
        let next = symbols.lookup(symbol.address.saturating_add(symbol.size));
        let is_bounded = symbol.size > 0 && next.is_some_and(|next| next.module == symbol.module);
        let reach = if is_bounded { LONGEST_FUNCTION } else { LAST_FUNCTION };
        (address.checked_sub(symbol.address)? < reach).then_some(symbol)
    }
}
