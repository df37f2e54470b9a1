//! The names of the events that every kernel numbers alike.

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{
    PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

use crate::attr::{Attr, access};

/// Each event's names, the usual one first, in the order of their numbers.
const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: &[&[&str]] = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
];
const CACHES: &[&str] = &["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// The names of an operation's accesses and of its misses.
const CACHE_OPERATIONS: &[[&str; 2]] =
    &[["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// An event and its names.
pub(crate) struct Generic {
    pub names: Vec<String>,
    pub kind: u32,
    pub config: u64,
}

pub(crate) fn generic() -> Vec<Generic> {
    let mut events = Vec::new();
    for (kind, table) in [(PERF_TYPE_HARDWARE, HARDWARE), (PERF_TYPE_SOFTWARE, SOFTWARE)] {
        for (names, config) in table.iter().zip(0..) {
            events.push(Generic {
                names: names.iter().map(|&name| name.to_owned()).collect(),
                kind,
                config,
            });
        }
    }
    for (cache, cache_number) in CACHES.iter().zip(0u64..) {
        for (results, operation) in CACHE_OPERATIONS.iter().zip(0u64..) {
            for (result, missed) in results.iter().zip(0u64..) {
                let config = cache_number | operation << 8 | missed << 16;
                events.push(Generic {
                    names: vec![format!("{cache}-{result}")],
                    kind: PERF_TYPE_HW_CACHE,
                    config,
                });
            }
        }
    }
    events
}

/// A name for an event of a file that has lost its own.
pub(crate) fn describe(attr: &Attr) -> String {
    let known =
        generic().into_iter().find(|event| (event.kind, event.config) == (attr.kind, attr.config));
    let name = match (known, attr.kind) {
        (Some(event), _) => event.names[0].clone(),
        (None, PERF_TYPE_TRACEPOINT) => return format!("tracepoint-{}", attr.config),
        (None, _) if attr.is_breakpoint() => {
            let letters = access::LETTERS.iter().filter(|(_, bit)| attr.breakpoint_type & bit != 0);
            format!("mem:{:#x}:{}", attr.config1, String::from_iter(letters.map(|entry| entry.0)))
        }
        (None, PERF_TYPE_RAW) => format!("r{:x}", attr.config),
        (None, kind) => format!("pmu-{kind}/config={:#x}/", attr.config),
    };
    match (
        attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
        attr.flags.contains(AttrFlags::EXCLUDE_USER),
    ) {
        (true, false) => name + ":u",
        (false, true) => name + ":k",
        _ => name,
    }
}
