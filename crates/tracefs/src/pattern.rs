//! Matching names: globs, regular expressions, and the nearest names to a mistyped one.

use regex::bytes::{Regex, RegexBuilder};

use crate::{Error, Result};

/// A regular expression over kernel names, which ignores case as trace-cmd's do.
///
/// trace-cmd takes POSIX basic syntax, where `a\|b` is a choice. No name holds such punctuation,
/// so the basic and the extended form both work here.
#[derive(Debug, Clone)]
pub struct NamePattern(Regex);

impl NamePattern {
    /// Compiles `pattern`, which may match any part of a name.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::compile(pattern, &to_extended(pattern))
    }

    pub(crate) fn whole(pattern: &str) -> Result<Self> {
        Self::compile(pattern, &format!("^(?:{})$", to_extended(pattern)))
    }

    fn compile(typed: &str, extended: &str) -> Result<Self> {
        let regex = RegexBuilder::new(extended).unicode(false).case_insensitive(true).build();
        regex.map(Self).map_err(|error| {
            let text = error.to_string();
            let reason = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::invalid(
                format!("`{typed}` is not a regular expression: {reason}"),
                "write `.*` for any text, as in '^vfs_.*'",
            )
        })
    }

    /// Whether `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name.as_bytes())
    }
}

fn to_extended(pattern: &str) -> String {
    let mut extended = pattern.to_owned();
    for operator in ["|", "(", ")", "+", "?", "{", "}"] {
        extended = extended.replace(&format!("\\{operator}"), operator);
    }
    extended
}

/// A shell-style pattern. One that is malformed matches only itself.
pub(crate) struct Glob<'a> {
    text: &'a str,
    wild: Option<glob::Pattern>,
}

impl<'a> Glob<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let wild = text.contains(['*', '?', '[']).then(|| glob::Pattern::new(text).ok());
        Self { text, wild: wild.flatten() }
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.wild.as_ref().map_or(self.text == name, |wild| wild.matches(name))
    }
}

/// The few of `known` that `name` was most likely meant to be. A `system:` prefix that `name`
/// lacks does not count against a candidate.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let typed = name.to_lowercase().replace('*', "");
    let length = typed.len();
    let distance = |candidate: &str| {
        let bare = candidate.rsplit(':').next().unwrap_or(candidate);
        let compared = if typed.contains(':') { candidate } else { bare };
        if length > 0 && typed.rsplit(':').next() == Some(bare) {
            return Some(0);
        }
        let limit = (length / 3).clamp(1, 4);
        let edits = (compared.len().abs_diff(length) <= limit)
            .then(|| strsim::osa_distance(&typed, compared))
            .filter(|&edits| edits <= limit);
        edits.or_else(|| (length >= 3 && compared.contains(&typed)).then(|| compared.len() + limit))
    };
    let mut ranked: Vec<_> =
        known.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(4).map(|(_, candidate)| candidate.into()).collect()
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

    #[test]
    fn a_typo_a_wrong_system_and_a_fragment_each_find_the_event() {
        let known = ["sched:sched_switch", "sched:sched_waking", "irq:softirq_entry"];
        for typed in ["sched_swtich", "irq:sched_switch", "switch"] {
            assert_eq!(nearest(typed, known)[0], "sched:sched_switch", "{typed}");
        }
        assert!(nearest("zebra", known).is_empty());
    }
}
