//! The part of a filter that names events.

use kernel_tables::pattern::{EventPattern, Pattern, PatternError};

use super::FilterError;
use crate::format::{EventFormat, EventFormats};

/// The events that a filter names, and its condition.
pub(super) fn select<'a, 't>(
    text: &'t str,
    formats: &'a EventFormats,
) -> Result<(Vec<&'a EventFormat>, &'t str), FilterError> {
    let (names, condition) = split(text);
    // `record -e` spells an event SYSTEM:EVENT, so people type that here too.
    let (event, after) = split(condition);
    let is_name = !event.is_empty()
        && event.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.*?-".contains(&byte));
    if is_name && let Ok(events) = matching(&format!("{names}/{event}"), formats) {
        return Ok((events, after));
    }
    let mut events = Vec::new();
    for pattern in names.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()) {
        events.extend(matching(pattern, formats)?);
    }
    events.sort_by_key(|event| event.id());
    events.dedup_by_key(|event| event.id());
    if events.is_empty() { Err(FilterError::NoEvents) } else { Ok((events, condition)) }
}

fn split(text: &str) -> (&str, &str) {
    let (before, after) = text.split_once(':').unwrap_or((text, ""));
    (before.trim(), after.trim())
}

/// A pattern is a regular expression for whole names; failing that, a glob.
fn matching<'a>(
    pattern: &str,
    formats: &'a EventFormats,
) -> Result<Vec<&'a EventFormat>, FilterError> {
    let find = |compile: fn(&str) -> Result<Pattern, PatternError>| {
        let wanted = EventPattern::new(pattern, &['/'], |part| compile(part.trim()))?;
        let selected = |format: &&EventFormat| wanted.matches(format.system(), format.name());
        Ok(formats.iter().filter(selected).collect::<Vec<_>>())
    };
    match (find(Pattern::whole_regex), pattern.contains(['*', '?'])) {
        (Ok(events), _) if !events.is_empty() => return Ok(events),
        (Err(error), false) => return Err(bad_pattern(error)),
        _ => {}
    }
    let by_glob = find(Pattern::glob).ok().filter(|events| !events.is_empty());
    by_glob.ok_or_else(|| FilterError::UnknownEvent { pattern: pattern.to_owned() })
}

pub(super) fn bad_pattern(PatternError { pattern, reason }: PatternError) -> FilterError {
    FilterError::BadPattern { pattern, reason }
}
