//! The records in which `perf stat record` stores its counts.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use crate::record::{Layouts, Record, kind};

#[derive(Clone, Debug)]
pub enum StatRecord {
    /// The counted threads, which a count names by index; -1 stands for all.
    Threads(Vec<i32>),
    /// What an event has counted since the start.
    Count {
        event_index: usize,
        cpu: i32,
        thread_index: u32,
        value: u64,
        enabled_ns: u64,
        running_ns: u64,
    },
    /// Ends the counts of one interval, at this time since the start.
    Round { time_ns: u64 },
}

impl StatRecord {
    pub(super) fn parse(record: &Record<'_>, layouts: &Layouts) -> Option<Self> {
        const NAME_SIZE: u64 = 16;
        let mut body = record.body;
        Some(match record.kind {
            kind::THREAD_MAP => {
                let count = body.u64()?;
                let thread = |_| Some((body.u64()? as i32, body.bytes(NAME_SIZE)?).0);
                Self::Threads((0..count).map(thread).collect::<Option<_>>()?)
            }
            kind::STAT => Self::Count {
                event_index: layouts.event_with_id(body.u64()?)?,
                cpu: body.i32()?,
                thread_index: body.u32()?,
                value: body.u64()?,
                enabled_ns: body.u64()?,
                running_ns: body.u64()?,
            },
            kind::STAT_ROUND => Self::Round { time_ns: body.at(8)?.u64()? },
            _ => return None,
        })
    }
}
