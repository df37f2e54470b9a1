//! Counts a file's records by type.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use super::Profile;
use crate::cursor::Cursor;
use crate::record::{Record, kind};

/// The kernel's types from 1 on, and the recorder's from 64 on.
const NAMES: [(usize, &str); 2] = [
    (
        1,
        "MMAP LOST COMM EXIT THROTTLE UNTHROTTLE FORK READ SAMPLE MMAP2 AUX ITRACE_START LOST_SAMPLES \
         SWITCH SWITCH_CPU_WIDE NAMESPACES KSYMBOL BPF_EVENT CGROUP TEXT_POKE AUX_OUTPUT_HW_ID CALLCHAIN_DEFERRED",
    ),
    (
        64,
        "ATTR EVENT_TYPE TRACING_DATA BUILD_ID FINISHED_ROUND ID_INDEX AUXTRACE_INFO AUXTRACE AUXTRACE_ERROR \
          THREAD_MAP CPU_MAP STAT_CONFIG STAT STAT_ROUND EVENT_UPDATE TIME_CONV FEATURE COMPRESSED FINISHED_INIT \
          COMPRESSED2 BPF_METADATA",
    ),
];

pub struct Census {
    /// Each type that occurs, and how often.
    pub records: Vec<(String, u64)>,
    /// For each event, its samples, and those that it is known to have lost.
    pub events: Vec<(u64, u64)>,
}

impl Census {
    /// Reads the profile to its end.
    pub fn of(profile: &mut Profile) -> Self {
        let mut events = Vec::new();
        while let Some(bytes) = profile.replay_one() {
            events.resize(profile.metadata().events.len(), (0, 0));
            profile.counts.samples += profile.pending.len() as u64;
            profile.pending.drain(..).for_each(|(event, _)| events[event].0 += 1);
            if let Some(mut record) =
                Record::parse(&mut Cursor::new(&bytes, profile.metadata().big_endian))
                && record.kind == kind::LOST_SAMPLES
                && let Some(event) = profile.records.layouts.event_of(&record)
            {
                events[event].1 = record.body.u64().unwrap_or(0).saturating_add(events[event].1);
            }
        }
        let counts = profile.records.file.iter().flat_map(|file| file.counts()).enumerate();
        let records =
            counts.filter(|(_, count)| **count > 0).map(|(kind, count)| (name_of(kind), *count));
        Self { records: records.collect(), events }
    }
}

fn name_of(kind: usize) -> String {
    let mut known =
        NAMES.iter().filter_map(|(first, names)| names.split(' ').nth(kind.checked_sub(*first)?));
    known.next().map_or_else(|| format!("type {kind}"), str::to_owned)
}
