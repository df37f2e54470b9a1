//! Samples, merged where their task and stack are the same.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::profile::Profile;
use crate::sample::{Sample, Site};

/// A number of samples, and the events that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub samples: u64,
    pub period: u64,
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
    }
}

impl Count {
    pub(crate) fn of(sample: &Sample<'_>) -> Self {
        Self { samples: 1, period: sample.period }
    }
}

/// What tells samples apart, beyond their task and their stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    /// The event's place in its group, where a group shares a table.
    pub member: usize,
    /// The nearest caller that matches a pattern.
    pub parent: Option<Rc<str>>,
    /// A tracepoint's fields, as text.
    pub trace: Option<Rc<str>>,
    pub data_address: Option<u64>,
    /// The number of the instruction and the data that it touched.
    pub touch: Option<u32>,
}

/// The type that an instruction touched: alone, with the offset in it, and with the cache line.
pub type TypeNames = [String; 3];

/// The samples of one task at one stack.
#[derive(Clone, Debug)]
pub struct Stack {
    pub comm: Rc<str>,
    pub pid: i32,
    pub tid: i32,
    pub cpu: Option<u32>,
    /// Where they hit.
    pub site: Rc<Site>,
    pub count: Count,
    pub labels: Labels,
    sites: Vec<Rc<Site>>,
}

/// One function of a stack.
#[derive(Clone, Copy, Debug)]
pub struct Level<'a> {
    pub site: &'a Rc<Site>,
    /// Which of the site's inlined functions, if not the real one.
    pub inlined: Option<usize>,
}

impl<'a> Level<'a> {
    pub fn function(&self) -> Option<&'a str> {
        self.inlined
            .map(|index| &self.site.inlined[index])
            .or(self.site.symbol.as_ref())
            .map(|name| &**name)
    }

    /// The function as a report names it.
    pub fn label(&self) -> String {
        match (self.function(), self.inlined) {
            (Some(name), Some(_)) => format!("{name} (inlined)"),
            (Some(name), None) => name.to_owned(),
            (None, _) => format!("{:#018x}", self.site.offset),
        }
    }
}

impl Stack {
    /// The functions, innermost first.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = Level<'_>> {
        self.sites.iter().flat_map(|site| {
            (0..site.inlined.len())
                .map(Some)
                .chain([None])
                .map(move |inlined| Level { site, inlined })
        })
    }
}

/// The samples of one event.
#[derive(Debug, Default)]
pub struct StackCounts {
    stacks: Vec<Stack>,
    /// Of each member of the group.
    totals: Vec<Count>,
    pub(super) types: FxHashMap<u32, TypeNames>,
    labels: FxHashMap<Labels, u32>,
    names: FxHashMap<Rc<str>, u32>,
    index: FxHashMap<Vec<u32>, usize>,
    key: Vec<u32>,
}

impl StackCounts {
    pub fn add(&mut self, sample: &Sample<'_>) {
        self.add_labelled(sample, Labels::default());
    }

