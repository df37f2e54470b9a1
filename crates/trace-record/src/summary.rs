//! What a finished recording holds, and what it lacks.

use std::collections::BTreeMap;
use std::time::Duration;

use tracefs::EventName;

use crate::counts::Counts;
use crate::destination::Delivered;
use crate::event_names::EventNames;
use crate::limits::memory_kb;
use crate::losses::Losses;
use crate::ring_buffers::RingBuffers;
use crate::{Error, Notice, Notifier, Result};

/// Why a recording is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The command has ended with this status; 128 + N if signal N killed it.
    Exited(u8),
    /// It was stopped.
    Interrupted,
    /// Its duration has passed.
    TimeUp,
}

/// A recording whose file is finished.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Why it ended.
    pub ending: Ending,
    /// The process that ran the command.
    pub command_pid: Option<u32>,
    /// `system:name` of each event that a probe of the request made.
    pub probe_events: Vec<String>,
    #[doc(hidden)]
    pub file: Delivered,
    /// How long tracing was on; `None` for an extraction.
    #[doc(hidden)]
    pub elapsed: Option<Duration>,
    #[doc(hidden)]
    pub asked: Vec<Asked>,
    /// The buffers that hold events rather than latency text.
    #[doc(hidden)]
    pub buffers: Vec<BufferSummary>,
    /// Only the CPUs that lost events.
    #[doc(hidden)]
    pub losses: Vec<CpuLosses>,
    /// By `system:name`, the hits that each kernel probe missed.
    #[doc(hidden)]
    pub missed_hits: BTreeMap<String, u64>,
    /// What other programs did to the buffers, one sentence each. It may have cost events that
    /// [`Summary::lost`] cannot count.
    pub interference: Vec<String>,
    /// The lost events that the kernel still holds.
    #[doc(hidden)]
    pub left_in_kernel: u64,
    #[doc(hidden)]
    pub latency: Option<LatencySection>,
    /// What went wrong once tracing was on, which did not cost the file.
    #[doc(hidden)]
    pub failures: Vec<Error>,
}

#[doc(hidden)]
#[derive(Debug)]
pub struct BufferSummary {
    /// Its name in the file.
    pub name: String,
    pub events: u64,
    pub hits: BTreeMap<EventName, u64>,
}

/// What one CPU of one buffer lost.
#[doc(hidden)]
#[derive(Debug)]
pub struct CpuLosses {
    pub buffer: String,
    pub cpu: u32,
    /// Overwritten in, or turned away by, a full buffer.
    pub overflowed: u64,
    /// Taken by the kernel, but not stored.
    pub unsaved: u64,
    /// A size for each CPU's buffer that would have held them.
    pub advised_kb: u64,
}

/// What a latency tracer found.
#[doc(hidden)]
#[derive(Debug)]
pub struct LatencySection {
    pub tracer: String,
    /// `None` if it saw no section.
    pub length_us: Option<u64>,
    pub may_miss_longer: bool,
}

/// A tracer or a pattern of events that was asked for.
#[doc(hidden)]
#[derive(Debug)]
pub struct Asked {
    /// The buffer's name in the file.
    pub buffer: String,
    pub what: Subject,
}

#[doc(hidden)]
#[derive(Debug)]
pub enum Subject {
    Tracer(String),
    Events { pattern: String, events: Vec<EventName>, optional: bool },
}

impl Summary {
    /// The summary of a file, without what only a recording knows.
    pub(crate) fn new(
        file: Delivered,
        rings: &RingBuffers,
        names: &EventNames,
        counts: &[Counts],
        losses: &Losses,
    ) -> Self {
        let buffers = rings.binary.iter().zip(counts).map(|(ring, counts)| {
            let hits = counts.hits().filter_map(|(id, hits)| Some((names.name(id)?.clone(), hits)));
            BufferSummary { name: ring.name.clone(), events: counts.events, hits: hits.collect() }
        });
        let losing = losses.losing().map(|(buffer, cpu, account)| {
            let (ring, Counts { bytes, events, .. }) = (&rings.binary[buffer], &counts[buffer]);
            let overflowed = account.overrun + account.dropped;
            let lost_kb = overflowed * bytes.div_ceil(*events.max(&1)) / 1024;
            let affordable_kb = memory_kb() / 4 / rings.cpus.len() as u64;
            CpuLosses {
                buffer: ring.name.clone(),
                cpu,
                overflowed,
                unsaved: account.unsaved,
                advised_kb: size_to_hold(ring.size_kb, lost_kb, affordable_kb),
            }
        });
        Self {
            ending: Ending::Exited(0),
            command_pid: None,
            probe_events: Vec::new(),
            file,
            elapsed: None,
            asked: Vec::new(),
            buffers: buffers.collect(),
            losses: losing.collect(),
            missed_hits: BTreeMap::new(),
            interference: Vec::new(),
            left_in_kernel: losses.left_in_kernel(),
            latency: None,
            failures: Vec::new(),
        }
    }

    /// How many events were recorded.
    pub fn events(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.events).sum()
    }

    /// How many events are known to be lost.
    pub fn lost(&self) -> u64 {
        let in_buffers = self.losses.iter().map(|cpu| cpu.overflowed + cpu.unsaved);
        in_buffers.chain(self.missed_hits.values().copied()).sum()
    }

    /// `system:name` of each event that was asked for by name or pattern, or as a probe.
    #[doc(hidden)]
    pub fn asked_events(&self) -> Vec<String> {
        let events = self.asked.iter().flat_map(|asked| match &asked.what {
            Subject::Events { events, optional: false, .. } => &events[..],
            _ => &[],
        });
        events.map(ToString::to_string).collect()
    }
}

/// Fails with the first failure, which the others usually follow from, and tells of those.
pub(crate) fn first_failure(failures: Vec<Error>, notifier: &Notifier) -> Result<()> {
    let mut failures = failures.into_iter();
    let Some(first) = failures.next() else { return Ok(()) };
    failures.for_each(|failure| notifier.tell(Notice::AlsoFailed(failure)));
    Err(first)
}

/// Enough for all that was lost, if memory allows, and always a real step up.
fn size_to_hold(size_kb: u64, lost_kb: u64, affordable_kb: u64) -> u64 {
    (size_kb + lost_kb).next_power_of_two().min(affordable_kb).max(size_kb * 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advised_size_holds_what_was_lost_within_what_memory_allows() {
        assert_eq!(size_to_hold(1408, 9000, 1 << 20), 16384);
        assert_eq!(size_to_hold(1408, 1, 1 << 20), 2816);
        assert_eq!(size_to_hold(1408, 1 << 30, 65536), 65536);
    }
}
