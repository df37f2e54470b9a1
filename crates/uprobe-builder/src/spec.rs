//! `perf probe`'s syntax for a probe.

mod argument;
mod filter;
mod pattern;
mod range;
mod scan;

use std::fmt;
use std::str::FromStr;

pub(crate) use argument::{Argument, Cast, Expression, MAX_ELEMENTS, Step, Style};
pub use filter::NameFilter;
pub(crate) use pattern::{NamePattern, glob, without_generics};
pub use range::LineRange;

use crate::naming::{self, MAX_EVENT_NAME};
use crate::{Error, Result};

const PLACES: &str =
    "a place is FUNC, FUNC:LINE, FUNC+OFFSET, FUNC%return, FILE:LINE or %PROVIDER:MARKER";

/// A probe as a user writes it: `[[GROUP:]EVENT=]PLACE [VALUE]...`.
#[derive(Clone, Debug)]
pub struct Spec {
    text: String,
    /// The place as written.
    pub(crate) place_text: String,
    pub(crate) group: Option<String>,
    pub(crate) event: Option<String>,
    pub(crate) place: ProbeLocation,
    pub(crate) arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub(crate) enum ProbeLocation {
    Function { name: NamePattern, file: Option<String>, point: Point },
    Source { file: String, lines: Lines },
    Address { address: u64, is_return: bool },
    Marker { provider: Option<String>, name: String },
}

/// A point in a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Point {
    Entry,
    Return,
    Offset(u64),
    Lines(Lines),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lines {
    Number(u32),
    /// Those whose text matches a glob, spaces aside.
    Matching(String),
}

impl Spec {
    pub(crate) fn is_return(&self) -> bool {
        matches!(
            self.place,
            ProbeLocation::Function { point: Point::Return, .. }
                | ProbeLocation::Address { is_return: true, .. }
        )
    }

