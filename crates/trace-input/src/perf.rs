//! Opens a perf.data with the files that name its addresses, and chooses among its samples.

mod filter;
mod symbols;
mod warnings;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use trace_perf::{PerfFile, Profile};

pub use filter::SampleFilter;
pub use symbols::{Detail, SymbolPaths, running_kallsyms};
pub use warnings::{symbol_warnings, warnings};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {}\n  record one with `tcmd perf record`, or name a file with -i", .0.display())]
    Missing(PathBuf),
    #[error("{} is a trace, not a perf.data file\n  read it with `tcmd report` or `tcmd flame`", .0.display())]
    IsTrace(PathBuf),
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] trace_perf::Error),
    #[error("{} is not a folder\n  --symfs takes the root of the recorded machine's files", .0.display())]
    Symfs(PathBuf),
    #[error("cannot use the kernel given with -k")]
    Vmlinux(#[source] debug_info::Error),
    #[error("{} holds no kernel addresses\n  give a System.map, or /proc/kallsyms as root copied it (see kptr_restrict)", .0.display())]
    EmptyKallsyms(PathBuf),
    #[error("the samples do not say on which CPU they hit\n  record with -a or --sample-cpu")]
    NoCpus,
}

/// `-` is stdin.
pub fn open_file(path: &Path) -> Result<PerfFile, Error> {
    let opened = if path == "-" { PerfFile::from_pipe(io::stdin()) } else { PerfFile::open(path) };
    opened.map_err(|error| match error {
        trace_perf::Error::Io(error) if error.kind() == ErrorKind::NotFound => {
            Error::Missing(path.to_owned())
        }
        trace_perf::Error::NotPerfData
            if path.is_file() && trace_format::Trace::open(path).is_ok() =>
        {
            Error::IsTrace(path.to_owned())
        }
        error => Error::Unreadable(path.to_owned(), error),
    })
}

pub fn open(path: &Path, symbols: &SymbolPaths, detail: Detail) -> Result<Profile, Error> {
    symbols.check()?;
    let file = open_file(path)?;
    let options = symbols.options(file.metadata(), symbols.kallsyms(file.metadata())?, detail);
    Ok(Profile::new(file, options))
}

/// Whether `path` is a regular file that begins as a perf.data does.
pub fn is_perf_data(path: &Path) -> bool {
    use std::io::Read;
    let mut start = Vec::new();
    path.is_file()
        && std::fs::File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).is_ok()
        && trace_perf::is_perf_data(&start)
}
