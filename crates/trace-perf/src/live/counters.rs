//! Counts events without sampling them.

use std::collections::BTreeMap;
use std::time::Duration;

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE};

use super::open::{Adjustment, Spot, open_all};
use super::pmu::Pmu;
use super::scope::{Hotplug, Scope};
use super::spec::EventSpec;
use super::sys::Descriptor;
use crate::attr::read_format;
use crate::error::{Error, Result};

/// One event's count, summed over its threads or CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The count. Where events took turns on a counter, it is scaled up to the whole time.
    pub value: u64,
    /// How long the event was meant to count.
    pub enabled_ns: u64,
    /// How long it had a counter.
    pub running_ns: u64,
}

/// What one run measured.
#[doc(hidden)]
pub struct CountedRun {
    /// The thread or the CPU, if counts are told apart.
    pub part: Option<String>,
    pub readings: Vec<(EventSpec, Option<Reading>)>,
    pub elapsed: Duration,
    /// The command's user and system time.
    pub cpu_times: Option<[Duration; 2]>,
    pub missed_cpus: Vec<u32>,
}

/// What counts are told apart by.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    #[default]
    None,
    Threads,
    Cpus,
}

/// Each event as it was opened, and its count; `None` if the machine lacks it.
type Readings<'a> = Vec<(&'a EventSpec, Option<Reading>)>;

/// Open counters.
pub struct Counters {
    /// Each event that was asked for, as one part for each kind of core.
    events: Vec<Vec<Part>>,
    adjustments: Vec<Adjustment>,
    starts_by_itself: bool,
    /// `None` if no event is bound to a CPU.
    hotplug: Option<Hotplug>,
    /// What each descriptor read when counts were last taken, by its event's place and its spot.
    taken: BTreeMap<(usize, Spot), [u64; 3]>,
}

/// No descriptors stand for an event that the machine lacks.
type Part = (EventSpec, Vec<(Spot, Descriptor)>);

/// A descriptor's thread, and its count, time enabled and time running.
type RawReading = (Option<u32>, [u64; 3]);

impl Counters {
    /// Opens the events, stopped. With `inherit` they count new threads and children too.
    ///
    /// On a machine with several kinds of core, a hardware event becomes one for each kind.
    pub fn open(events: Vec<EventSpec>, scope: &Scope, inherit: bool) -> Result<Self> {
        let (threads, cpus, units) = (scope.threads()?, scope.cpus()?, Pmu::all());
        let starts_by_itself = matches!(scope, Scope::Command(_));
        let mut counters = Self {
            events: Vec::new(),
            adjustments: Vec::new(),
            starts_by_itself,
            hotplug: None,
            taken: BTreeMap::new(),
        };
        let mut leader = 0;
        for mut event in events {
            event.attr.read_format = read_format::TIME_ENABLED | read_format::TIME_RUNNING;
            event.attr.flags |= AttrFlags::DISABLED;
            event.attr.flags.set(AttrFlags::INHERIT, inherit && !scope.is_by_cpu());
            event.attr.flags.set(AttrFlags::ENABLE_ON_EXEC, starts_by_itself);
            let parts = for_each_kind_of_core(event, &units);
            // The kernel gives an event that is bound to a CPU to that CPU's unit.
            let mut places = vec![None];
            if scope.is_by_cpu() || parts.len() > 1 {
                places = cpus.iter().copied().map(Some).collect();
                counters.hotplug.get_or_insert_with(|| Hotplug::new(scope));
            }
            let spots =
                threads.iter().flat_map(|&thread| places.iter().map(move |&cpu| (thread, cpu)));
            let spots: Vec<_> = spots.collect();
            let is_member = parts[0].grouping.is_member;
            let mut opened = Vec::new();
            for mut part in parts {
                // The first event that the machine has stands in for a leader that it lacks.
                let group =
                    &counters.events[if is_member { leader } else { counters.events.len() }..];
                let mut leaders = group.iter().flatten();
                let leader = leaders.find(|(event, opened)| {
                    !opened.is_empty() && (event.cpus == part.cpus || part.cpus.is_none())
                });
                let leader = leader.map(|(_, opened)| opened);
                let descriptors =
                    match open_all(&mut part, &spots, leader, &mut counters.adjustments) {
                        Err(Error::Unsupported(_)) => Vec::new(),
                        descriptors => descriptors?,
                    };
                opened.push((part, descriptors));
            }
            if !is_member {
                leader = counters.events.len();
            }
            counters.events.push(opened);
        }
        Ok(counters)
    }

