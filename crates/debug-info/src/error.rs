//! Why a file could not be used.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::BuildId;

/// The result of this crate's operations.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened or mapped.
    #[error("cannot read {}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The file is not ELF, or is damaged.
    #[error("{} is not a usable ELF file\n  {reason}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The file belongs to another build.
    #[error(
        "{} is from another build\n  its build id is {}, not {expected}",
        path.display(),
        found.as_ref().map_or_else(|| "missing".to_owned(), BuildId::to_string)
    )]
    OtherBuild {
        /// The file.
        path: PathBuf,
        /// The id that it should have.
        expected: BuildId,
        /// The id that it has.
        found: Option<BuildId>,
    },
    /// A file that had no build id has other contents now.
    #[error("{} is not the file that was recorded", .0.display())]
    Changed(PathBuf),
}

impl Error {
    pub(crate) fn malformed(path: &Path, reason: impl Display) -> Self {
        Self::Malformed { path: path.to_owned(), reason: reason.to_string() }
    }
}
