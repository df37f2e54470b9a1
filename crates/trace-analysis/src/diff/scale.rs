//! How much more of everything the second side may hold merely by being longer or busier.

use std::ops::RangeInclusive;

use super::digest::Digest;
use super::names::{Key, Kind};
use super::side::Side;
use crate::Name;

/// A span that occurs less often is no measure of the work.
const FEWEST_UNITS: f64 = 5.0;
/// The kernel keeps this much of a task's name.
const COMM_BYTES: usize = 15;

/// What the user wants totals and counts to be divided by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Per {
    Run,
    Second,
    /// The occurrences of this span, call or event.
    Occurrence(String),
}

#[derive(Debug, thiserror::Error)]
pub enum NoBasis {
    #[error("these inputs have no times\n  use --per run")]
    NoTimes,
    #[error("--per {0}: both sides must have a span, call or event of that name")]
    Absent(String),
}

/// What totals and counts were held against.
#[derive(Debug, Clone)]
pub struct Basis {
    /// `None` if the user left the choice to the comparison.
    pub per: Option<Per>,
    /// Whether both sides ran a command with the same arguments, and so should do the same work.
    pub is_same_job: bool,
    /// The unit of work, and how many times as often the second side has it.
    pub work: Option<(Key, f64)>,
    /// How many times as long the second side is.
    pub length_ratio: Option<f64>,
}

impl Basis {
    pub(super) fn new(per: Option<&Per>, sides: &[Side<'_>; 2]) -> Result<Self, NoBasis> {
        let [before, after] = sides;
        let length_ratio = ratio(before.length_ns(), after.length_ns());
        let counted = before.keys().into_iter().filter_map(|key| {
            let (old, new) = (before.figures(key), after.figures(key));
            Some((key, old, new.count, ratio(old.count, new.count)?))
        });
        let work = match per {
            Some(Per::Second) if length_ratio.is_none() => return Err(NoBasis::NoTimes),
            Some(Per::Run | Per::Second) => None,
            Some(Per::Occurrence(name)) => {
                let is_countable = |key: &Key| key.kind.is_timed() || key.kind == Kind::Event;
                let mut named =
                    counted.filter(|(key, ..)| *key.name == **name && is_countable(key));
                Some(named.next().ok_or_else(|| NoBasis::Absent(name.clone()))?)
            }
            None => counted
                .filter(|(key, old, new, _)| {
                    key.kind == Kind::Span && old.count.min(*new) >= FEWEST_UNITS
                })
                .max_by(|a, b| a.1.total.total_cmp(&b.1.total)),
        };
        let mut arguments = (before.runs.iter().chain(after.runs))
            .map(|run| run.command.as_ref().map(|(_, arguments)| arguments));
        let first = arguments.next().flatten();
        Ok(Self {
            per: per.cloned(),
            is_same_job: first.is_some() && arguments.all(|other| other == first),
            work: work.map(|(key, _, _, ratio)| (key.clone(), ratio)),
            length_ratio,
        })
    }

    pub(super) fn is_work(&self, key: &Key) -> bool {
        self.work.as_ref().is_some_and(|(work, _)| work == key)
    }

    /// The factors by which the amount of `key` may differ without a change.
    pub(super) fn factors(&self, key: &Key, sides: &[Side<'_>; 2]) -> RangeInclusive<f64> {
        let work = self.work.as_ref().map(|(_, ratio)| *ratio);
        let factors = match &self.per {
            Some(Per::Run) => vec![Some(1.0)],
            Some(Per::Second) => vec![self.length_ratio],
            Some(Per::Occurrence(_)) => vec![work],
            None if self.is_work(key) => vec![Some(1.0), self.length_ratio],
            None if self.is_same_job && key.kind.follows_work() => vec![Some(1.0), work],
            None => {
                let base = work.unwrap_or(1.0);
                // A slower program also makes its recording longer. The time that it ran then tells
                // more of the work than the time that it waited, and in a fixed time the length does.
                let used = ratio(sides[0].used(&key.unit), sides[1].used(&key.unit));
                let used = used.filter(|_| key.kind.follows_work());
                let distance = |factor: &f64| (factor / base).ln().abs();
                let nearest = [self.length_ratio, used].into_iter().flatten();
                let nearest = nearest.min_by(|a, b| distance(a).total_cmp(&distance(b)));
                vec![Some(base), nearest, self.is_same_job.then_some(1.0)]
            }
        };
        let factors = || factors.iter().flatten().copied();
        let (lowest, highest) = (factors().fold(f64::MAX, f64::min), factors().fold(0.0, f64::max));
        // Lost events may have held any share of the amount, up to their share of the time.
        lowest * sides[1].whole_part()..=highest / sides[0].whole_part()
    }
}

fn ratio(before: f64, after: f64) -> Option<f64> {
    (before > 0.0 && after > 0.0).then(|| after / before)
}

/// Two builds of a program often have two names. Gives the first the second's, and returns both.
pub(super) fn match_programs(before: &mut [Digest], after: &[Digest]) -> Option<(Name, Name)> {
    let (old, new) = (main_task(before.first()?)?, main_task(after.first()?)?);
    let has = |runs: &[Digest], name: &str| runs.iter().any(|run| run.has_task(name));
    if has(before, &new) || has(after, &old) {
        return None;
    }
    before.iter_mut().for_each(|run| run.rename_task(&old, &new));
    Some((old, new))
}

/// The task that did most of the work, or the recorded command's if that did a good part.
fn main_task(run: &Digest) -> Option<Name> {
    let tasks = || run.occurred().filter(|(key, _)| key.kind == Kind::Task);
    let unit = tasks().map(|(key, _)| &key.unit).min()?;
    let times = tasks().filter(|(key, _)| key.unit == *unit);
    let times = Vec::from_iter(times.map(|(key, it)| (&key.name, it.totals.total_ns as f64)));
    let all: f64 = times.iter().map(|(_, time)| time).sum();
    let program = run.command.as_ref().and_then(|(program, _)| program.rsplit('/').next());
    let comm = program.map(|name| &name.as_bytes()[..name.len().min(COMM_BYTES)]);
    let command =
        times.iter().find(|(name, time)| Some(name.as_bytes()) == comm && *time > all / 10.0);
    Some(command.or(times.iter().find(|(_, time)| *time > all * 2.0 / 3.0))?.0.clone())
}
