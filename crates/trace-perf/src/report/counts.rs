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

/// The samples of one task at one stack.
#[derive(Debug)]
pub struct Stack {
    pub comm: Rc<str>,
    pub pid: i32,
    pub tid: i32,
    pub cpu: Option<u32>,
    /// Where they hit.
    pub site: Rc<Site>,
    pub count: Count,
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
    total: Count,
    names: FxHashMap<Rc<str>, u32>,
    index: FxHashMap<Vec<u32>, usize>,
    key: Vec<u32>,
}

impl StackCounts {
    pub fn add(&mut self, sample: &Sample<'_>) {
        let name = self.names.get(sample.comm).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.insert(sample.comm.into(), number);
            number
        });
        self.key.clear();
        self.key.extend([
            name,
            sample.tid.cast_unsigned(),
            sample.cpu.unwrap_or(0),
            sample.frame.site.id,
        ]);
        self.key.extend(sample.stack.iter().map(|frame| frame.site.id));
        let index = self.index.get(&self.key).copied().unwrap_or_else(|| self.add_stack(sample));
        self.stacks[index].count += Count::of(sample);
        self.total += Count::of(sample);
    }

    fn add_stack(&mut self, sample: &Sample<'_>) -> usize {
        self.index.insert(self.key.clone(), self.stacks.len());
        self.stacks.push(Stack {
            comm: sample.comm.into(),
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            site: sample.frame.site.clone(),
            count: Count::default(),
            sites: sample.stack.iter().map(|frame| frame.site.clone()).collect(),
        });
        self.stacks.len() - 1
    }

    /// Adds a sample to the total only.
    pub fn add_hidden(&mut self, sample: &Sample<'_>) {
        self.total += Count::of(sample);
    }

    /// Lets old samples fade: periods shrink by an eighth, and stacks that have faded away go.
    pub fn decay(&mut self) {
        const FAINTEST_SHARE: u64 = 100_000;
        let faintest = self.total.period / FAINTEST_SHARE;
        let mut keys = Vec::from_iter(self.index.drain());
        keys.sort_unstable_by_key(|(_, index)| *index);
        self.total.period = 0;
        for (mut stack, (key, _)) in std::mem::take(&mut self.stacks).into_iter().zip(keys) {
            stack.count.period -= stack.count.period.div_ceil(8);
            if stack.count.period > faintest {
                self.total.period += stack.count.period;
                self.index.insert(key, self.stacks.len());
                self.stacks.push(stack);
            }
        }
    }

    pub fn stacks(&self) -> &[Stack] {
        &self.stacks
    }

    pub fn total(&self) -> Count {
        self.total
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
            if self.0.len() <= sample.event_index {
                self.0.resize_with(sample.event_index + 1, StackCounts::default);
            }
            if accepts(&sample) {
                self.0[sample.event_index].add(&sample);
            } else if counts_hidden {
                self.0[sample.event_index].add_hidden(&sample);
            }
        }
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
