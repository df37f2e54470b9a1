//! The one way in.

use std::path::Path;

use trace_format::Trace;

use crate::Error;
use crate::import::{self, ImportError};

/// Opens one trace; `-` is stdin.
pub fn open_trace(path: &Path) -> Result<Trace, Error> {
    import::open(path).map_err(|error| failure(path, error))
}

pub(crate) fn failure(path: &Path, error: ImportError) -> Error {
    match error {
        ImportError::Open(error) => Error::unreadable(path, error),
        refusal => Error::Unconvertible { path: path.to_owned(), reason: refusal.to_string() },
    }
}

/// What a message calls the input at `path`.
#[doc(hidden)]
pub fn name_of(path: &Path) -> String {
    if path == "-" { "the standard input".to_owned() } else { path.display().to_string() }
}
