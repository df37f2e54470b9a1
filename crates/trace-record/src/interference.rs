//! Notices when another program clears a buffer that is being recorded, or changes what it traces.
//!
//! Clearing resets the buffer's counters too, so they cannot show it until something has been read.
//! But `echo > FILE` truncates the file, and that gives it a new modification time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tracefs::{EventName, Instance};

use crate::Result;
use crate::ring_buffers::RingBuffers;

/// Writing one of these empties the buffer, or swaps it away.
const EMPTYING_FILES: [&str; 4] = ["trace", "trace_clock", "snapshot", "buffer_subbuf_size_kb"];
/// A value that was put back still leaves a new time on these.
const REWRITTEN_FILES: [&str; 2] = ["set_event", "tracing_cpumask"];
/// Lists that limit the trace once they have an entry.
const LIMITING_FILES: [&str; 4] =
    ["set_event_pid", "set_ftrace_pid", "set_ftrace_filter", "set_graph_function"];
/// Settings that decide what a tracer records.
const TRACER_FILES: [&str; 3] =
    ["max_graph_depth", "tracing_thresh", "/proc/sys/kernel/ftrace_enabled"];
/// Each event's filter is a file of its own, so only so many are compared.
const MOST_FILTERS: usize = 32;

/// The value of a list that limits nothing. Only a change from it counts.
const OPEN: &str = "open";

fn modified(instance: &Instance, file: &str) -> Option<SystemTime> {
    instance.path().join(file).metadata().and_then(|found| found.modified()).ok()
}

/// When each of the files that empty a buffer on `cpus` was last written.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClearTimes(Vec<Option<SystemTime>>);

impl ClearTimes {
    pub fn of(instance: &Instance, cpus: &[u32]) -> Self {
        let whole = EMPTYING_FILES.iter().map(|file| modified(instance, file));
        let own = cpus.iter().map(|cpu| modified(instance, &format!("per_cpu/cpu{cpu}/trace")));
        Self(whole.chain(own).collect())
    }
}

/// Tells one CPU's reader whether events have left the buffer in another way.
pub struct GapWatch {
    instance: Instance,
    cpu: u32,
    times: ClearTimes,
    /// The kernel's count of read events, less this reader's own. It wraps on a 32-bit kernel.
    read_by_others: u32,
    pub was_cleared: bool,
}

impl GapWatch {
    pub fn new(instance: &Instance, cpu: u32) -> Result<Self> {
        let (times, read_by_others) =
            (ClearTimes::of(instance, &[cpu]), instance.stats(cpu)?.read as u32);
        Ok(Self { instance: instance.clone(), cpu, times, read_by_others, was_cleared: false })
    }

    /// Whether there is a gap since the last look. `read` is all that this reader has taken.
    pub fn has_gap(&mut self, read: Option<u64>) -> Result<bool> {
        let times = ClearTimes::of(&self.instance, &[self.cpu]);
        let mut is_cleared = std::mem::replace(&mut self.times, times) != self.times;
        let mut taken = 0;
        if let Some(read) = read {
            let now = (self.instance.stats(self.cpu)?.read as u32).wrapping_sub(read as u32);
            taken =
                now.wrapping_sub(std::mem::replace(&mut self.read_by_others, now)).cast_signed();
            // The kernel also clears by itself, when an event that was enabled is removed.
            is_cleared |= taken < 0;
        }
        self.was_cleared |= is_cleared;
        Ok(is_cleared || taken > 0)
    }
}

/// What a recording's buffers trace, and when they were last cleared.
#[derive(Serialize, Deserialize)]
pub struct Fingerprint(Vec<BufferState>);

#[derive(Serialize, Deserialize)]
struct BufferState {
    times: ClearTimes,
    tracer: String,
    /// A new tracer empties the buffer, but the kernel takes one only once the recorder is dead.
    tracer_time: Option<SystemTime>,
    events: BTreeSet<String>,
    /// By file.
    settings: BTreeMap<String, String>,
}

