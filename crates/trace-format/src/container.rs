//! Finds the parts of a trace.dat: its tables, its options, and each CPU's data.

mod rebuild;
mod v6;
mod v7;

use crate::clock::counts_nanoseconds;
use crate::damage::{DamageLog, buffer_label, cpu_label};
use crate::format::ByteOrder;
use crate::metadata::Facts;
use crate::page::is_page_size;
use crate::source::FileBytes;
use crate::table::TableSet;
use crate::wire::{Parser, byte_order};
use crate::{Compression, Error, Extras, FileVersion};

pub(crate) const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// The most CPUs that Linux can be built for.
pub(crate) const MAX_CPUS: u32 = 8192;
pub(crate) const MAX_BUFFERS: usize = 1024;
/// The most CPUs in all buffers together. Each costs memory, whatever the size of its data.
const MAX_STREAMS: usize = 1 << 16;
pub(crate) const SECTION_HEADER_SIZE: u64 = 16;
/// The flag of a compressed section.
pub(crate) const COMPRESSED: u16 = 1;

/// The events of one tracing instance.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Buffer {
    /// The instance's name; empty for the top one.
    pub name: String,
    /// The trace clock, such as `local`; empty if the file does not say.
    pub clock: String,
    /// The size of its sub-buffers.
    pub page_size: u32,
    /// Its CPUs, in rising order. One without events may be left out.
    pub cpus: Vec<CpuData>,
    pub(crate) compression: Compression,
    /// An option turns the clock's cycles into nanoseconds.
    pub(crate) is_scaled: bool,
}

impl Buffer {
    fn new(name: String, clock: String, page_size: u32, compression: Compression) -> Self {
        Self { name, clock, page_size, cpus: Vec::new(), compression, is_scaled: false }
    }

    /// Whether timestamps are nanoseconds, rather than cycles, jiffies or a count.
    pub fn counts_nanoseconds(&self) -> bool {
        self.is_scaled || counts_nanoseconds(&self.clock)
    }
}

/// Where one CPU's events are in the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuData {
    /// The CPU.
    pub cpu: u32,
    /// Where its data starts.
    pub offset: u64,
    /// The size of its data, as the file states it.
    pub size: u64,
    /// Where something else starts.
    pub(crate) limit: u64,
}

impl CpuData {
    fn new(cpu: u32, offset: u64, size: u64) -> Self {
        Self { cpu, offset, size, limit: u64::MAX }
    }
}

/// The text of a latency tracer.
#[derive(Debug, Clone)]
pub(crate) struct LatencyData {
    pub clock: String,
    pub data: CpuData,
    pub compression: Compression,
}

impl LatencyData {
    pub fn plain(offset: u64, size: u64) -> Self {
        let data = CpuData::new(0, offset, size);
        Self { clock: String::new(), data, compression: Compression::None }
    }
}

/// A file's structure as it is stored, for `tcmd dump`.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// The version of the compression library.
    pub compression_version: String,
    /// The sections of a version 7 file, in file order.
    pub sections: Vec<Section>,
    /// Every option, in the order in which they are chained.
    pub options: Vec<RawOption>,
    /// The top buffer's `trace_clock` file.
    pub clock_text: Option<String>,
}

/// The header of a section.
#[derive(Debug, Clone)]
pub struct Section {
    /// What it holds.
    pub id: u16,
    /// Bit 0 says that it is compressed.
    pub flags: u16,
    /// Where its header is.
    pub offset: u64,
    /// Its size, without the header.
    pub size: u64,
    /// What its writer calls it.
    pub description: String,
    /// Where that name is among the strings.
    pub string_id: u32,
}

/// An option, undecoded.
#[derive(Debug, Clone)]
pub struct RawOption {
    /// What it holds.
    pub id: u16,
    /// Its bytes.
    pub data: Vec<u8>,
    /// Where its section is; 0 in version 6.
    pub section: u64,
}

/// All that opening a file finds.
#[derive(Debug)]
pub(crate) struct Contents {
    pub version: FileVersion,
    pub compression: Compression,
    pub facts: Facts,
    pub buffers: Vec<Buffer>,
    pub latency: Option<LatencyData>,
    pub outline: Outline,
}

impl Contents {
    pub fn read(source: &FileBytes, damage: &DamageLog) -> Result<Self, Error> {
        let head = source.bytes_up_to(0, 512);
        let (mut contents, rest) = Self::from_header(&head, damage)?;
        match contents.version {
            FileVersion::V6 => {
                v6::read(&mut contents, source, (head.len() - rest.len()) as u64, damage)?;
            }
            FileVersion::V7 => {
                let mut header = Parser::new(rest, contents.order());
                let first_options = contents.read_v7_header(&mut header)?;
                let header_size = (head.len() - header.rest.len()) as u64;
                v7::read(&mut contents, source, header_size, first_options, damage);
            }
        }
        contents.check_buffers(source, damage);
        contents.check_for_second_trace(source, damage);
        let has_data = contents
            .buffers
            .iter()
            .flat_map(|buffer| &buffer.cpus)
            .any(|data| data.size > 0 && data.offset < source.len());
        match damage.all().first() {
            Some(first) if !has_data && contents.latency.is_none() => {
                Err(Error::Damaged(first.to_string()))
            }
            _ => Ok(contents),
        }
    }

