//! Opens a perf.data with the files that name its addresses, and says what was amiss with it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use trace_format::format::SymbolTable;
use trace_perf::{
    KernelSymbol, KernelSymbols, Metadata, PerfFile, Profile, ProfileOptions, Summary, Warning,
};

use crate::exit::Outcome;

pub const DEFAULT_FILE: &str = "perf.data";
const MISSING_FILES_NAMED: usize = 3;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// The folder that holds the recorded machine's files
    #[arg(long, value_name = "DIR")]
    pub symfs: Option<PathBuf>,
    /// The recorded kernel's ELF file
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// The recorded kernel's System.map, or a copy of its /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// Leave out inlined functions
    #[arg(long, overrides_with = "inline")]
    no_inline: bool,
    /// Show inlined functions (the default)
    #[arg(long, hide = true)]
    inline: bool,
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

impl SymbolArgs {
    pub fn names_files(&self) -> bool {
        self.symfs.is_some() || self.vmlinux.is_some() || self.kallsyms.is_some()
    }

    /// Refuses paths that lead nowhere, before any work is done.
    pub fn check(&self) -> Result<()> {
        if let Some(folder) = &self.symfs {
            ensure!(
                folder.is_dir(),
                "{} is not a folder\n  --symfs takes the root of the recorded machine's files",
                folder.display()
            );
        }
        if let Some(file) = &self.vmlinux {
            debug_info::ElfFile::open(file).context("cannot use the kernel given with -k")?;
        }
        Ok(())
    }

    /// The list that was given, or else the running kernel's if that is the recorded build.
    pub fn kallsyms(&self, metadata: &Metadata) -> Result<Option<Rc<SymbolTable>>> {
        let Some(path) = &self.kallsyms else {
            return Ok(metadata.is_of_running_kernel().then(running_kallsyms));
        };
        let table = SymbolTable::new(
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
        );
        if table.is_empty() || table.addresses_hidden() {
            bail!(
                "{} holds no kernel addresses\n  give a System.map, or /proc/kallsyms as root copied it (see kptr_restrict)",
                path.display()
            );
        }
        Ok(Some(Rc::new(table)))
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
        options.lines = detail == Detail::Lines;
        options
    }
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

/// `-` is stdin.
pub fn open_file(path: &Path) -> Result<PerfFile> {
    let opened =
        if path == "-" { PerfFile::from_pipe(std::io::stdin()) } else { PerfFile::open(path) };
    match opened {
        Err(trace_perf::Error::Io(error)) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "there is no {}\n  record one with `tcmd perf record`, or name a file with -i",
                path.display()
            )
        }
        Err(trace_perf::Error::NotPerfData)
            if path.is_file() && trace_format::Trace::open(path).is_ok() =>
        {
            bail!(
                "{} is a trace, not a perf.data file\n  read it with `tcmd report` or `tcmd flame`",
                path.display()
            )
        }
        opened => opened.with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn open(path: &Path, symbols: &SymbolArgs, detail: Detail) -> Result<Profile> {
    symbols.check()?;
    let file = open_file(path)?;
    let options = symbols.options(file.metadata(), symbols.kallsyms(file.metadata())?, detail);
    Ok(Profile::new(file, options))
}

/// Prints everything that makes the result less than whole. Call it after reading.
pub fn conclude(profile: &Profile) -> Outcome {
    let summary = profile.summary();
    warn_of_symbols(&summary.warnings);
    warn_of_samples(&summary);
    summary.damage.iter().for_each(|damage| warn!("{damage}"));
    if summary.damage.is_empty() { Outcome::Done } else { Outcome::Partial }
}

pub fn warn_of_symbols(warnings: &[Warning]) {
    let mut missing = Vec::new();
    for warning in warnings {
        match warning {
            Warning::Missing(path) => missing.push(path.display().to_string()),
            other => warn!("{other}"),
        }
    }
    if !missing.is_empty() {
        let others = missing.len().saturating_sub(MISSING_FILES_NAMED);
        missing.truncate(MISSING_FILES_NAMED);
        let more = if others == 0 { String::new() } else { format!(" and {others} more") };
        warn!(
            "no symbols for {}{more}: not found\n  give a copy of the recorded machine's files with --symfs",
            missing.join(", ")
        );
    }
}

fn warn_of_samples(summary: &Summary) {
    let Summary { samples, lost, throttled, cut_short, frameless, .. } = summary;
    if *lost > 0 {
        warn!(
            "{lost} samples were lost while recording, and {samples} kept\n  record with a lower -F or a larger -m"
        );
    }
    if *throttled > 0 {
        warn!(
            "the kernel paused sampling {throttled} times because it came too fast\n  record with a lower -F"
        );
    }
    if *cut_short > 0 {
        warn!(
            "{cut_short} of {samples} stacks were cut short, and end in {}\n  a stack was deeper than its copy \
             (--call-graph dwarf,SIZE), or ran through code without unwind information",
            trace_perf::TRUNCATED
        );
    }
    if *frameless > 0 {
        warn!(
            "{frameless} of {samples} stacks start in a function without a frame pointer, so callers are missing or false\n  record with --call-graph dwarf"
        );
    }
}

/// Whether `path` is a regular file that begins as a perf.data does.
pub fn is_perf_data(path: &Path) -> bool {
    use std::io::Read;
    let mut start = Vec::new();
    path.is_file()
        && std::fs::File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).is_ok()
        && trace_perf::is_perf_data(&start)
}