    pub fn add_labelled(&mut self, sample: &Sample<'_>, labels: Labels) {
        let next = self.labels.len() as u32;
        let label = *self.labels.entry(labels.clone()).or_insert(next);
        self.add_to_total(sample, labels.member);
        let name = self.names.get(sample.comm).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.insert(sample.comm.into(), number);
            number
        });
        self.key.clear();
        self.key.extend([
            name,
            label,
            sample.tid.cast_unsigned(),
            sample.cpu.unwrap_or(0),
            sample.frame.site.id,
        ]);
        self.key.extend(sample.stack.iter().map(|frame| frame.site.id));
        let index =
            self.index.get(&self.key).copied().unwrap_or_else(|| self.add_stack(sample, labels));
        self.stacks[index].count += Count::of(sample);
    }

    fn add_stack(&mut self, sample: &Sample<'_>, labels: Labels) -> usize {
        self.index.insert(self.key.clone(), self.stacks.len());
        self.stacks.push(Stack {
            comm: sample.comm.into(),
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            site: sample.frame.site.clone(),
            count: Count::default(),
            labels,
            sites: sample.stack.iter().map(|frame| frame.site.clone()).collect(),
        });
        self.stacks.len() - 1
    }

    /// Adds a sample to the total only.
    pub fn add_hidden(&mut self, sample: &Sample<'_>) {
        self.add_to_total(sample, 0);
    }

    /// Adds a sample of a group's member to its total only.
    pub fn add_to_total(&mut self, sample: &Sample<'_>, member: usize) {
        self.hold_members(member + 1);
        self.totals[member] += Count::of(sample);
    }

    /// Makes room for so many members of a group, with or without samples.
    pub fn hold_members(&mut self, count: usize) {
        self.totals.resize(count.max(self.totals.len()), Count::default());
    }

    /// Gives a name to each touch that has none yet.
    pub fn name_types(&mut self, name: impl Fn(u32) -> TypeNames) {
        for touch in self.stacks.iter().filter_map(|stack| stack.labels.touch) {
            self.types.entry(touch).or_insert_with(|| name(touch));
        }
    }

    /// Some of the stacks, with the totals of all. No samples can be added to the result.
    pub fn only(&self, is_wanted: impl FnMut(&&Stack) -> bool) -> Self {
        Self {
            stacks: self.stacks.iter().filter(is_wanted).cloned().collect(),
            totals: self.totals.clone(),
            types: self.types.clone(),
            ..Self::default()
        }
    }

    /// Lets old samples fade: periods shrink by an eighth, and stacks that have faded away go.
    pub fn decay(&mut self) {
        const FAINTEST_SHARE: u64 = 100_000;
        let faintest =
            Vec::from_iter(self.totals.iter().map(|total| total.period / FAINTEST_SHARE));
        let mut keys = Vec::from_iter(self.index.drain());
        keys.sort_unstable_by_key(|(_, index)| *index);
        self.totals.iter_mut().for_each(|total| total.period = 0);
        for (mut stack, (key, _)) in std::mem::take(&mut self.stacks).into_iter().zip(keys) {
            stack.count.period -= stack.count.period.div_ceil(8);
            if stack.count.period > faintest[stack.labels.member] {
                self.totals[stack.labels.member].period += stack.count.period;
                self.index.insert(key, self.stacks.len());
                self.stacks.push(stack);
            }
        }
    }

    pub fn stacks(&self) -> &[Stack] {
        &self.stacks
    }

    /// Of the event, or of the group's leader.
    pub fn total(&self) -> Count {
        self.totals.first().copied().unwrap_or_default()
    }

    pub fn totals(&self) -> &[Count] {
        &self.totals
    }
}

/// The samples of each event.
#[derive(Debug, Default)]
pub struct EventCounts(Vec<StackCounts>);

impl EventCounts {
    /// Adds the samples that `profile` has ready. With `counts_hidden`, those that are not accepted
    /// still count in the total.
    pub fn take(
        &mut self,
        profile: &mut Profile,
        accepts: impl Fn(&Sample<'_>) -> bool,
        counts_hidden: bool,
    ) {
        while let Some(sample) = profile.next_sample() {
            if accepts(&sample) {
                self.of(sample.event_index).add(&sample);
            } else if counts_hidden {
                self.of(sample.event_index).add_hidden(&sample);
            }
        }
    }

    pub fn of(&mut self, event: usize) -> &mut StackCounts {
        if self.0.len() <= event {
            self.0.resize_with(event + 1, StackCounts::default);
        }
        &mut self.0[event]
    }

    pub fn name_types(&mut self, name: impl Fn(u32) -> TypeNames) {
        self.0.iter_mut().for_each(|counts| counts.name_types(&name));
    }

    pub fn decay(&mut self) {
        self.0.iter_mut().for_each(StackCounts::decay);
    }

    /// The events that have samples to show, by index.
    pub fn sampled(&self) -> impl Iterator<Item = (usize, &StackCounts)> {
        self.0.iter().enumerate().filter(|(_, counts)| !counts.stacks().is_empty())
    }
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
