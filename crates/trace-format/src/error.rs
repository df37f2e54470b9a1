//! Why a file cannot be opened at all.

use std::io;

use crate::FileKind;

/// Nothing of the file can be read. A file that can be read in part opens, and reports
/// [`Damage`](crate::Damage).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused the file.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A pipe or a compressed file could not be copied to a temporary file.
    #[error("cannot unpack it into a temporary file: {0}\n  point TMPDIR at a folder with room")]
    Unpacking(io::Error),
    /// The file is something else.
    #[error("it is {0}, not a trace.dat file\n  {remedy}", remedy = .0.remedy())]
    NotATrace(FileKind),
    /// The file's version is neither 6 nor 7.
    #[error("it is a trace.dat of version {0:?}\n  only versions 6 and 7 can be read")]
    Version(String),
    /// The file is compressed with something other than zstd or zlib.
    #[error(
        "it is compressed with {0:?}\n  only zstd and zlib can be read; \
         convert it with the program that wrote it"
    )]
    Compression(String),
    /// The file is cut or altered ahead of its first event.
    #[error("{0}\n  no event can be read; copy or record the file again")]
    Damaged(String),
}
