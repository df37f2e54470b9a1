//! A program or library together with its debug information.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::search::Found;
use crate::split::SplitFiles;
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

    /// The symbols of both files, or of the first and its `.gnu_debugdata`.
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
        let split = SplitFiles::new([self.elf.path(), self.debug_elf().path()], &self.search);
        let dwarf = DwarfData::load(self.debug_elf(), supplement.as_ref(), split)?;
        Ok(self.dwarf.get_or_init(|| Arc::new(dwarf)))
    }

    fn shared_symbols(&self) -> &Arc<SymbolTable> {
        self.symbols.get_or_init(|| {
            let embedded =
                self.separate.file.is_none().then(|| mini_debug_info(&self.elf)).flatten();
            let files = [&self.elf].into_iter().chain(&self.separate.file).chain(&embedded);
            Arc::new(SymbolTable::load(files))
        })
    }
}

/// The compressed file of private symbols that Fedora and Android keep in a stripped one.
fn mini_debug_info(elf: &ElfFile) -> Option<ElfFile> {
    let packed = elf.section_data(".gnu_debugdata").ok()??;
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut &*packed, &mut bytes).ok()?;
    ElfFile::from_bytes(elf.path(), bytes).ok()
}
