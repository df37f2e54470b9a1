//! The facts in a file's header that only describe the recording.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use std::ops::Range;

use super::features::{put_string, string};
use crate::cursor::{Cursor, Put};

const CPU_DESCRIPTION: u32 = 8;
const CPU_ID: u32 = 9;
const TOTAL_MEMORY: u32 = 10;
const GROUPS: u32 = 17;
const SAMPLE_TIMES: u32 = 21;
const CLOCK_RESOLUTION: u32 = 23;
const COMPRESSION: u32 = 27;
const CLOCK: u32 = 29;

const CLOCK_VERSION: u32 = 1;
const ZSTD: u32 = 1;
const NAMELESS_GROUP: &str = "{anon_group}";

/// The clocks that samples can be stamped with, by their usual names and then their short ones.
pub const CLOCKS: &[(&str, i32)] = &[
    ("monotonic", libc::CLOCK_MONOTONIC),
    ("monotonic_raw", libc::CLOCK_MONOTONIC_RAW),
    ("realtime", libc::CLOCK_REALTIME),
    ("boottime", libc::CLOCK_BOOTTIME),
    ("tai", libc::CLOCK_TAI),
    ("mono", libc::CLOCK_MONOTONIC),
    ("raw", libc::CLOCK_MONOTONIC_RAW),
    ("mono_raw", libc::CLOCK_MONOTONIC_RAW),
    ("real", libc::CLOCK_REALTIME),
    ("boot", libc::CLOCK_BOOTTIME),
];

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub cpu_description: Option<String>,
    pub cpu_id: Option<String>,
    pub total_memory_kb: Option<u64>,
    pub groups: Vec<Group>,
    /// The times of the first sample and of the last.
    pub sample_times: Option<(u64, u64)>,
    pub clock_resolution_ns: Option<u64>,
    pub clock: Option<ClockReference>,
    pub compression: Option<Compression>,
    /// The offset and the size of the records, in the seekable layout.
    pub data: Option<(u64, u64)>,
}

/// Events that the kernel counts over the same stretches of time. The first is their leader.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: Option<String>,
    pub events: Range<usize>,
}

/// One moment, by the samples' clock and as the time of day.
#[derive(Clone, Copy, Debug)]
pub struct ClockReference {
    pub id: i32,
    pub time_ns: u64,
    pub time_of_day_ns: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Compression {
    pub level: u32,
    pub ratio: u32,
}

impl Details {
    /// `None` if the section is damaged. Other sections are fine.
    pub(super) fn parse(&mut self, feature: u32, mut body: Cursor<'_>) -> Option<()> {
        match feature {
            CPU_DESCRIPTION => self.cpu_description = Some(string(&mut body)?),
            CPU_ID => self.cpu_id = Some(string(&mut body)?),
            TOTAL_MEMORY => self.total_memory_kb = Some(body.u64()?),
            GROUPS => {
                self.groups = (0..body.u32()?).map(|_| group(&mut body)).collect::<Option<_>>()?
            }
            SAMPLE_TIMES => {
                self.sample_times = Some((body.u64()?, body.u64()?)).filter(|times| times.1 != 0)
            }
            CLOCK_RESOLUTION => self.clock_resolution_ns = Some(body.u64()?),
            COMPRESSION => {
                body.bytes(8)?;
                self.compression = Some(Compression { level: body.u32()?, ratio: body.u32()? });
            }
            CLOCK if body.u32()? == CLOCK_VERSION => {
                let (id, time_of_day_ns, time_ns) = (body.i32()?, body.u64()?, body.u64()?);
                self.clock = Some(ClockReference { id, time_ns, time_of_day_ns });
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn encode(&self) -> Vec<(u32, Vec<u8>)> {
        let long = |words: &[u64]| words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let short = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let text = |text: &String| {
            let mut out = Vec::new();
            put_string(&mut out, text);
            out
        };
        let clock = |clock: ClockReference| {
            let head: Vec<u8> = short(&[CLOCK_VERSION, clock.id.cast_unsigned()]);
            [head, long(&[clock.time_of_day_ns, clock.time_ns])].concat()
        };
        let compression = |Compression { level, ratio }| {
            short(&[0, ZSTD, level, ratio, super::packer::LARGEST_UNPACKED])
        };
        [
            (CPU_DESCRIPTION, self.cpu_description.as_ref().map(text)),
            (TOTAL_MEMORY, self.total_memory_kb.map(|size| long(&[size]))),
            (GROUPS, (!self.groups.is_empty()).then(|| self.encode_groups())),
            (SAMPLE_TIMES, self.sample_times.map(|(first, last)| long(&[first, last]))),
            (CLOCK_RESOLUTION, self.clock_resolution_ns.map(|step| long(&[step]))),
            (COMPRESSION, self.compression.map(compression)),
            (CLOCK, self.clock.map(clock)),
        ]
        .into_iter()
        .filter_map(|(feature, body)| Some((feature, body?)))
        .collect()
    }

    fn encode_groups(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u32(self.groups.len() as u32);
        for Group { name, events } in &self.groups {
            put_string(&mut out, name.as_deref().unwrap_or(NAMELESS_GROUP));
            out.put_u32(events.start as u32);
            out.put_u32(events.len() as u32);
        }
        out
    }
}

fn group(body: &mut Cursor<'_>) -> Option<Group> {
    let name = Some(string(body)?).filter(|name| name != NAMELESS_GROUP);
    let (leader, count) = (body.u32()? as usize, body.u32()? as usize);
    Some(Group { name, events: leader..leader.checked_add(count)? })
}
