//! The kernel's records, as they lie in a ring buffer and in a file.

use debug_info::BuildId;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_MMAP_BUILD_ID, PERF_RECORD_MISC_MMAP_DATA,
    PERF_RECORD_MISC_USER,
};
use linux_perf_event_reader::{AttrFlags, BranchSampleFormat, SampleFormat as Part};
use rustc_hash::FxHashMap;

use crate::attr::{Attr, read_format};
use crate::cursor::{Cursor, Put};
use crate::metadata::Metadata;

pub(crate) const HEADER_SIZE: usize = 8;

/// Record types. Those from 64 up are written by the recorder, not by the kernel.
pub(crate) mod kind {
    pub(crate) use linux_perf_event_reader::constants::{
        PERF_RECORD_COMM as COMM, PERF_RECORD_EXIT as EXIT, PERF_RECORD_FORK as FORK,
        PERF_RECORD_KSYMBOL as KSYMBOL, PERF_RECORD_LOST as LOST,
        PERF_RECORD_LOST_SAMPLES as LOST_SAMPLES, PERF_RECORD_MMAP as MMAP,
        PERF_RECORD_MMAP2 as MMAP2, PERF_RECORD_SAMPLE as SAMPLE, PERF_RECORD_THROTTLE as THROTTLE,
    };
    pub(crate) const ATTR: u32 = 64;
    pub(crate) const TRACING_DATA: u32 = 66;
    pub(crate) const BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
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
        let (kind, misc, size) = (cursor.u32()?, cursor.u16()?, cursor.u16()?);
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
fn words(attr: &Attr, parts: Part) -> u64 {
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
}

fn word_from_end(body: Cursor<'_>, words_after: u64) -> Option<u64> {
    body.at((body.rest().len() as u64).checked_sub(8 * (words_after + 1))?)?.u64()
}

/// A sample's fields, up to the user stack: nothing behind that is used.
#[derive(Default)]
pub(crate) struct RawSample<'a> {
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub data_address: Option<u64>,
    pub cpu: Option<u32>,
    pub period: Option<u64>,
    pub callchain: Option<Cursor<'a>>,
    pub raw: &'a [u8],
    pub registers: Option<UserRegisters<'a>>,
    /// The part of the stack dump that the kernel could fill.
    pub stack: &'a [u8],
    /// Where in the body the stack dump's size field and its end lie.
    pub stack_field: std::ops::Range<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct UserRegisters<'a> {
    pub is_32_bit: bool,
    pub mask: u64,
    values: Cursor<'a>,
}

impl UserRegisters<'_> {
    /// The register of that number in the kernel's `perf_regs.h`.
    pub(crate) fn get(&self, number: u8) -> Option<u64> {
        let bit = 1u64 << number;
        if self.mask & bit == 0 {
            return None;
        }
        self.values.at(u64::from((self.mask & (bit - 1)).count_ones()) * 8)?.u64()
    }
}

impl<'a> RawSample<'a> {
    pub(crate) fn parse(whole: Cursor<'a>, attr: &Attr) -> Option<Self> {
        let mut body = whole;
        let mut sample = Self { pid: -1, tid: -1, ..Self::default() };
        sample.read_fixed_part(&mut body, attr)?;
        if attr.samples(Part::READ) {
            skip_counts(&mut body, attr.read_format)?;
        }
        if attr.samples(Part::CALLCHAIN) {
            let count = body.u64()?;
            sample.callchain = Some(body.words(count)?);
        }
        if attr.samples(Part::RAW) {
            let size = body.u32()?;
            sample.raw = body.bytes(size.into())?;
        }
        if attr.samples(Part::BRANCH_STACK) {
            skip_branches(&mut body, attr.branch_sample_type)?;
        }
        if attr.samples(Part::REGS_USER) {
            let (abi, mask) = (body.u64()?, attr.user_registers);
            if abi != 0 {
                let values = body.words(mask.count_ones().into())?;
                sample.registers = Some(UserRegisters { is_32_bit: abi == 1, mask, values });
            }
        }
        if attr.samples(Part::STACK_USER) {
            let position = |body: &Cursor<'_>| whole.rest().len() - body.rest().len();
            let start = position(&body);
            let size = body.u64()?;
            if size != 0 {
                sample.stack = body.part(size)?.bytes(body.u64()?)?;
            }
            sample.stack_field = start..position(&body);
        }
        Some(sample)
    }

    fn read_fixed_part(&mut self, body: &mut Cursor<'a>, attr: &Attr) -> Option<()> {
        body.words(words(attr, Part::IDENTIFIER))?;
        if attr.samples(Part::IP) {
            self.ip = body.u64()?;
        }
        if attr.samples(Part::TID) {
            (self.pid, self.tid) = (body.i32()?, body.i32()?);
        }
        if attr.samples(Part::TIME) {
            self.time = Some(body.u64()?);
        }
        if attr.samples(Part::ADDR) {
            self.data_address = Some(body.u64()?);
        }
        body.words(words(attr, Part::ID | Part::STREAM_ID))?;
        if attr.samples(Part::CPU) {
            self.cpu = body.words(1)?.u32();
        }
        if attr.samples(Part::PERIOD) {
            self.period = Some(body.u64()?);
        }
        Some(())
    }
}

fn skip_counts(body: &mut Cursor<'_>, format: u64) -> Option<()> {
    let present = |bits: u64| u64::from((format & bits).count_ones());
    let members = if format & read_format::GROUP == 0 { 1 } else { body.u64()? };
    body.words(present(read_format::TIME_ENABLED | read_format::TIME_RUNNING))?;
    body.words(members.checked_mul(1 + present(read_format::ID | read_format::LOST))?)?;
    Some(())
}

fn skip_branches(body: &mut Cursor<'_>, format: u64) -> Option<()> {
    const COUNTERS: u64 = 1 << 19;
    let count = body.u64()?;
    body.words((format & BranchSampleFormat::HW_INDEX.bits() != 0).into())?;
    body.words(count.checked_mul(3 + u64::from(format & COUNTERS != 0))?)?;
    Some(())
}

/// A file, or anonymous memory, mapped into a process or the kernel.
#[derive(Debug)]
pub(crate) struct Mmap {
    pub pid: i32,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub build_id: Option<BuildId>,
    pub path: String,
}

impl Mmap {
    pub(crate) fn parse(record: &Record<'_>) -> Option<Self> {
        let mut body = record.body;
        let (pid, _tid) = (body.i32()?, body.i32()?);
        let (start, length, file_offset) = (body.u64()?, body.u64()?, body.u64()?);
        let mut build_id = None;
        if record.kind == kind::MMAP2 {
            let identity = body.bytes(32)?;
            if record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && identity[0] != 0 {
                build_id = Some(BuildId::new(identity[4..24].get(..identity[0].into())?));
            }
        }
        Some(Self { pid, start, length, file_offset, build_id, path: body.c_string() })
    }
}