    /// The CPUs that have come online since the start, and are not counted. Ask often: one that
    /// goes offline and comes back between two calls is not noticed.
    pub fn missed_cpus(&mut self) -> &[u32] {
        self.hotplug.as_mut().map_or(&[], |hotplug| {
            hotplug.poll();
            hotplug.missed()
        })
    }

    /// How what is counted differs from what was asked for.
    pub fn adjustments(&self) -> &[Adjustment] {
        &self.adjustments
    }

    /// Starts counting. A [`Scope::Command`] starts at its `exec` instead.
    pub fn start(&self) -> Result<()> {
        if self.starts_by_itself { Ok(()) } else { self.set_enabled(true) }
    }

    /// Stops counting.
    pub fn stop(&self) -> Result<()> {
        self.set_enabled(false)
    }

    fn set_enabled(&self, enabled: bool) -> Result<()> {
        let mut descriptors = self.events.iter().flatten().flat_map(|(_, opened)| opened);
        Ok(descriptors.try_for_each(|(_, descriptor)| descriptor.set_enabled(enabled))?)
    }

    /// Each event as it was opened, and its count so far; `None` if the machine lacks it.
    pub fn read(&self) -> Result<Vec<(&EventSpec, Option<Reading>)>> {
        Ok(self.sum(&self.read_all()?, |_| true))
    }

    /// The threads or the CPUs that are counted; a single `None` if they are not told apart.
    #[doc(hidden)]
    pub fn parts(&self, split: Split) -> Vec<Option<u32>> {
        let spots = self.events.iter().flatten().flat_map(|(_, opened)| opened);
        let mut parts =
            std::collections::BTreeSet::from_iter(spots.map(|(spot, _)| split.part_of(*spot)));
        if parts.is_empty() {
            parts.insert(None);
        }
        parts.into_iter().collect()
    }

    /// For each of [`Self::parts`], the counts since the last call.
    #[doc(hidden)]
    pub fn take(&mut self, split: Split) -> Result<Vec<Readings<'_>>> {
        let mut words = self.read_all()?;
        for (key, now) in &mut words {
            let before = self.taken.insert(*key, *now).unwrap_or_default();
            *now = [0, 1, 2].map(|index| now[index].saturating_sub(before[index]));
        }
        let sum = |part| self.sum(&words, |spot| split.part_of(spot) == part);
        Ok(self.parts(split).into_iter().map(sum).collect())
    }

    fn read_all(&self) -> Result<BTreeMap<(usize, Spot), [u64; 3]>> {
        let mut words = BTreeMap::new();
        for (place, (_, opened)) in self.events.iter().flatten().enumerate() {
            for (spot, descriptor) in opened {
                words.insert((place, *spot), descriptor.read()?);
            }
        }
        Ok(words)
    }

    fn sum(
        &self,
        words: &BTreeMap<(usize, Spot), [u64; 3]>,
        counts: impl Fn(Spot) -> bool,
    ) -> Readings<'_> {
        let (mut readings, mut places) = (Vec::new(), 0..);
        for parts in &self.events {
            let raw = parts.iter().zip(&mut places).map(|((_, opened), place)| {
                let spots = opened.iter().map(|(spot, _)| *spot).filter(|spot| counts(*spot));
                Vec::from_iter(spots.map(|spot| (spot.0, words[&(place, spot)])))
            });
            let raw = Vec::from_iter(raw);
            for ((event, opened), mut sum) in parts.iter().zip(scaled(&raw)) {
                // A pinned event that found no counter reads as nothing, which is no count of 0.
                if sum.enabled_ns == 0 && event.attr.flags.contains(AttrFlags::PINNED) {
                    sum.enabled_ns = 1;
                }
                readings.push((event, (!opened.is_empty()).then_some(sum)));
            }
        }
        readings
    }
}

