//! One thing that changed, and where its added time went.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{Key, Kind};
use super::side::Side;
use crate::Name;

const LEAST_OWN_SHARE: f64 = 0.25;

/// What one side has of a name, in a mean run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Figures {
    /// Occurrences, or samples.
    pub count: f64,
    /// In the key's unit.
    pub total: f64,
    pub longest_ns: u64,
}

impl Figures {
    pub fn mean(&self) -> f64 {
        if self.count > 0.0 { self.total / self.count } else { 0.0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    /// Each occurrence takes more or less time.
    Length,
    /// There is more or less of it: occurrences, if they have a length.
    Amount,
    New,
    Gone,
    /// Its longest occurrence is much longer. No test can judge one occurrence.
    Longest,
}

/// Some of the time of a mean occurrence.
#[derive(Debug, Clone)]
pub struct Part {
    /// `None` for a cause, and for the time that is in no other part.
    pub kind: Option<Kind>,
    pub name: Name,
    pub before_ns: f64,
    pub after_ns: f64,
}

impl Part {
    pub fn added_ns(&self) -> f64 {
        self.after_ns - self.before_ns
    }
}

#[derive(Debug, Clone)]
pub struct Change {
    pub key: Key,
    pub aspect: Aspect,
    pub before: Figures,
    pub after: Figures,
    /// What the first side's amount was multiplied by, to allow for unequal length or load.
    pub scale: f64,
    /// After over before, which is infinite for what is new.
    pub ratio: f64,
    /// The same as the test estimated it, which a few outliers do not move.
    pub tested_ratio: f64,
    /// What the change adds to the second side, in the key's unit.
    pub added: f64,
    /// The part of `added` that no other change within it accounts for.
    pub own_added: f64,
    /// Corrected for the number of comparisons. `None` if there was too little to test.
    pub p_value: Option<f64>,
    /// Whether it is a wait for work, which grows when there is less to do.
    pub is_wait: bool,
    /// Whether it is the number of units of work, which is the load and no cost.
    pub is_load: bool,
    /// By what ran directly within it, the largest change first.
    pub parts: Vec<Part>,
    /// By what its thread was doing, the largest change first.
    pub causes: Vec<Part>,
}

impl Change {
    /// The two figures that were compared.
    pub fn compared(&self) -> (f64, f64) {
        match self.aspect {
            Aspect::Longest => (self.before.longest_ns as f64, self.after.longest_ns as f64),
            _ if self.compares_means() => (self.before.mean(), self.after.mean()),
            _ => (self.before.total, self.after.total),
        }
    }

    pub fn compares_means(&self) -> bool {
        self.key.kind.is_timed()
            && matches!(self.aspect, Aspect::Length | Aspect::New | Aspect::Gone)
    }

    /// Whether it is a cost that grew by more than `limit`, where 0.1 is a tenth.
    pub fn exceeds(&self, limit: f64) -> bool {
        let is_cost = self.key.kind != Kind::Event && !self.is_wait && !self.is_load;
        is_cost && self.ratio.min(self.tested_ratio) > 1.0 + limit
    }

    pub(super) fn explain(&mut self, sides: &[Side<'_>; 2]) {
        if !self.compares_means() {
            return;
        }
        let key = &self.key;
        // Samples in the function itself, and its recursive calls, are its own time.
        let is_other = |part: &Key| part.name != key.name || key.kind == Kind::SystemCall;
        let [old, new] = sides.each_ref().map(|side| side.parts(key));
        let is_on_both = |part: &Key| {
            part.kind != Kind::Function || sides.iter().all(|side| side.watches(part, false))
        };
        self.parts = pair_up(&old, &new)
            .filter(|(part, ..)| is_other(part) && is_on_both(part))
            .map(|(part, before_ns, after_ns)| Part {
                kind: Some(part.kind),
                name: part.name.clone(),
                before_ns,
                after_ns,
            })
            .collect();
        if !self.parts.is_empty() {
            let rest = |whole: Figures, of: fn(&Part) -> f64| {
                (whole.mean() - self.parts.iter().map(of).sum::<f64>()).max(0.0)
            };
            let (before_ns, after_ns) =
                (rest(self.before, |part| part.before_ns), rest(self.after, |part| part.after_ns));
            self.parts.push(Part { kind: None, name: "itself".into(), before_ns, after_ns });
        }
        let [old, new] = sides.each_ref().map(|side| side.causes(key));
        let is_told =
            |causes: &BTreeMap<_, _>, figures: Figures| !causes.is_empty() || figures.count == 0.0;
        if is_told(&old, self.before) && is_told(&new, self.after) {
            let causes = pair_up(&old, &new).map(|(name, before_ns, after_ns)| Part {
                kind: None,
                name: name.clone(),
                before_ns,
                after_ns,
            });
            self.causes = causes.collect();
        }
        for list in [&mut self.parts, &mut self.causes] {
            list.sort_by(|a, b| b.added_ns().abs().total_cmp(&a.added_ns().abs()));
        }
    }

    /// How many occurrences its parts' times are to be multiplied by.
    fn occurrences(&self) -> f64 {
        match self.aspect {
            Aspect::Gone => self.before.count * self.scale,
            _ => self.after.count,
        }
    }
}

fn pair_up<K: Ord + Copy>(
    before: &BTreeMap<K, f64>,
    after: &BTreeMap<K, f64>,
) -> impl Iterator<Item = (K, f64, f64)> {
    let time = |times: &BTreeMap<K, f64>, key| times.get(&key).copied().unwrap_or(0.0);
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()).copied());
    keys.into_iter().map(move |key| (key, time(before, key), time(after, key)))
}

/// Puts first what is the source of a change, rather than what merely contains it.
pub(super) fn rank(changes: &mut Vec<Change>) {
    drop_echoes(changes);
    let listed = changes.iter().filter(|change| !change.is_wait);
    let listed = BTreeSet::from_iter(listed.map(|it| (Some(it.key.kind), it.key.name.clone())));
    for change in changes.iter_mut().filter(|change| change.aspect == Aspect::Length) {
        let parts = change.parts.iter().filter(|it| listed.contains(&(it.kind, it.name.clone())));
        let elsewhere: f64 = parts.map(Part::added_ns).sum();
        let own_added = toward_zero(change.added, elsewhere * change.occurrences());
        // The small rest of a container is mostly the side effects of its parts.
        let is_source = own_added.abs() > change.added.abs() * LEAST_OWN_SHARE;
        change.own_added = if is_source { own_added } else { 0.0 };
    }
    let in_code = |task: &Change| -> f64 {
        let code = changes.iter().filter(|change| {
            let is_code = matches!(
                change.key.kind,
                Kind::Span
                    | Kind::SystemCall
                    | Kind::SystemCallCpu
                    | Kind::KernelCall
                    | Kind::Function
            );
            is_code && !change.is_wait && change.key.unit == task.key.unit
        });
        code.map(|change| change.own_added).filter(|added| added * task.added > 0.0).sum()
    };
    let of_tasks = changes.iter().map(|change| match change.key.kind {
        // A task contains its code, which says more wherever it accounts for a good part.
        Kind::Task if in_code(change).abs() > change.added.abs() * LEAST_OWN_SHARE => 0.0,
        _ => change.own_added,
    });
    for (own_added, change) in Vec::from_iter(of_tasks).into_iter().zip(changes.iter_mut()) {
        change.own_added = own_added;
    }
    // Where the whole got slower, what got faster is not what the user looks for first.
    let costs =
        changes.iter().filter(|it| it.key.kind != Kind::Event && !it.is_wait && !it.is_load);
    let net: f64 = costs.map(|change| change.own_added).sum();
    let tier = |it: &Change| {
        (
            it.key.kind == Kind::Event,
            it.is_wait || it.is_load,
            it.key.unit.clone(),
            it.added * net < 0.0,
        )
    };
    changes.sort_by(|a, b| {
        let size = |change: &Change| (change.own_added.abs(), change.added.abs());
        tier(a)
            .cmp(&tier(b))
            .then(size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal))
    });
}

