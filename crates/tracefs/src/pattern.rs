//! Regular expressions in trace-cmd's syntax.

use kernel_tables::pattern::{Pattern, PatternError};

use crate::{Error, Result};

/// A regular expression over kernel names, which ignores case as trace-cmd's do.
///
/// trace-cmd takes POSIX basic syntax, where `a\|b` is a choice. No name holds such punctuation,
/// so the basic and the extended form both work here.
#[derive(Debug, Clone)]
pub struct NamePattern(Pattern);

impl NamePattern {
    /// Compiles `pattern`, which may match any part of a name.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::compile(pattern, Pattern::regex)
    }

    pub(crate) fn whole(pattern: &str) -> Result<Self> {
        Self::compile(pattern, Pattern::whole_regex)
    }

    fn compile(
        typed: &str,
        compile: fn(&str) -> std::result::Result<Pattern, PatternError>,
    ) -> Result<Self> {
        compile(&to_extended(typed)).map(Self).map_err(|PatternError { reason, .. }| {
            Error::invalid(
                format!("`{typed}` is not a regular expression: {reason}"),
                "write `.*` for any text, as in '^vfs_.*'",
            )
        })
    }

    /// Whether `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

#[doc(hidden)]
impl From<NamePattern> for Pattern {
    fn from(pattern: NamePattern) -> Self {
        pattern.0
    }
}

fn to_extended(pattern: &str) -> String {
    let mut extended = pattern.to_owned();
    for operator in ["|", "(", ")", "+", "?", "{", "}"] {
        extended = extended.replace(&format!("\\{operator}"), operator);
    }
    extended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn basic_and_extended_choices_mean_the_same() {
        for pattern in [r"^vfs_\(read\|write\)$", "^VFS_(read|write)$"] {
            let pattern = NamePattern::new(pattern).unwrap();
            assert!(pattern.matches("vfs_write") && !pattern.matches("vfs_writev"));
        }
    }
}
