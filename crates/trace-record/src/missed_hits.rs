//! The hits that the kernel's probes miss, as a return probe does when all its slots are taken.

use std::collections::BTreeMap;

use tracefs::{EventName, Tracefs};

/// The kernel's counts for some probes, by `system:name`.
pub struct MissedHits(BTreeMap<String, u64>);

impl MissedHits {
    /// The counts of the kernel probes among `events`, since each was defined.
    pub fn of(tracefs: &Tracefs, events: impl IntoIterator<Item = EventName>) -> Self {
        let mut counts = read(tracefs);
        if !counts.is_empty() {
            let events: Vec<_> = events.into_iter().map(|event| event.to_string()).collect();
            counts.retain(|name, _| events.contains(name));
        }
        Self(counts)
    }

    pub fn into_counts(self) -> BTreeMap<String, u64> {
        self.0
    }

    /// How much each count has grown.
    pub fn growth(&self, tracefs: &Tracefs) -> BTreeMap<String, u64> {
        let now = if self.0.is_empty() { BTreeMap::new() } else { read(tracefs) };
        let grown = |(name, before): (&String, &u64)| {
            Some((name.clone(), now.get(name)?.saturating_sub(*before)))
        };
        self.0.iter().filter_map(grown).collect()
    }
}

fn read(tracefs: &Tracefs) -> BTreeMap<String, u64> {
    let text = |file| tracefs.top().read(file).unwrap_or_default();
    parse(&text("kprobe_events"), &text("kprobe_profile"))
}

/// The profile leaves out each probe's group, but lists the same sites in the same order.
fn parse(definitions: &str, profile: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (definition, line) in definitions.lines().zip(profile.lines()) {
        let path = definition.split([':', ' ']).nth(1).and_then(|path| path.split_once('/'));
        let words: Vec<_> = line.split_whitespace().collect();
        if let (Some((group, name)), [listed, _, missed]) = (path, &words[..])
            && name == *listed
        {
            *counts.entry(format!("{group}:{name}")).or_default() += missed.parse().unwrap_or(0);
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sites_add_up_and_groups_stay_apart() {
        let definitions = "r10:a/nap f\nr10:a/nap g\np:b/nap f x=%di:u8\n";
        let counts = parse(definitions, "  nap  10  30\n  nap  1  2\n  nap  40  0\n");
        assert_eq!(Vec::from_iter(counts), [("a:nap".into(), 32), ("b:nap".into(), 0)]);
    }
}