impl Split {
    fn part_of(self, (thread, cpu): Spot) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Threads => thread,
            Self::Cpus => cpu,
        }
    }
}

/// A generic event that is not bound to a CPU counts on one kind of core only.
fn for_each_kind_of_core(event: EventSpec, units: &[Pmu]) -> Vec<EventSpec> {
    let cores = units.iter().filter(|unit| unit.is_of_cores() && unit.cpus().is_some());
    let is_generic = matches!(event.attr.kind, PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE);
    if !is_generic || cores.clone().count() < 2 {
        return vec![event];
    }
    let (name, modifiers) = event.name.split_once(':').unwrap_or((&event.name, ""));
    let part = |unit: &Pmu| EventSpec {
        name: format!("{}/{name}/{modifiers}", unit.name),
        cpus: unit.cpus(),
        ..event.clone()
    };
    cores.map(part).collect()
}

/// Sums each part of an event, and scales it up for the time in which it waited for a counter.
///
/// A thread's descriptor is enabled also while the thread runs on another's CPU. So the thread has
/// waited only for as long as none of its descriptors ran.
fn scaled(parts: &[Vec<RawReading>]) -> Vec<Reading> {
    let mut threads = BTreeMap::<u32, (u64, u64)>::new();
    for (thread, [_, enabled, running]) in parts.iter().flatten() {
        if let Some(times) = thread.map(|thread| threads.entry(thread).or_default()) {
            *times = (times.0.max(*enabled), times.1 + running);
        }
    }
    let add = |sum: Reading, &(thread, [value, enabled, running]): &RawReading| {
        let (whole, counted) = thread.map_or((enabled, running), |thread| threads[&thread]);
        let scale = |number| {
            let product = u128::from(number) * u128::from(whole.max(counted));
            product.checked_div(counted.into()).map(|scaled| scaled as u64)
        };
        Reading {
            value: sum.value + scale(value).unwrap_or(0),
            enabled_ns: sum.enabled_ns + scale(running).unwrap_or(enabled),
            running_ns: sum.running_ns + running,
        }
    };
    parts.iter().map(|part| part.iter().fold(Reading::default(), add)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generic_event_is_counted_on_each_kind_of_core() {
        let devices = tempfile::tempdir().unwrap();
        let units = [
            ("armv8_cortex_a53", "cpus", "0-3"),
            ("armv8_cortex_a72", "cpus", "4-5"),
            ("arm_cci", "cpumask", "0"),
        ];
        for (name, file, cpus) in units {
            let folder = devices.path().join(name);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("type"), "8\n").unwrap();
            std::fs::write(folder.join(file), cpus).unwrap();
        }
        let units = Pmu::all_in(devices.path());
        let parts =
            for_each_kind_of_core(EventSpec::new("cycles:u", PERF_TYPE_HARDWARE, 0), &units);
        let parts: Vec<_> =
            parts.iter().map(|part| (&*part.name, part.cpus.as_deref().unwrap())).collect();
        assert_eq!(
            parts,
            [
                ("armv8_cortex_a53/cycles/u", &[0, 1, 2, 3][..]),
                ("armv8_cortex_a72/cycles/u", &[4, 5][..])
            ]
        );
        assert_eq!(for_each_kind_of_core(EventSpec::new("cs", 1, 3), &units).len(), 1);
    }

    #[test]
    fn time_on_another_kind_of_core_is_not_scaled_up_but_time_without_a_counter_is() {
        let values =
            |parts: &[Vec<RawReading>]| Vec::from_iter(scaled(parts).iter().map(|sum| sum.value));
        let thread = Some(7);
        assert_eq!(
            values(&[vec![(thread, [30, 100, 25])], vec![(thread, [900, 100, 75])]]),
            [30, 900]
        );
        assert_eq!(
            values(&[vec![(thread, [30, 100, 25])], vec![(thread, [300, 100, 25])]]),
            [60, 600]
        );
        assert_eq!(values(&[vec![(None, [30, 100, 25]), (None, [5, 100, 100])]]), [125]);
    }
}