    pub(crate) fn has_values(&self) -> bool {
        !self.arguments.is_empty()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let fail = |reason: String| Error::syntax(text, reason);
        let (label, rest) = split_label(text);
        let (group, event) = match label.map(|label| label.split_once(':').ok_or(label)) {
            Some(Ok((group, event))) => (Some(group), Some(event)),
            Some(Err(event)) => (None, Some(event)),
            None => (None, None),
        };
        if let Some(bad) = group
            .iter()
            .chain(&event)
            .find(|name| !naming::is_identifier(name) || name.len() > MAX_EVENT_NAME)
        {
            return Err(fail(format!(
                "`{bad}` cannot name an event: use up to {MAX_EVENT_NAME} letters, digits and _"
            )));
        }
        let (place, values) = parse_place(rest).map_err(fail)?;
        let arguments = values.split_whitespace().map(Argument::parse);
        Ok(Self {
            text: text.to_owned(),
            place_text: rest[..rest.len() - values.len()].to_owned(),
            group: group.map(str::to_owned),
            event: event.map(str::to_owned),
            place,
            arguments: arguments.collect::<std::result::Result<_, _>>().map_err(fail)?,
        })
    }
}

fn split_label(text: &str) -> (Option<&str>, &str) {
    match text.split_once('=') {
        Some((label, rest))
            if !label.contains(|c: char| c.is_whitespace() || ";+@%\\".contains(c))
                && !scan::ends_in_operator(label) =>
        {
            (Some(label), rest)
        }
        _ => (None, text),
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

/// Returns the place and the text after it.
fn parse_place(text: &str) -> std::result::Result<(ProbeLocation, &str), String> {
    if let (word, values) = split_word(text)
        && let Some(marker) = parse_marker(word)
    {
        return Ok((marker, values));
    }
    let (name, file, rest) = scan::subject(text)?;
    let (suffix, values) = split_word(rest);
    let point = parse_point(suffix)?;
    let place = match point {
        Point::Lines(lines) if file.is_none() && scan::is_file_name(&name) => {
            ProbeLocation::Source { file: name, lines }
        }
        _ if name.starts_with("0x") => {
            let address =
                parse_number(&name).filter(|_| matches!(point, Point::Entry | Point::Return));
            ProbeLocation::Address {
                address: address.ok_or(PLACES)?,
                is_return: point == Point::Return,
            }
        }
        Point::Lines(Lines::Number(0)) => {
            ProbeLocation::Function { name: NamePattern::parse(&name)?, file, point: Point::Entry }
        }
        point => ProbeLocation::Function { name: NamePattern::parse(&name)?, file, point },
    };
    Ok((place, values))
}

fn parse_marker(word: &str) -> Option<ProbeLocation> {
    let marked = word.strip_prefix('%');
    let (provider, name) = match marked.unwrap_or(word).split_once(':') {
        Some((provider, name)) => (Some(provider), name),
        None => (None, marked?),
    };
    let unprefixed = provider.and_then(|provider| provider.strip_prefix("sdt_"));
    let is_marker = marked.is_some()
        || (unprefixed.is_some() && !name.starts_with(|c: char| c.is_ascii_digit() || c == ':'));
    is_marker.then(|| ProbeLocation::Marker {
        provider: unprefixed.or(provider).map(str::to_owned),
        name: name.to_owned(),
    })
}

fn parse_point(suffix: &str) -> std::result::Result<Point, String> {
    let point = match suffix.split_at_checked(1) {
        None if suffix.is_empty() => Some(Point::Entry),
        Some(("%", "return")) => Some(Point::Return),
        Some(("+", offset)) => parse_number(offset).map(Point::Offset),
        Some((":", line)) => line.parse().ok().map(|line| Point::Lines(Lines::Number(line))),
        Some((";", pattern)) if !pattern.is_empty() => {
            Some(Point::Lines(Lines::Matching(pattern.to_owned())))
        }
        _ => None,
    };
    point.ok_or_else(|| format!("`{suffix}` does not belong here: {PLACES}"))
}

pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(text: &str) -> (String, Option<String>, Point, usize) {
        let spec: Spec = text.parse().unwrap();
        let ProbeLocation::Function { name, file, point } = spec.place else { panic!("{text}") };
        (name.to_string(), file, point, spec.arguments.len())
    }

    #[test]
    fn punctuation_inside_a_name_does_not_end_it() {
        let line = |number| Point::Lines(Lines::Number(number));
        assert_eq!(
            function("ns::f(int, char *):3 a b"),
            ("ns::f(int, char *)".into(), None, line(3), 2)
        );
        assert_eq!(
            function("operator<<%return $retval"),
            ("operator<<".into(), None, Point::Return, 1)
        );
        assert_eq!(
            function("A::operator+=+4"),
            ("A::operator+=".into(), None, Point::Offset(4), 0)
        );
        assert_eq!(function("eq=A::operator== x"), ("A::operator==".into(), None, Point::Entry, 1));
        assert_eq!(function("operator new n=size"), ("operator new".into(), None, Point::Entry, 1));
        assert_eq!(function("f@a\\+b.c:2"), ("f".into(), Some("a+b.c".into()), line(2), 0));
        assert_eq!(function("f.isra.0:2"), ("f.isra.0".into(), None, line(2), 0));
    }

    #[test]
    fn other_places_are_told_from_functions() {
        let place = |text: &str| text.parse::<Spec>().unwrap().place;
        assert!(matches!(
            place("g:e=src/a.c:12 x"),
            ProbeLocation::Source { lines: Lines::Number(12), .. }
        ));
        assert!(matches!(
            place("a.c;x=*"),
            ProbeLocation::Source { lines: Lines::Matching(_), .. }
        ));
        assert!(
            matches!(place("sdt_libc:setjmp"), ProbeLocation::Marker { provider: Some(name), .. } if name == "libc")
        );
        assert!(matches!(
            place("0x1139%return"),
            ProbeLocation::Address { address: 0x1139, is_return: true }
        ));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "", "f:", "f:x", "f+", "f%ret", "f:1+2", "a-b=f", "f(int", "f a->", "f a[x]", "f a:u7",
            "f =a", "f é=a",
        ] {
            assert!(text.parse::<Spec>().is_err(), "{text}");
        }
    }
}
