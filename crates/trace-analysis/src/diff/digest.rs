//! One recording, reduced to what a comparison needs.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{self, Key, Kind, Unit};
use super::series::{Id, Series};
use crate::calls::system_call_of;
use crate::chain::Chain;

/// The most names that are followed, so that names which never repeat cannot fill memory.
const MOST_NAMES: usize = 50_000;

/// One sample of a profile.
pub struct Sample<'a> {
    /// 0 in a profile without times.
    pub ts: u64,
    pub task: Option<&'a str>,
    pub function: Option<&'a str>,
    /// The program or library, after which code without a name is called.
    pub object: Option<&'a str>,
    /// The functions of its stack, innermost first.
    pub stack: &'a [&'a str],
    pub unit: &'a Unit,
    pub weight: u64,
}

#[derive(Debug, Default)]
pub struct Digest {
    /// The program that ran from the recording's start to its end, and its arguments.
    pub command: Option<(String, String)>,
    /// Whether its formats do not tell what was enabled, as in an imported text.
    pub lacks_unused_formats: bool,
    /// What was kept out of the recording, a sentence each.
    pub filters: Vec<String>,
    /// What it leaves out, a sentence each.
    pub warnings: BTreeSet<String>,
    pub(super) series: Vec<(Key, Series)>,
    ids: FxHashMap<Key, Id>,
    /// The names as they were met. They spare each occurrence the making of a key.
    met: FxHashMap<(Kind, Unit), FxHashMap<Box<str>, Id>>,
    times: Option<(u64, u64)>,
    /// The time in which some CPU's events were lost.
    pub(super) blind_ns: u64,
    /// What it would have shown, had it happened.
    pub(super) watched: FxHashSet<Key>,
    pub(super) watches_all_system_calls: bool,
    pub(super) watches_markers: bool,
    pub(super) markers: FxHashSet<Id>,
    /// The spans that cannot be trusted.
    pub(super) spoilt: FxHashSet<Key>,
}

impl Digest {
    /// The time from its first event to its last.
    pub fn length_ns(&self) -> u64 {
        self.times.map_or(0, |(first, last)| last - first)
    }

    pub fn is_empty(&self) -> bool {
        self.series.iter().all(|(_, series)| series.totals.count == 0)
    }

    /// Whether a task of this name ran.
    pub fn has_task(&self, name: &str) -> bool {
        let name = names::task(name);
        self.series.iter().any(|(key, _)| key.kind == Kind::Task && *key.name == *name)
    }

    pub fn has_span(&self, name: &str) -> bool {
        self.get(&Key::new(Kind::Span, name, &Unit::Nanoseconds)).is_some()
    }

    /// Counts a sample for its task and its function. The idle task's only mark the time.
    pub fn add_sample(&mut self, sample: &Sample<'_>) {
        let Sample { ts, task, unit, weight, .. } = *sample;
        self.pass(ts);
        if task.is_some_and(|task| names::is_idle(task) || names::is_recorder(task)) {
            return;
        }
        if let Some(task) = task {
            self.add_amount(Kind::Task, task, unit, ts, weight);
        }
        self.add_to_function(sample);
        self.add_to_system_call(sample.stack.iter().copied(), unit, ts, weight);
    }

