//! Counts events without sampling them.

use std::time::Duration;

use linux_perf_event_reader::AttrFlags;

use super::open::{Adjustment, open_all};
use super::scope::Scope;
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
    pub readings: Vec<(EventSpec, Option<Reading>)>,
    pub elapsed: Duration,
    /// The command's user and system time.
    pub cpu_times: Option<[Duration; 2]>,
}

/// Open counters.
pub struct Counters {
    /// No descriptors stand for an event that the machine lacks.
    events: Vec<(EventSpec, Vec<Descriptor>)>,
    adjustments: Vec<Adjustment>,
    starts_by_itself: bool,
}

impl Counters {
    /// Opens the events, stopped. With `inherit` they count new threads and children too.
    pub fn open(events: Vec<EventSpec>, scope: &Scope, inherit: bool) -> Result<Self> {
        let spots: Vec<_> = if scope.is_by_cpu() {
            scope.cpus()?.into_iter().map(|cpu| (None, Some(cpu))).collect()
        } else {
            scope.threads()?.into_iter().map(|thread| (thread, None)).collect()
        };
        let starts_by_itself = matches!(scope, Scope::Command(_));
        let mut counters = Self { events: Vec::new(), adjustments: Vec::new(), starts_by_itself };
        for mut event in events {
            event.attr.read_format = read_format::TIME_ENABLED | read_format::TIME_RUNNING;
            event.attr.flags |= AttrFlags::DISABLED;
            event.attr.flags.set(AttrFlags::INHERIT, inherit && !scope.is_by_cpu());
            event.attr.flags.set(AttrFlags::ENABLE_ON_EXEC, starts_by_itself);
            let opened = match open_all(&mut event, &spots, &mut counters.adjustments) {
                Err(Error::Unsupported(_)) => Vec::new(),
                opened => opened?,
            };
            counters
                .events
                .push((event, opened.into_iter().map(|(_, descriptor)| descriptor).collect()));
        }
        Ok(counters)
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
        Ok(self
            .events
            .iter()
            .flat_map(|(_, descriptors)| descriptors)
            .try_for_each(|event| event.set_enabled(enabled))?)
    }

    /// Each event as it was opened, and its count so far; `None` if the machine lacks it.
    pub fn read(&self) -> Result<Vec<(&EventSpec, Option<Reading>)>> {
        let mut readings = Vec::new();
        for (event, descriptors) in &self.events {
            let mut sum = Reading::default();
            for descriptor in descriptors {
                let [value, enabled, running] = descriptor.read()?;
                sum.value += (u128::from(value) * u128::from(enabled))
                    .checked_div(running.into())
                    .unwrap_or(0) as u64;
                sum.enabled_ns += enabled;
                sum.running_ns += running;
            }
            readings.push((event, (!descriptors.is_empty()).then_some(sum)));
        }
        Ok(readings)
    }
}