/// Drops what only repeats another change: the samples in a span or call that is listed, and what comes or
/// goes with the new or vanished call around it.
fn drop_echoes(changes: &mut Vec<Change>) {
    let mut within = BTreeMap::<_, f64>::new();
    let mut spans = BTreeSet::new();
    for change in changes.iter() {
        if matches!(change.key.kind, Kind::Span | Kind::SystemCall) && change.compares_means() {
            spans.insert(change.key.name.clone());
        }
        let is_whole = matches!(change.aspect, Aspect::New | Aspect::Gone);
        for part in change.parts.iter().filter(|_| is_whole) {
            *within.entry((part.kind, part.name.clone())).or_default() +=
                part.added_ns() * change.occurrences();
        }
    }
    changes.retain_mut(|change| {
        let Key { kind, name, .. } = &change.key;
        let inside = within.get(&(Some(*kind), name.clone())).copied().unwrap_or(0.0);
        change.own_added = toward_zero(change.added, inside);
        let is_inside = inside != 0.0 && change.own_added.abs() < change.added.abs() / 10.0;
        let is_span = matches!(kind, Kind::Function | Kind::SystemCallCpu) && spans.contains(name);
        !is_inside && !is_span
    });
}

/// `whole` without `part`, but between 0 and `whole`.
fn toward_zero(whole: f64, part: f64) -> f64 {
    (whole - part).clamp(whole.min(0.0), whole.max(0.0))
}
