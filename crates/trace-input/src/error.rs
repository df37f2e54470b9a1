//! Why an input could not be opened or selected from.

use std::io;
use std::path::{Path, PathBuf};

use crate::name_of;

/// Why an input could not be opened or selected from.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {}{}", name_of(path), remedy(source))]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The reason.
        source: trace_format::Error,
    },
    /// An input is of a kind that is converted to events, but gave none.
    #[error("cannot read {}: {reason}", name_of(path))]
    Unconvertible {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong, and on a second line what to do.
        reason: String,
    },
    /// The selection is wrong in itself, or for these files.
    #[error("{0}")]
    Selection(String),
}

impl Error {
    pub(crate) fn unreadable(path: &Path, source: trace_format::Error) -> Self {
        Self::Unreadable { path: path.to_owned(), source }
    }

    pub(crate) fn selection(message: impl Into<String>) -> Self {
        Self::Selection(message.into())
    }
}

fn remedy(error: &trace_format::Error) -> &'static str {
    match error {
        trace_format::Error::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            "\n  name a trace with -i, or make one with `tcmd record`"
        }
        _ => "",
    }
}
