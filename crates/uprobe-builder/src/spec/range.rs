//! The syntax of a stretch of source to list.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{NamePattern, scan};
use crate::{Error, Result};

/// Lines to list: `FUNC[@FILE]` or `FILE`, then optionally `:FIRST`, `:FIRST-LAST` or
/// `:FIRST+COUNT`. A function's lines count from its first.
#[derive(Clone, Debug)]
pub struct LineRange {
    pub(crate) function: Option<NamePattern>,
    pub(crate) file: Option<String>,
    pub(crate) lines: RangeInclusive<u32>,
}

impl FromStr for LineRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fail = |reason| Error::syntax(text, reason);
        let (name, file, rest) = scan::subject(text.trim()).map_err(fail)?;
        let lines = parse_lines(rest).ok_or_else(|| {
            fail(
                "give FUNC or FILE, then optionally :FIRST, :FIRST-LAST or :FIRST+COUNT".to_owned(),
            )
        })?;
        if file.is_none() && scan::is_file_name(&name) {
            return Ok(Self { function: None, file: Some(name), lines });
        }
        Ok(Self { function: Some(NamePattern::parse(&name).map_err(fail)?), file, lines })
    }
}

fn parse_lines(text: &str) -> Option<RangeInclusive<u32>> {
    if text.is_empty() {
        return Some(0..=u32::MAX);
    }
    let text = text.strip_prefix(':')?;
    let (first, rest) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let first: u32 = first.parse().ok()?;
    let last = match rest.split_at_checked(1) {
        Some(("+", count)) => first.checked_add(count.parse::<u32>().ok()?.checked_sub(1)?)?,
        Some((_, last)) => last.parse().ok()?,
        None => u32::MAX,
    };
    (first <= last).then_some(first..=last)
}
