//! The one way in.

use std::path::Path;

use trace_format::Trace;

use crate::Error;

/// Opens one trace; `-` is stdin.
pub fn open_trace(path: &Path) -> Result<Trace, Error> {
    Trace::open(path).map_err(|error| Error::unreadable(path, error))
}

/// What a message calls the input at `path`.
#[doc(hidden)]
pub fn name_of(path: &Path) -> String {
    if path == "-" { "the standard input".to_owned() } else { path.display().to_string() }
}
