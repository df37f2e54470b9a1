//! The kernel's records, as they lie in a ring buffer and in a file.

use debug_info::BuildId;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_MMAP_BUILD_ID, PERF_RECORD_MISC_MMAP_DATA,
    PERF_RECORD_MISC_USER,
};
use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};
use rustc_hash::FxHashMap;

use crate::attr::Attr;
use crate::cursor::{Cursor, Put};
use crate::metadata::Metadata;

pub(crate) const HEADER_SIZE: usize = 8;

/// Record types. Those from 64 up are written by the recorder, not by the kernel.
pub(crate) mod kind {
    pub(crate) use linux_perf_event_reader::constants::{
        PERF_RECORD_COMM as COMM, PERF_RECORD_EXIT as EXIT, PERF_RECORD_FORK as FORK,
        PERF_RECORD_KSYMBOL as KSYMBOL, PERF_RECORD_LOST as LOST,
        PERF_RECORD_LOST_SAMPLES as LOST_SAMPLES, PERF_RECORD_MMAP as MMAP,
        PERF_RECORD_MMAP2 as MMAP2, PERF_RECORD_SAMPLE as SAMPLE, PERF_RECORD_SWITCH as SWITCH,
        PERF_RECORD_SWITCH_CPU_WIDE as SWITCH_CPU_WIDE, PERF_RECORD_THROTTLE as THROTTLE,
        PERF_RECORD_UNTHROTTLE as UNTHROTTLE,
    };
    pub(crate) const CALLCHAIN_DEFERRED: u32 = 22;
    pub(crate) const ATTR: u32 = 64;
    pub(crate) const EVENT_TYPE: u32 = 65;
    pub(crate) const TRACING_DATA: u32 = 66;
    pub(crate) const BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const THREAD_MAP: u32 = 73;
    pub(crate) const STAT: u32 = 76;
    pub(crate) const STAT_ROUND: u32 = 77;
    pub(crate) const EVENT_UPDATE: u32 = 78;
    pub(crate) const FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
    /// Android's simpleperf numbers its own from here. Their `misc` is the high half of their size.
    pub(crate) const SIMPLEPERF: u32 = 32768;
    pub(crate) const SIMPLEPERF_SPLIT: u32 = SIMPLEPERF + 4;
    pub(crate) const SIMPLEPERF_SPLIT_END: u32 = SIMPLEPERF + 5;
    pub(crate) const SIMPLEPERF_EVENT_ID: u32 = SIMPLEPERF + 6;
    pub(crate) const SIMPLEPERF_TRACING_DATA: u32 = SIMPLEPERF + 9;
}

/// A record's type, `misc` and size.
pub(crate) fn parse_header(cursor: &mut Cursor<'_>) -> Option<(u32, u16, u32)> {
    let (kind, misc, size) = (cursor.u32()?, cursor.u16()?, u32::from(cursor.u16()?));
    Some((kind, misc, if kind > kind::SIMPLEPERF { u32::from(misc) << 16 | size } else { size }))
}

/// One record, its header taken apart.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Cursor<'a>,
}

impl<'a> Record<'a> {
    /// Takes the next record off `cursor`.
    pub(crate) fn parse(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (kind, misc, size) = parse_header(cursor)?;
        let body = cursor.part(u64::from(size).checked_sub(HEADER_SIZE as u64)?)?;
        Some(Self { kind, misc, body })
    }

    /// Whether this is a mapping of code in a process.
    pub(crate) fn maps_user_code(&self) -> bool {
        matches!(self.kind, kind::MMAP | kind::MMAP2)
            && self.cpu_mode() == PERF_RECORD_MISC_USER
            && self.misc & PERF_RECORD_MISC_MMAP_DATA == 0
    }

    pub(crate) fn cpu_mode(&self) -> u16 {
        self.misc & PERF_RECORD_MISC_CPUMODE_MASK
    }
}

/// Appends a record whose body `fill` writes. The body must stay under 64 KiB.
pub(crate) fn put_record(out: &mut Vec<u8>, kind: u32, misc: u16, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_u32(kind);
    out.put_u16(misc);
    out.put_u16(0);
    fill(out);
    let size = (out.len() - start) as u16;
    out[start + 6..start + HEADER_SIZE].copy_from_slice(&size.to_ne_bytes());
}

/// How many of `parts`, each one word long, the event's records hold.
pub(crate) fn words(attr: &Attr, parts: Part) -> u64 {
    (attr.sample_type & parts).bits().count_ones().into()
}

