//! A comparison as JSON.

use serde::Serialize;
use trace_analysis::diff::{Aspect, Change, Comparison, Key, Part, Unit};

use super::{Run, View, measure, sentence};

#[derive(Serialize)]
struct DiffJson<'a> {
    verdict: String,
    before: Vec<RunJson<'a>>,
    after: Vec<RunJson<'a>>,
    tests: usize,
    machine_factor: f64,
    changes: Vec<ChangeJson<'a>>,
    minor: Vec<ChangeJson<'a>>,
    untested: Vec<ChangeJson<'a>>,
    only_before: Vec<KeyJson<'a>>,
    only_after: Vec<KeyJson<'a>>,
}

#[derive(Serialize)]
struct RunJson<'a> {
    file: &'a str,
    duration_ns: u64,
}

#[derive(Serialize)]
struct KeyJson<'a> {
    name: &'a str,
    kind: &'static str,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    #[serde(flatten)]
    key: KeyJson<'a>,
    change: &'static str,
    sentence: String,
    measure: &'static str,
    unit: &'a str,
    before: u64,
    after: u64,
    before_ns: Option<u64>,
    after_ns: Option<u64>,
    added_ns: Option<i64>,
    own_added_ns: Option<i64>,
    before_count: u64,
    after_count: u64,
    scale: f64,
    /// Null for what is new.
    growth: Option<f64>,
    p_value: Option<f64>,
    is_wait: bool,
    parts: Vec<PartJson<'a>>,
    causes: Vec<PartJson<'a>>,
}

#[derive(Serialize)]
struct PartJson<'a> {
    name: &'a str,
    kind: Option<&'static str>,
    before_ns: u64,
    after_ns: u64,
}

impl View<'_> {
    pub fn to_json(&self) -> impl Serialize {
        let Comparison { changes, minor, untested, tests, speed_factor, one_sided, .. } =
            self.comparison;
        let [before, after] = self.sides.map(|runs| runs.iter().map(run_json).collect());
        let [only_before, only_after] =
            one_sided.each_ref().map(|keys| keys.iter().map(key_json).collect());
        let [changes, minor, untested] =
            [changes, minor, untested].map(|changes| changes.iter().map(change_json).collect());
        let (verdict, tests) = (self.verdict(), *tests);
        DiffJson {
            verdict,
            before,
            after,
            tests,
            machine_factor: *speed_factor,
            changes,
            minor,
            untested,
            only_before,
            only_after,
        }
    }
}

fn run_json(run: &Run) -> RunJson<'_> {
    RunJson { file: &run.name, duration_ns: run.length_ns }
}

fn key_json(key: &Key) -> KeyJson<'_> {
    KeyJson { name: &key.name, kind: key.kind.name() }
}

fn change_json(change: &Change) -> ChangeJson<'_> {
    let (before, after) = change.compared();
    let (before, after) = (before.round() as u64, after.round() as u64);
    let is_time = change.key.unit == Unit::Nanoseconds;
    ChangeJson {
        key: key_json(&change.key),
        change: match (change.aspect, change.ratio > 1.0) {
            (Aspect::New, _) => "new",
            (Aspect::Gone, _) => "gone",
            (Aspect::Amount, true) => "more",
            (Aspect::Amount, false) => "less",
            (Aspect::Length | Aspect::Longest, true) => "slower",
            (Aspect::Length | Aspect::Longest, false) => "faster",
        },
        sentence: sentence(change),
        measure: measure(change),
        unit: match &change.key.unit {
            Unit::Nanoseconds => "ns",
            Unit::Count(name) => name,
        },
        before,
        after,
        before_ns: is_time.then_some(before),
        after_ns: is_time.then_some(after),
        added_ns: is_time.then_some(change.added.round() as i64),
        own_added_ns: is_time.then_some(change.own_added.round() as i64),
        before_count: change.before.count.round() as u64,
        after_count: change.after.count.round() as u64,
        scale: change.scale,
        growth: Some(change.ratio - 1.0).filter(|growth| growth.is_finite()),
        p_value: change.p_value,
        is_wait: change.is_wait,
        parts: change.parts.iter().map(part_json).collect(),
        causes: change.causes.iter().map(part_json).collect(),
    }
}

fn part_json(part: &Part) -> PartJson<'_> {
    PartJson {
        name: &part.name,
        kind: part.kind.map(|kind| kind.name()),
        before_ns: part.before_ns.round() as u64,
        after_ns: part.after_ns.round() as u64,
    }
}
