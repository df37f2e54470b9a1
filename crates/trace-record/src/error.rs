//! What can go wrong, each with its remedy.

use std::error::Error as StdError;
use std::io;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its message gives what happened on the first line, and what to do on the rest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// The request cannot be served on this machine as it is now.
    #[error("{0}")]
    Refused(String),
    /// The command cannot be run.
    #[error("{0}")]
    Command(String),
    /// The disk has no room for the recording.
    #[error("{0}")]
    DiskFull(String),
    /// The other end of a link has failed, or broken the protocol.
    #[error("{0}")]
    Peer(String),
    /// The kernel's tracing interface has refused something.
    #[error(transparent)]
    Tracefs(#[from] tracefs::Error),
    /// A probe cannot be placed.
    #[error(transparent)]
    Probe(#[from] uprobe_builder::Error),
    /// A program or its debug information cannot be read.
    #[error(transparent)]
    DebugInfo(#[from] debug_info::Error),
    /// A system call has failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A step has failed, for the reason that is its source.
    #[error("{step}")]
    Failed {
        /// What could not be done.
        step: String,
        /// Why not.
        source: Box<dyn StdError + Send + Sync>,
    },
}

impl From<nix::Error> for Error {
    fn from(errno: nix::Error) -> Self {
        Self::Io(errno.into())
    }
}

/// Names the step that a failure belongs to.
#[doc(hidden)]
pub trait Context<T>: Sized {
    fn with_context<S: Into<String>>(self, step: impl FnOnce() -> S) -> Result<T>;

    fn context(self, step: impl Into<String>) -> Result<T> {
        self.with_context(|| step)
    }
}

impl<T, E: StdError + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn with_context<S: Into<String>>(self, step: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|source| Error::Failed { step: step().into(), source: Box::new(source) })
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<S: Into<String>>(self, lack: impl FnOnce() -> S) -> Result<T> {
        self.ok_or_else(|| Error::Refused(lack().into()))
    }
}

/// Joins an error to its causes on its first line, ahead of the lines of advice.
#[doc(hidden)]
pub fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut headline = String::new();
    let mut advice = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let text = cause.to_string();
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        if headline.contains(first) || advice.contains(first) {
            continue;
        }
        if !headline.is_empty() {
            headline.push_str(": ");
        }
        headline.push_str(first);
        if !rest.is_empty() {
            advice = format!("\n{rest}{advice}");
        }
    }
    headline + &advice
}