/// The words that end every record other than a sample.
pub(crate) fn trailer_words(attr: &Attr) -> u64 {
    words(attr, Part::TID | Part::TIME | Part::ID | Part::STREAM_ID | Part::CPU | Part::IDENTIFIER)
}

/// Finds a record's event and time without parsing all of it.
pub(crate) struct Layouts {
    attrs: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
}

impl Layouts {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        let events = metadata.events.iter().enumerate();
        Self {
            attrs: metadata.events.iter().map(|event| event.attr).collect(),
            by_id: events
                .flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)))
                .collect(),
        }
    }

    /// The index of the record's event. All events of a file keep their id in the same place.
    pub(crate) fn event_of(&self, record: &Record<'_>) -> Option<usize> {
        let first = self.attrs.first()?;
        if self.attrs.len() == 1 || !first.samples(Part::ID | Part::IDENTIFIER) {
            return Some(0);
        }
        let fixed = first.samples(Part::IDENTIFIER);
        if record.kind == kind::SAMPLE {
            let before = if fixed {
                0
            } else {
                words(first, Part::IP | Part::TID | Part::TIME | Part::ADDR)
            };
            let id = record.body.at(before * 8)?.u64()?;
            return self.by_id.get(&id).copied().or((id == 0).then_some(0));
        }
        let after = if fixed { 0 } else { words(first, Part::STREAM_ID | Part::CPU) };
        let id = word_from_end(record.body, after)?;
        Some(self.by_id.get(&id).copied().unwrap_or(0))
    }

    /// The record's time; `None` for records that the recorder made up.
    pub(crate) fn time_of(&self, record: &Record<'_>) -> Option<u64> {
        // The recorder's own types of record end in no time.
        if record.kind >= kind::ATTR {
            return None;
        }
        let attr = &self.attrs[self.event_of(record)?];
        if !attr.samples(Part::TIME) || !attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            return None;
        }
        let time = if record.kind == kind::SAMPLE {
            record.body.at(8 * words(attr, Part::IDENTIFIER | Part::IP | Part::TID))?.u64()
        } else {
            word_from_end(
                record.body,
                words(attr, Part::ID | Part::STREAM_ID | Part::CPU | Part::IDENTIFIER),
            )
        };
        time.filter(|&time| time != 0 && time != u64::MAX)
    }

    /// The CPU of a record that the kernel wrote, and that is no sample.
    pub(crate) fn cpu_of(&self, record: &Record<'_>) -> Option<u32> {
        let attr = &self.attrs[self.event_of(record)?];
        self.time_of(record).filter(|_| attr.samples(Part::CPU))?;
        let size = record.body.rest().len() as u64;
        record.body.at(size.checked_sub(8 + 8 * words(attr, Part::IDENTIFIER))?)?.u32()
    }

    /// The process and the thread that ran when the kernel wrote a record that is no sample.
    pub(crate) fn task_of(&self, record: &Record<'_>) -> Option<(i32, i32)> {
        let attr = &self.attrs[self.event_of(record)?];
        if !attr.samples(Part::TID) || !attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            return None;
        }
        let size = record.body.rest().len() as u64;
        let mut trailer = record.body.at(size.checked_sub(8 * trailer_words(attr))?)?;
        Some((trailer.i32()?, trailer.i32()?))
    }

    pub(crate) fn event_with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }
}

fn word_from_end(body: Cursor<'_>, words_after: u64) -> Option<u64> {
    body.at((body.rest().len() as u64).checked_sub(8 * (words_after + 1))?)?.u64()
}

/// A file, or anonymous memory, mapped into a process or the kernel.
#[derive(Debug)]
pub(crate) struct Mmap {
    pub pid: i32,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub build_id: Option<BuildId>,
    /// Given in place of a build id.
    pub inode: Option<u64>,
    pub path: String,
}

impl Mmap {
    pub(crate) fn parse(record: &Record<'_>) -> Option<Self> {
        let mut body = record.body;
        let (pid, _tid) = (body.i32()?, body.i32()?);
        let (start, length, file_offset) = (body.u64()?, body.u64()?, body.u64()?);
        let (mut build_id, mut inode) = (None, None);
        if record.kind == kind::MMAP2 {
            let is_inode = record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID == 0;
            inode = body.at(8)?.u64().filter(|&inode| is_inode && inode != 0);
            let identity = body.bytes(32)?;
            if record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && identity[0] != 0 {
                build_id = Some(BuildId::new(identity[4..24].get(..identity[0].into())?));
            }
        }
        Some(Self { pid, start, length, file_offset, build_id, inode, path: body.c_string() })
    }
}