    /// A new system call spreads its samples over many functions, none of which would stand out.
    pub(super) fn add_to_system_call<'a>(
        &mut self,
        stack: impl Iterator<Item = &'a str>,
        unit: &Unit,
        ts: u64,
        weight: u64,
    ) {
        if let Some(call) = stack.filter_map(system_call_of).last() {
            self.add_amount(Kind::SystemCallCpu, call, unit, ts, weight);
        }
    }

    pub(super) fn add_to_function(&mut self, sample: &Sample<'_>) -> Option<Id> {
        let Sample { ts, unit, weight, .. } = *sample;
        if let Some(function) = sample.function.filter(|name| *name != names::UNNAMED) {
            return self.add_amount(Kind::Function, function, unit, ts, weight);
        }
        let object = sample.object.and_then(|path| path.rsplit('/').next());
        let name = format!("[{}]", object.unwrap_or(names::UNNAMED).trim_matches(['[', ']']));
        self.add_amount(Kind::Function, &name, unit, ts, weight)
    }

    /// Counts a latency tracer's worst section.
    pub fn add_section(&mut self, tracer: &str, length_ns: u64, chain: &Chain) {
        let name = format!("worst {tracer} section");
        let Some(id) = self.id(Kind::Latency, &name, &Unit::Nanoseconds) else { return };
        let end = self.times.map_or(0, |(_, last)| last);
        self.add_occurrence(id, end, length_ns);
        for share in &chain.functions {
            // A part has no figures of its own, so it is not compared by itself.
            if let Some(part) = self.id(Kind::KernelCall, &share.function, &Unit::Nanoseconds) {
                let time = self.series[id].1.parts.entry(part).or_default();
                *time = time.saturating_add(share.total_ns);
            }
        }
    }

    /// Notes that the recording lasted at least until `ts`.
    #[inline]
    pub(super) fn pass(&mut self, ts: u64) {
        let (_, last) = self.times.get_or_insert((ts, ts));
        *last = ts.max(*last);
    }

    /// The time from the first event to `ts`, or to the last event if that is earlier.
    #[inline]
    pub(super) fn since_start(&self, ts: u64) -> u64 {
        self.times.map_or(0, |(first, last)| ts.min(last).saturating_sub(first))
    }

    /// `None` once there are too many names.
    pub(super) fn id(&mut self, kind: Kind, name: &str, unit: &Unit) -> Option<Id> {
        let met = self.met.entry((kind, unit.clone())).or_default();
        if let Some(&id) = met.get(name) {
            return Some(id);
        }
        let key = Key::new(kind, name, unit);
        let id = match self.ids.get(&key) {
            Some(&id) => id,
            None if self.series.len() < MOST_NAMES => {
                self.ids.insert(key.clone(), self.series.len());
                self.series.push((key, Series::default()));
                self.series.len() - 1
            }
            None => {
                self.warnings.insert(format!("only its first {MOST_NAMES} names are compared"));
                return None;
            }
        };
        if met.len() < MOST_NAMES {
            met.insert(name.into(), id);
        }
        Some(id)
    }

    #[inline]
    pub(super) fn add_occurrence(&mut self, id: Id, end: u64, length_ns: u64) -> &mut Series {
        let time = self.since_start(end);
        let series = &mut self.series[id].1;
        series.totals.add(length_ns);
        series.batches.add(length_ns);
        series.windows.add(time, 1);
        series
    }

    pub(super) fn add_amount(
        &mut self,
        kind: Kind,
        name: &str,
        unit: &Unit,
        ts: u64,
        amount: u64,
    ) -> Option<Id> {
        let id = self.id(kind, name, unit)?;
        self.add_amount_to(id, ts, amount);
        Some(id)
    }

    #[inline]
    pub(super) fn add_amount_to(&mut self, id: Id, ts: u64, amount: u64) {
        let time = self.since_start(ts);
        let series = &mut self.series[id].1;
        series.is_sampled = true;
        series.totals.add(amount);
        series.windows.add(time, amount);
    }

    /// Counts a task's time on a CPU, which is measured rather than sampled.
    pub(super) fn add_running(&mut self, task: &str, start: u64, end: u64) {
        let Some(id) = self.id(Kind::Task, task, &Unit::Nanoseconds) else { return };
        let (start, end) = (self.since_start(start), self.since_start(end));
        let series = &mut self.series[id].1;
        series.totals.add(end.saturating_sub(start));
        series.windows.add_time(start, end);
    }

    /// `None` if it never occurred.
    pub(super) fn get(&self, key: &Key) -> Option<&Series> {
        self.ids.get(key).map(|&id| &self.series[id].1).filter(|series| series.totals.count > 0)
    }

    pub(super) fn is_marker(&self, key: &Key) -> bool {
        self.ids.get(key).is_some_and(|id| self.markers.contains(id))
    }

    /// What has occurred.
    pub(super) fn occurred(&self) -> impl Iterator<Item = (&Key, &Series)> {
        self.series.iter().filter(|(_, series)| series.totals.count > 0).map(|(key, it)| (key, it))
    }

    /// Gives a task, and the nameless code of its program, a name that nothing here has.
    pub(super) fn rename_task(&mut self, old: &str, new: &str) {
        let [old_code, new_code] = [old, new].map(|name| format!("[{name}]"));
        for (id, (key, _)) in self.series.iter_mut().enumerate() {
            let name = match key.kind {
                Kind::Task | Kind::Wakeup if *key.name == *old => new,
                Kind::Function if *key.name == *old_code => &new_code,
                _ => continue,
            };
            self.ids.remove(key);
            key.name = name.into();
            self.ids.insert(key.clone(), id);
        }
    }
}