    fn from_header<'a>(head: &'a [u8], damage: &DamageLog) -> Result<(Self, &'a [u8]), Error> {
        let mut header = Parser::new(head.get(MAGIC.len()..).unwrap_or(&[]), ByteOrder::Little);
        let version = header.string().ok_or_else(cut_header)?;
        let version = version.parse().map_err(|_| Error::Version(version))?;
        let Some(&[endian, long_size]) = header.take(2) else { return Err(cut_header()) };
        let order = byte_order(endian == 1);
        let mut header = Parser::new(header.rest, order);
        let page_size = header.u32().ok_or_else(cut_header)?;
        if endian > 1 || ![4, 8].contains(&long_size) || !is_page_size(page_size) {
            return Err(Error::Damaged(format!(
                "its header is broken: byte order {endian}, {long_size} bytes in a long, \
                 pages of {page_size} bytes"
            )));
        }
        let tables = TableSet::new(order, damage.clone());
        let (options, extras) = (Vec::new(), Extras::default());
        let contents = Self {
            version,
            compression: Compression::None,
            facts: Facts {
                long_size,
                page_size,
                cpu_count: 0,
                tables,
                options,
                extras,
                trimming_is_marked: false,
                attachments: Vec::new(),
            },
            buffers: Vec::new(),
            latency: None,
            outline: Outline::default(),
        };
        Ok((contents, header.rest))
    }

    /// Gives the offset of the first options.
    fn read_v7_header(&mut self, header: &mut Parser<'_>) -> Result<u64, Error> {
        let name = header.string().ok_or_else(cut_header)?;
        self.compression = name.parse().map_err(|_| Error::Compression(name))?;
        self.outline.compression_version = header.string().ok_or_else(cut_header)?;
        header.u64().ok_or_else(cut_header)
    }

    fn order(&self) -> ByteOrder {
        self.facts.tables.order
    }

    /// `cat` does not merge traces.
    fn check_for_second_trace(&self, source: &FileBytes, damage: &DamageLog) {
        let data = self.buffers.iter().flat_map(|buffer| &buffer.cpus).filter(|data| data.size > 0);
        let data_end = || data.map(|data| data.offset.saturating_add(data.size)).max();
        // The walk through the sections takes a file's header for one more section.
        let end = self.outline.sections.last().map(|section| section.offset).or_else(data_end);
        if let Some(end) = end.filter(|&end| source.bytes_up_to(end, MAGIC.len()) == MAGIC) {
            damage.note(format!(
                "a second trace starts at byte {end}, and is not read: give each file its own -i"
            ));
        }
    }

    /// Adds a buffer, unless that would pass a limit.
    fn add_buffer(&mut self, buffer: Buffer) -> Option<()> {
        let streams: usize = self.buffers.iter().map(|buffer| buffer.cpus.len()).sum();
        let fits = self.buffers.len() < MAX_BUFFERS && streams + buffer.cpus.len() <= MAX_STREAMS;
        fits.then(|| self.buffers.push(buffer))
    }

    /// Puts buffers and CPUs in order, bounds each CPU's data, and drops what cannot be true.
    fn check_buffers(&mut self, source: &FileBytes, damage: &DamageLog) {
        self.buffers.sort_by_key(|buffer| !buffer.name.is_empty());
        let mut starts = std::collections::BTreeSet::new();
        for buffer in &mut self.buffers {
            buffer.cpus.sort_by_key(|data| data.cpu);
            let mut previous = None;
            buffer.cpus.retain(|data| {
                let is_sound = data.cpu < MAX_CPUS
                    && previous.replace(data.cpu) != Some(data.cpu)
                    && (data.size == 0
                        || data.offset >= source.len()
                        || starts.insert(data.offset));
                if !is_sound {
                    damage.note(format!("the index of {} is broken", buffer_label(&buffer.name)));
                }
                is_sound
            });
        }
        for buffer in &mut self.buffers {
            for data in &mut buffer.cpus {
                self.facts.cpu_count = self.facts.cpu_count.max(data.cpu + 1);
                let next = starts.range(data.offset.saturating_add(1)..).next();
                data.limit = data.limit.min(next.copied().unwrap_or(u64::MAX));
                let label = || cpu_label(&buffer.name, data.cpu);
                let is_plain = buffer.compression == Compression::None;
                if data.size > 0 && data.offset >= source.len() {
                    damage.note(format!("the file ends before the events of {}", label()));
                } else if data.size > 0 && is_plain && !source.holds(data.offset, data.size) {
                    damage.note(cut_short(&label()));
                }
            }
        }
    }
}

/// The sentence for data that the end of the file interrupts.
pub(crate) fn cut_short(label: &str) -> String {
    format!("the file ends inside the data of {label}: the rest of it is missing")
}

fn cut_header() -> Error {
    Error::Damaged("the file is cut short inside its header".into())
}
