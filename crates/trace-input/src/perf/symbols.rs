//! The files that name a profile's addresses.

use std::path::PathBuf;
use std::rc::Rc;

use debug_info::DebugSearch;
use debug_info::cache::Part;
use kernel_tables::kallsyms;
use trace_format::format::SymbolTable;
use trace_perf::{KernelSymbol, KernelSymbols, Metadata, PerfFile, Profile, ProfileOptions};

use super::Error;

/// The recorded machine's files, where the user has named them.
#[derive(Debug, Clone, Default)]
pub struct SymbolPaths {
    pub symfs: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub no_inline: bool,
    pub no_demangle: bool,
}

/// How much is worked out for each sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Only the function that it hit.
    Functions,
    /// Its callers, with inlined functions.
    Stacks,
    /// Its callers and their source lines.
    Lines,
}

impl SymbolPaths {
    pub fn names_files(&self) -> bool {
        self.symfs.is_some() || self.vmlinux.is_some() || self.kallsyms.is_some()
    }

    /// Refuses paths that lead nowhere, before any work is done.
    pub fn check(&self) -> Result<(), Error> {
        if let Some(folder) = self.symfs.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::Symfs(folder.clone()));
        }
        if let Some(file) = &self.vmlinux {
            debug_info::ElfFile::open(file).map_err(Error::Vmlinux)?;
        }
        Ok(())
    }

    /// The list that was given, or else the recorded build's: the running kernel's, or a cache's.
    pub fn kallsyms(&self, metadata: &Metadata) -> Result<Option<Rc<SymbolTable>>, Error> {
        let Some(path) = &self.kallsyms else {
            let running = metadata.is_of_running_kernel().then(running_kallsyms);
            return Ok(running.or_else(|| self.cached_kallsyms(metadata)));
        };
        let text = std::fs::read(path);
        let table =
            SymbolTable::new(text.map_err(|error| Error::Unreadable(path.clone(), error.into()))?);
        if table.is_empty() || table.addresses_hidden() {
            return Err(Error::EmptyKallsyms(path.clone()));
        }
        Ok(Some(Rc::new(table)))
    }

    /// It may be of any boot, so it says nothing about where modules lay.
    fn cached_kallsyms(&self, metadata: &Metadata) -> Option<Rc<SymbolTable>> {
        let id = metadata.kernel_build_id()?;
        let caches = DebugSearch::new(self.symfs.clone()).caches();
        let path =
            caches.map(|cache| cache.path(id, Part::Kallsyms)).find(|path| path.is_file())?;
        let read = move || kallsyms::moved(&std::fs::read(&path).unwrap_or_default(), 0);
        Some(Rc::new(SymbolTable::lazy(read)))
    }

    pub fn profile(&self, file: PerfFile, detail: Detail) -> Result<Profile, Error> {
        let options = self.options(file.metadata(), self.kallsyms(file.metadata())?, detail);
        Ok(Profile::new(file, options))
    }

    pub fn options(
        &self,
        metadata: &Metadata,
        kallsyms: Option<Rc<SymbolTable>>,
        detail: Detail,
    ) -> ProfileOptions {
        let has_stacks = metadata.events.iter().any(trace_perf::Event::has_stacks);
        let mut options = ProfileOptions::default();
        options.symfs.clone_from(&self.symfs);
        options.vmlinux.clone_from(&self.vmlinux);
        options.kallsyms = kallsyms.map(|table| Box::new(Kallsyms(table)) as _);
        options.stacks = detail != Detail::Functions;
        options.inlined = options.stacks && has_stacks && !self.no_inline;
        options.demangle = !self.no_demangle;
        options.lines = detail == Detail::Lines;
        options
    }
}

/// A list from another boot names the addresses in fields only once it lies where the kernel did.
pub fn moved_kallsyms(list: &SymbolTable, distance: u64) -> Vec<u8> {
    if distance == 0 { list.text().to_vec() } else { kallsyms::moved(list.text(), distance) }
}

pub fn running_kallsyms() -> Rc<SymbolTable> {
    let visible_text = || {
        tracefs::kallsyms()
            .ok()
            .filter(|list| !list.hidden)
            .map(|list| list.text)
            .unwrap_or_default()
    };
    Rc::new(SymbolTable::lazy(visible_text))
}

struct Kallsyms(Rc<SymbolTable>);

impl KernelSymbols for Kallsyms {
    fn at(&self, address: u64) -> Option<KernelSymbol<'_>> {
        self.0.lookup(address).map(|found| KernelSymbol {
            name: found.name,
            module: found.module,
            address: found.address,
        })
    }

    fn address_of(&self, name: &str) -> Option<u64> {
        self.0.address_of(name)
    }
}
