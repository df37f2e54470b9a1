//! Tests every name that both sides could have shown.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, rank};
use super::digest::Digest;
use super::names::Key;
use super::scale::{Basis, NoBasis, Per, match_programs};
use super::side::{ENOUGH_RUNS, Side};
use super::speed::common_factor;
use super::statistics::correct_for_many;
use super::tester::{KERNEL_MARGIN_FACTOR, Tester};
use crate::Name;

/// The chance of any false alarm in one comparison, while runs differ by no more than the margin.
pub const FALSE_ALARM_RATE: f64 = 0.01;
const USUAL_NOISE: f64 = 0.1;

#[derive(Debug, Clone)]
pub struct Options {
    /// By how much two runs of one build may differ, where 0.1 is a tenth, if the user knows.
    pub noise: Option<f64>,
    /// The least growth that the user wants to hear of.
    pub limit: Option<f64>,
    pub per: Option<Per>,
}

#[derive(Debug)]
pub struct Comparison {
    /// The sources of the largest changes first.
    pub changes: Vec<Change>,
    /// Differences that pass the test, but are small beside the work around them.
    pub minor: Vec<Change>,
    /// Large differences of which there are too few occurrences to test, or which only some have.
    pub untested: Vec<Change>,
    /// How many names both sides could have shown.
    pub shared: usize,
    pub tests: usize,
    /// The margin for spans and CPU time, and that for all else.
    pub margins: (f64, f64),
    /// Whether lengths were tested by the differences between runs.
    pub is_by_run: bool,
    /// The factor on times that is put down to the machine; 1 if there is none.
    pub speed_factor: f64,
    pub basis: Basis,
    /// The two names of a task that is taken for one program.
    pub renamed: Option<(Name, Name)>,
    /// For each side, what only it recorded.
    pub one_sided: [Vec<Key>; 2],
}

/// Each side has at least one run.
pub fn compare(
    before: &mut [Digest],
    after: &[Digest],
    options: &Options,
) -> Result<Comparison, NoBasis> {
    let renamed = match_programs(before, after);
    let before = &*before;
    let sides = [Side::new(before), Side::new(after)];
    let noise = options.noise.unwrap_or(USUAL_NOISE.min(options.limit.unwrap_or(f64::MAX)));
    let is_by_run = before.len().min(after.len()) >= ENOUGH_RUNS;
    let mut tester = Tester {
        basis: Basis::new(options.per.as_ref(), &sides)?,
        margins: (noise, noise * KERNEL_MARGIN_FACTOR),
        is_by_run,
        guesses_noise: !is_by_run && options.noise.is_none(),
        speed_factor: 1.0,
        sides,
    };
    let (mut keys, mut one_sided) = (Vec::new(), [Vec::new(), Vec::new()]);
    let all = || before.iter().chain(after);
    for &key in tester.sides[0].keys().union(&tester.sides[1].keys()) {
        if all().any(|run| run.spoilt.contains(key)) {
            continue;
        }
        let is_marker = all().any(|run| run.is_marker(key));
        match tester.sides.iter().position(|side| !side.watches(key, is_marker)) {
            Some(blind) => one_sided[1 - blind].push(key.clone()),
            None => keys.push(key),
        }
    }
    let test_all =
        |tester: &Tester<'_>| Vec::from_iter(keys.iter().flat_map(|key| tester.test(key)));
    if tester.guesses_noise {
        tester.speed_factor = common_factor(&test_all(&tester), &tester.sides);
    }
    let (mut candidates, shared) = (test_all(&tester), keys.len());
    let mut p_values = Vec::from_iter(candidates.iter_mut().filter_map(|it| it.p_value.as_mut()));
    correct_for_many(&mut p_values);
    let tests = p_values.len();
    let (found, rest): (Vec<_>, _) = candidates.into_iter().partition(|change| {
        change.p_value.is_some_and(|p| p < FALSE_ALARM_RATE) && tester.matters(change)
    });
    let (minor, major) = found.into_iter().partition(|change| tester.is_minor(change));
    let mut lists = [major, minor, tester.striking(rest, tests == 0)].map(largest_of_each);
    let mut listed = BTreeSet::new();
    for list in &mut lists {
        list.retain(|change| listed.insert((change.key.clone(), change.is_load)));
        list.iter_mut().for_each(|change| change.explain(&tester.sides));
        rank(list);
    }
    let ([changes, minor, untested], Tester { basis, margins, speed_factor, .. }) = (lists, tester);
    Ok(Comparison {
        changes,
        minor,
        untested,
        shared,
        tests,
        margins,
        is_by_run,
        speed_factor,
        basis,
        renamed,
        one_sided,
    })
}

/// What takes longer may also occur more often. Its row is about the larger of the two effects.
fn largest_of_each(changes: Vec<Change>) -> Vec<Change> {
    let mut by_key = BTreeMap::<Key, Change>::new();
    let weight = |change: &Change| (!change.is_load, change.added.max(0.0), change.added.abs());
    for change in changes {
        if by_key.get(&change.key).is_none_or(|other| weight(other) < weight(&change)) {
            by_key.insert(change.key.clone(), change);
        }
    }
    by_key.into_values().collect()
}
