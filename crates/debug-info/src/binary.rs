//! A program or library together with its debug information.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::search::Found;
use crate::{DebugSearch, DwarfData, ElfFile, Result, SymbolTable, Symbolizer};

/// An ELF file and its separate debug file, if it has one. Symbols and DWARF load on first use.
#[derive(Debug)]
pub struct Binary {
    elf: ElfFile,
    separate: Found,
    search: DebugSearch,
    symbols: OnceLock<Arc<SymbolTable>>,
    dwarf: OnceLock<Arc<DwarfData>>,
}

impl Binary {
    /// Opens `path`, a path on this machine, and looks for its debug file.
    pub fn open(path: impl AsRef<Path>, search: &DebugSearch) -> Result<Self> {
        Ok(Self::new(ElfFile::open(path)?, search))
    }

    /// Looks for the debug file of `elf`, unless it has DWARF of its own.
    pub fn new(elf: ElfFile, search: &DebugSearch) -> Self {
        let separate = if elf.has_dwarf() { Found::default() } else { search.debug_file(&elf) };
        Self {
            elf,
            separate,
            search: search.clone(),
            symbols: OnceLock::new(),
            dwarf: OnceLock::new(),
        }
    }

    /// The file that holds the code.
    pub fn elf(&self) -> &ElfFile {
        &self.elf
    }

    /// The separate debug file, or else [`Self::elf`].
    pub fn debug_elf(&self) -> &ElfFile {
        self.separate.file.as_ref().unwrap_or(&self.elf)
    }

    /// Debug files that were in the right place, but belong to another build.
    pub fn rejected_debug_files(&self) -> &[PathBuf] {
        &self.separate.of_other_builds
    }

    /// The symbols of both files.
    pub fn symbols(&self) -> &SymbolTable {
        self.shared_symbols()
    }

    /// A symbolizer for this binary. Without DWARF it gives symbol names only.
    pub fn symbolizer(&self) -> Result<Symbolizer> {
        Symbolizer::new(self.dwarf()?.clone(), self.shared_symbols().clone())
    }

    /// The DWARF sections, empty if there are none.
    #[doc(hidden)]
    pub fn dwarf(&self) -> Result<&Arc<DwarfData>> {
        if let Some(dwarf) = self.dwarf.get() {
            return Ok(dwarf);
        }
        let supplement = self.search.supplement(self.debug_elf());
        let dwarf = DwarfData::load(self.debug_elf(), supplement.as_ref())?;
        Ok(self.dwarf.get_or_init(|| Arc::new(dwarf)))
    }

    fn shared_symbols(&self) -> &Arc<SymbolTable> {
        self.symbols.get_or_init(|| {
            Arc::new(SymbolTable::load([&self.elf].into_iter().chain(&self.separate.file)))
        })
    }
}
