//! A mapped file: found, checked against the recording and opened when a sample first hits it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use debug_info::{Binary, BuildId, ElfFile, Machine, Symbolizer};

use super::jit::{self, GeneratedCode};
use super::{Finder, FromDwarf, plt};
use crate::error::Warning;
use crate::host;
use crate::sample::Site;
use crate::unwind::Tables;

pub(crate) struct Object {
    pub number: usize,
    pub path: Rc<str>,
    pub build_id: Option<BuildId>,
    /// Places to try before the recorded path. That they do not exist is no news.
    guesses: Vec<PathBuf>,
    code: OnceCell<Option<Code>>,
    generated: OnceCell<GeneratedCode>,
}

/// An object's ELF file, and what has been read from it.
pub(crate) struct Code {
    pub binary: Binary,
    pub tables: Tables,
    symbolizer: OnceCell<Option<Symbolizer>>,
    stubs: OnceCell<GeneratedCode>,
}

impl Object {
    pub(super) fn new(number: usize, path: &str, build_id: Option<BuildId>) -> Self {
        Self {
            number,
            path: path.into(),
            build_id,
            guesses: Vec::new(),
            code: OnceCell::new(),
            generated: OnceCell::new(),
        }
    }

    pub(super) fn with_guesses(self, guesses: Vec<PathBuf>) -> Self {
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

    fn find(&self, finder: &Finder) -> Option<ElfFile> {
        let mut problems = Vec::new();
        let mut accept = |elf: debug_info::Result<ElfFile>| {
            let checked =
                elf.map_err(|error| error.to_string()).and_then(|elf| self.check(elf, finder));
            checked.map_err(|reason| problems.push(Warning::Rejected(reason))).ok()
        };
        // What now has the name of a deleted file is the same only if its build id says so.
        let path = self
            .path
            .strip_suffix(" (deleted)")
            .filter(|_| self.build_id.is_some())
            .unwrap_or(&self.path);
        let recorded = (path.starts_with('/') && !jit::is_map(path))
            .then(|| finder.search.locate(Path::new(path)));
        // Opening a FIFO or a device that a file names could block.
        let mut files = self.guesses.iter().chain(&recorded).filter(|path| path.is_file());
        let found = files
            .find_map(|path| accept(ElfFile::open(path)))
            .or_else(|| self.find_elsewhere(finder));
        if found.is_none() && problems.is_empty() {
            problems.extend(recorded.map(Warning::Missing));
        }
        problems.into_iter().for_each(|problem| finder.warn(problem));
        found
    }

    fn find_elsewhere(&self, finder: &Finder) -> Option<ElfFile> {
        if &*self.path == host::VDSO {
            let stored =
                finder.vdso.clone().and_then(|image| ElfFile::from_bytes(host::VDSO, image).ok());
            let own =
                || host::vdso().filter(|_| self.build_id.is_some() || finder.is_running_kernel);
            if let Some(elf) = stored.or_else(own).and_then(|elf| self.check(elf, finder).ok()) {
                return Some(elf);
            }
        }
        // File offsets mean nothing in a debug file that lacks the code; the kernel has none.
        let is_usable =
            |elf: &ElfFile| self.number == 0 || matches!(elf.section_data(".text"), Ok(Some(_)));
        finder.search.by_build_id(self.build_id.as_ref()?).filter(is_usable)
    }

    fn check(&self, elf: ElfFile, finder: &Finder) -> Result<ElfFile, String> {
        if let Some(id) = &self.build_id {
            elf.expect_build_id(id).map_err(|error| error.to_string())?;
        }
        match &finder.arch {
            Some(arch) if !runs_on(elf.machine(), arch) => {
                Err(format!("{} is not built for {arch}", elf.path().display()))
            }
            _ => Ok(elf),
        }
    }

    pub(super) fn site(&self, offset: u64, finder: &Finder) -> Site {
        let mut site = Site { object: self.path.clone(), offset, ..Site::default() };
        if jit::is_map(&self.path) {
            let symbols = self
                .generated
                .get_or_init(|| GeneratedCode::read(&finder.search.locate(Path::new(&*self.path))));
            site.name(symbols.find(offset));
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
            return site.name(code.stubs.get_or_init(|| plt::stubs(&code.binary)).find(address));
        }
        let symbol = code.binary.symbols().function_at(address);
        site.name(
            symbol
                .map(|symbol| (debug_info::demangle(symbol.name).into(), address - symbol.address)),
        );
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
            binary,
            tables: Tables::default(),
            symbolizer: OnceCell::new(),
            stubs: OnceCell::new(),
        }
    }

    pub(crate) fn is_stub(&self, address: u64) -> bool {
        plt::contains(self.binary.elf(), address)
    }
}

fn runs_on(machine: Machine, arch: &str) -> bool {
    let is_x86 = arch.starts_with("x86") || arch.ends_with("86");
    let is_arm = arch.starts_with("arm") || arch.starts_with("aarch64");
    match machine {
        Machine::X86_64 | Machine::X86 => !is_arm,
        Machine::Arm | Machine::Arm64 => !is_x86,
        _ => !is_arm && !is_x86,
    }
}