impl Fingerprint {
    pub fn of(rings: &RingBuffers) -> Result<Self> {
        rings
            .instances()
            .map(|instance| BufferState::of(instance, &rings.cpus))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Whether all that a buffer held may be gone since `before`.
    pub fn is_cleared_since(&self, before: &Self) -> bool {
        self.0.len() != before.0.len()
            || self.0.iter().zip(&before.0).any(|(now, then)| {
                now.is_cleared_since(then) || now.tracer_time != then.tracer_time
            })
    }

    /// For each buffer, a sentence for each change that has cost it events.
    /// `cleared` says what else is known of a buffer.
    pub fn changes_since(
        &self,
        before: &Self,
        rings: &RingBuffers,
        cleared: impl Fn(usize) -> bool,
    ) -> Vec<Changes> {
        let states = self.0.iter().zip(&before.0).zip(rings.instances()).enumerate();
        states
            .map(|(index, ((now, then), instance))| {
                now.changes_since(then, instance, cleared(index))
            })
            .collect()
    }
}

pub struct Changes {
    pub sentences: Vec<String>,
    /// The buffer traces less than it did, so its data lacks events up to its end.
    pub is_narrowed: bool,
}

impl BufferState {
    fn of(instance: &Instance, cpus: &[u32]) -> Result<Self> {
        let (events, tracer) = (instance.enabled_events()?, instance.tracer()?);
        let filter_of =
            |event: &EventName| format!("events/{}/{}/filter", event.system, event.name);
        let filters = events.iter().take(MOST_FILTERS).map(filter_of);
        let for_tracers =
            TRACER_FILES.iter().filter(|_| tracer != "nop").map(|file| (*file).to_owned());
        let files = ["tracing_cpumask", "options/markers"]
            .map(String::from)
            .into_iter()
            .chain(for_tracers)
            .chain(filters);
        let mut settings: BTreeMap<_, _> =
            files.filter_map(|file| instance.read(&file).ok().map(|value| (file, value))).collect();
        for file in &LIMITING_FILES[..if tracer == "nop" { 1 } else { LIMITING_FILES.len() }] {
            // Their entries come and go with tasks and modules.
            let is_open = instance.entries(file)?.iter().all(|entry| entry == "no pid");
            settings.insert((*file).to_owned(), if is_open { OPEN } else { "" }.to_owned());
        }
        for file in REWRITTEN_FILES {
            *settings.entry(file.to_owned()).or_default() +=
                &format!("{:?}", modified(instance, file));
        }
        let events = events.iter().map(ToString::to_string).collect();
        Ok(Self {
            times: ClearTimes::of(instance, cpus),
            tracer,
            tracer_time: modified(instance, "current_tracer"),
            events,
            settings,
        })
    }

    fn is_cleared_since(&self, then: &Self) -> bool {
        self.times != then.times || self.tracer != then.tracer
    }

    fn changes_since(&self, then: &Self, instance: &Instance, is_cleared: bool) -> Changes {
        let mut sentences = Vec::new();
        let disabled: Vec<_> = then.events.difference(&self.events).collect();
        if let Some(first) = disabled.first() {
            let more = if disabled.len() > 1 {
                format!(" and {} more", disabled.len() - 1)
            } else {
                String::new()
            };
            sentences.push(format!("another program disabled {first}{more} in {instance} in mid-recording, so later hits are missing"));
        }
        for (file, old) in then.settings.iter().filter(|(_, old)| !old.is_empty()) {
            if self.settings.get(file).is_some_and(|new| new != old) {
                sentences.push(format!("another program changed {file} of {instance} in mid-recording, so later events may be missing"));
            }
        }
        let is_narrowed = !sentences.is_empty();
        if is_cleared || self.is_cleared_since(then) {
            sentences.insert(
                0,
                format!("{instance} was cleared in mid-recording, so its unread events are lost"),
            );
        }
        Changes { sentences, is_narrowed }
    }
}

/// When each buffer's `tracing_on` was last written.
pub struct SwitchTimes(Vec<Option<SystemTime>>);

impl SwitchTimes {
    pub fn of(rings: &RingBuffers) -> Self {
        Self(rings.instances().map(|instance| modified(instance, "tracing_on")).collect())
    }

    /// A sentence for each buffer that is on, but may not have been all along.
    pub fn pauses(&self, rings: &RingBuffers) -> Vec<String> {
        let switched = rings.instances().zip(&self.0).filter(|(instance, then)| {
            modified(instance, "tracing_on") != **then && matches!(instance.is_on(), Ok(true))
        });
        let sentence = |(instance, _)| {
            format!(
                "another program switched {instance} on in mid-recording, so any time that it was off has no events"
            )
        };
        switched.map(sentence).collect()
    }
}
