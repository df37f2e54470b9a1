//! The part of a filter that names events.

use regex::bytes::{Regex, RegexBuilder};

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
    let find = |compile: fn(&str) -> Result<Regex, FilterError>| -> Result<Vec<&'a EventFormat>, FilterError> {
        let (system, event) = pattern.split_once('/').unwrap_or((pattern, pattern));
        let (system, event) = (compile(system.trim())?, compile(event.trim())?);
        let needed = if pattern.contains('/') { 2 } else { 1 };
        let hits = |format: &EventFormat| {
            u8::from(system.is_match(format.system().as_bytes())) + u8::from(event.is_match(format.name().as_bytes()))
        };
        Ok(formats.iter().filter(|format| hits(format) >= needed).collect())
    };
    let by_regex = find(|name| build(&format!("(?i)^(?:{name})$"), name));
    match (by_regex, pattern.contains(['*', '?'])) {
        (Ok(events), _) if !events.is_empty() => return Ok(events),
        (Err(error), false) => return Err(error),
        _ => {}
    }
    let by_glob = find(glob).ok().filter(|events| !events.is_empty());
    by_glob.ok_or_else(|| FilterError::UnknownEvent { pattern: pattern.to_owned() })
}

/// Matches anywhere and in either case, as in trace-cmd.
pub(super) fn regex(pattern: &str) -> Result<Regex, FilterError> {
    build(&format!("(?i){pattern}"), pattern)
}

/// Matches the whole text, as in the kernel's filters.
pub(super) fn glob(pattern: &str) -> Result<Regex, FilterError> {
    let mut translated = String::from("(?s)^");
    let mut in_class = false;
    for c in pattern.chars() {
        match c {
            '!' if in_class && translated.ends_with('[') => translated.push('^'),
            '[' | ']' if in_class == (c == ']') => {
                in_class = !in_class;
                translated.push(c);
            }
            _ if in_class => translated.push(c),
            '*' => translated.push_str(".*"),
            '?' => translated.push('.'),
            _ => translated.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
        }
    }
    build(&(translated + "$"), pattern)
}

fn build(regex: &str, as_typed: &str) -> Result<Regex, FilterError> {
    RegexBuilder::new(regex).unicode(!regex.is_ascii()).build().map_err(|error| {
        FilterError::BadPattern {
            pattern: as_typed.to_owned(),
            reason: error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned(),
        }
    })
}
