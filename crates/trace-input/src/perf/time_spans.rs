//! perf's `--time`: stretches of a profile, by the clock or as shares of the whole.

use std::ops::RangeInclusive;
use std::str::FromStr;

const SYNTAX: &str = "expected START,END in seconds, of which either may be left out, or shares such as 10%, 10%/2 or 0%-10%,30%-40%";

#[derive(Debug, Clone, PartialEq)]
pub enum TimeSpans {
    /// In nanoseconds.
    Times(Vec<RangeInclusive<u64>>),
    /// Of the time from the first sample to the last, from 0 to 1.
    Shares(Vec<(f64, f64)>),
}

impl FromStr for TimeSpans {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('%') {
            let shares = text.split(',').map(shares).collect::<Option<Vec<_>>>().ok_or(SYNTAX)?;
            // Ten slices of a tenth may add up to a little more than one.
            let is_inside =
                |&(start, end): &(f64, f64)| 0.0 <= start && start < end && end < 1.0 + 1e-9;
            let is_valid = shares.iter().all(is_inside);
            return is_valid
                .then_some(Self::Shares(shares))
                .ok_or("a share must run forward, between 0% and 100%");
        }
        let spans = text.split_whitespace().map(times).collect::<Option<Vec<_>>>();
        match spans.filter(|spans| !spans.is_empty()).ok_or(SYNTAX)? {
            spans if spans.iter().any(RangeInclusive::is_empty) => {
                Err("the end is before the start")
            }
            spans => Ok(Self::Times(spans)),
        }
    }
}

impl TimeSpans {
    /// The spans in nanoseconds. `whole` gives the times of the first and the last sample, and is
    /// asked only for shares.
    pub fn resolve<E>(
        &self,
        whole: impl FnOnce() -> Result<(u64, u64), E>,
    ) -> Result<Vec<RangeInclusive<u64>>, E> {
        let shares = match self {
            Self::Times(spans) => return Ok(spans.clone()),
            Self::Shares(shares) => shares,
        };
        let (first, last) = whole()?;
        let at = |share: f64| {
            first.saturating_add((share * last.saturating_sub(first) as f64).round() as u64)
        };
        // Neighbouring slices share no sample.
        let span = |&(start, end)| at(start)..=at(end).saturating_sub(u64::from(at(end) < last));
        Ok(shares.iter().map(span).collect())
    }
}

fn shares(text: &str) -> Option<(f64, f64)> {
    let share = |text: &str| Some(text.trim().strip_suffix('%')?.parse::<f64>().ok()? / 100.0);
    if let Some((size, number)) = text.split_once('/') {
        let (size, number) = (share(size)?, f64::from(number.parse::<u32>().ok()?));
        return Some((size * (number - 1.0), size * number));
    }
    let (start, end) = text.split_once('-').unwrap_or(("0%", text));
    Some((share(start)?, share(end)?))
}

fn times(text: &str) -> Option<RangeInclusive<u64>> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    Some(nanoseconds(start)?..=Some(nanoseconds(end)?).filter(|&end| end != 0).unwrap_or(u64::MAX))
}

fn nanoseconds(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    (fraction.len() <= 9).then(|| format!("{whole}{fraction:0<9}").parse().ok())?
}
