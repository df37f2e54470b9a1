//! How a command ends, and the exit status that says so.

use std::io;

use trace_record::Ending;

/// The end of a command that has already said all it has to say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Failed,
    /// The command line was wrong.
    Usage,
    /// The input was damaged or partial, and was read as far as possible.
    Partial,
    /// A recording passes on its command's status.
    Command(u8),
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Exited(status @ 1..) => Self::Command(status),
            _ => Self::Done,
        }
    }
}

/// A wrong command line that the argument definitions cannot catch.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl UsageError {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// The exit status for a command's result. An error is printed here.
pub fn status_of(result: anyhow::Result<Outcome>) -> u8 {
    match result {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Failed) => 1,
        Ok(Outcome::Usage) => 2,
        Ok(Outcome::Partial) => 3,
        Ok(Outcome::Command(status)) => status,
        Err(error) if is_closed_stdout(&error) => 0,
        Err(error) => {
            crate::console::labelled("error", format_args!("{}", describe(&error)));
            if error.chain().any(is_wrong_usage) { 2 } else { 1 }
        }
    }
}

fn is_wrong_usage(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<UsageError>()
        || matches!(cause.downcast_ref(), Some(trace_record::Error::Invalid(_)))
}

/// Fails with the first failure, which the others usually follow from, and warns of those.
pub fn first_failure(failures: Vec<anyhow::Error>) -> anyhow::Result<()> {
    let mut failures = failures.into_iter();
    if let Some(first) = failures.next() {
        let mut told = vec![describe(&first)];
        for text in failures.map(|failure| describe(&failure)) {
            if !told.contains(&text) {
                warn!("{text}");
                told.push(text);
            }
        }
        return Err(first);
    }
    Ok(())
}

/// A broken pipe is the reader's choice only when the pipe is stdout: a socket's is a failure.
fn is_closed_stdout(error: &anyhow::Error) -> bool {
    let broken_pipe = |cause: &(dyn std::error::Error + 'static)| {
        let io_kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let json_kind = cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
        io_kind.or(json_kind) == Some(io::ErrorKind::BrokenPipe)
    };
    error.chain().any(broken_pipe) && crate::console::stdout_is_closed()
}

/// Joins an error to its causes on its first line, ahead of the lines of advice.
pub fn describe(error: &anyhow::Error) -> String {
    trace_record::describe(error.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_joins_the_first_line_and_advice_follows() {
        let error = anyhow::anyhow!("disk full").context("cannot write out.dat\n  use -o");
        assert_eq!(describe(&error), "cannot write out.dat: disk full\n  use -o");
    }

    #[test]
    fn a_cause_that_is_already_quoted_is_not_repeated() {
        let error = anyhow::anyhow!("disk full").context("cannot write: disk full");
        assert_eq!(describe(&error), "cannot write: disk full");
    }
}
