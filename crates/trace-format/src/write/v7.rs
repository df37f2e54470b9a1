//! Lays out a version 7 file. All that describes the data comes ahead of it, so that a cut takes
//! only events.

use std::io;

use super::file::{PlannedBuffer, Supply};
use super::sink::{Output, Placement, Sink, UNWRITTEN};
use super::{Part, Plan};
use crate::Compression;
use crate::codec::{Compressor, library_version};
use crate::container::{COMPRESSED, SECTION_HEADER_SIZE};
use crate::option::id;
use crate::table::Table;
use crate::wire::Composer;

/// The size of a CPU's id, offset and size in a buffer's option.
const CPU_ENTRY_SIZE: u64 = 20;

struct Writer<'a, 'b> {
    out: &'a mut Output<'b>,
    plan: &'a Plan,
    compression: Compression,
    /// The description of each section, in the order of the sections.
    strings: Vec<u8>,
}

/// The places in the options that are filled in as a buffer is written.
struct Entry {
    section: u64,
    cpus: u64,
    description: u32,
}

pub(super) fn write(out: &mut Output<'_>, plan: &Plan, supply: &mut Supply<'_>) -> io::Result<()> {
    let compression = plan.encoding.compression;
    let mut header = plan.header(plan.facts.page_size);
    header.string(&compression.to_string()).string(library_version(compression));
    out.write(&header.u64(UNWRITTEN).bytes)?;
    let first_options = out.position - 8;

    let mut writer = Writer { out, plan, compression, strings: Vec::new() };
    let options = writer.write_tables()?;
    writer.out.patch(first_options, 8, writer.out.position)?;
    let (buffers, latency) = writer.write_options(options)?;
    writer.write_strings()?;
    for (buffer, entry) in plan.buffers.iter().zip(&buffers) {
        writer.write_buffer(buffer, entry, supply)?;
    }
    latency.map_or(Ok(()), |entry| writer.write_latency_text(&entry, supply))
}

impl Writer<'_, '_> {
    fn describe(&mut self, description: &str) -> u32 {
        let id = self.strings.len() as u32;
        self.strings.extend(description.bytes().chain([0]));
        id
    }

    /// Gives the section's offset.
    fn write_header(&mut self, id: u16, compressed: bool, name: u32, size: u64) -> io::Result<u64> {
        let (offset, mut header) = (self.out.position, self.out.composer());
        header.u16(id).u16(if compressed { COMPRESSED } else { 0 }).u32(name).u64(size);
        self.out.write(&header.bytes).map(|()| offset)
    }

    fn write_plain(&mut self, id: u16, name: u32, body: &[u8]) -> io::Result<u64> {
        let offset = self.write_header(id, false, name, body.len() as u64)?;
        self.out.write(body).map(|()| offset)
    }

    /// Writes a body that has the file's compression.
    fn write_packed(
        &mut self,
        id: u16,
        name: u32,
        (body, plain_size): (Vec<u8>, u64),
    ) -> io::Result<u64> {
        if self.compression == Compression::None {
            return self.write_plain(id, name, &body);
        }
        let offset = self.write_header(id, true, name, 8 + body.len() as u64)?;
        let mut sizes = self.out.composer();
        self.out.write(&sizes.u32(body.len() as u32).u32(plain_size as u32).bytes)?;
        self.out.write(&body).map(|()| offset)
    }

    /// Gives the options that point to them.
    fn write_tables(&mut self) -> io::Result<Composer> {
        let (facts, mut options) = (&self.plan.facts, self.out.composer());
        for table in Table::ALL {
            let (name, packed) =
                (self.describe(table.name()), facts.tables.packed(table, self.compression)?);
            options.u16(table as u16).u32(8).u64(self.write_packed(table as u16, name, packed)?);
        }
        for (id, stored) in &facts.attachments {
            let Some(plain) = stored.load() else { continue };
            let packed = (Compressor::new(self.compression).compress(&plain)?, plain.len() as u64);
            let name = self.describe("attachment");
            options.u16(*id).u32(8).u64(self.write_packed(*id, name, packed)?);
        }
        if !facts.extras.is_empty() || facts.trimming_is_marked {
            let name = self.describe("tcmd");
            self.write_plain(id::EXTRAS, name, &facts.extras.encode(facts.trimming_is_marked))?;
        }
        Ok(options)
    }

    fn write_options(&mut self, mut options: Composer) -> io::Result<(Vec<Entry>, Option<Entry>)> {
        let plan = self.plan;
        let name = self.describe("options");
        options.raw(&plan.options().bytes).u16(id::CPU_COUNT).u32(4).u32(plan.facts.cpu_count);
        let mut buffers = Vec::new();
        for PlannedBuffer { spec, cpus, .. } in &plan.buffers {
            let mut data = self.out.composer();
            data.u64(UNWRITTEN).string(&spec.name).string(&spec.clock);
            data.u32(spec.page_size).u32(cpus.len() as u32);
            let table = data.bytes.len() as u64;
            for cpu in cpus {
                data.u32(*cpu).u64(UNWRITTEN).u64(spec.page_size.into());
            }
            let description = format!("buffer flyrecord {}", spec.name);
            let entry = self.add_entry(&mut options, id::BUFFER, &data, &description);
            buffers.push(Entry { cpus: entry.section + table, ..entry });
        }
        // Of two top buffers, trace-cmd reads the last.
        let latency = plan.latency_clock.as_ref().map(|clock| {
            let mut data = self.out.composer();
            data.u64(UNWRITTEN).string("").string(clock);
            self.add_entry(&mut options, id::BUFFER_TEXT, &data, "buffer latency")
        });
        self.write_plain(id::OPTIONS, name, &options.u16(id::DONE).u32(8).u64(0).bytes)?;
        Ok((buffers, latency))
    }

    fn add_entry(&mut self, options: &mut Composer, id: u16, data: &Composer, name: &str) -> Entry {
        options.u16(id).u32(data.bytes.len() as u32);
        let section = self.out.position + SECTION_HEADER_SIZE + options.bytes.len() as u64;
        options.raw(&data.bytes);
        Entry { section, cpus: 0, description: self.describe(name) }
    }

    fn write_strings(&mut self) -> io::Result<()> {
        let name = self.describe("strings");
        let packed = Compressor::new(self.compression).compress(&self.strings)?;
        self.write_packed(id::STRINGS, name, (packed, self.strings.len() as u64)).map(drop)
    }

    /// Gives the section's offset.
    fn start_data(&mut self, id: u16, entry: &Entry) -> io::Result<u64> {
        let is_compressed = self.compression != Compression::None;
        let section = self.write_header(id, is_compressed, entry.description, 0)?;
        self.out.patch(entry.section, 8, section).map(|()| section)
    }

    fn placement(&self, page_size: u32, section: u64, entry: Option<u64>) -> Placement {
        let (compression, cpu_count) = (self.compression, self.plan.facts.cpu_count);
        let section = Some(section);
        Placement { compression, page_size, stored_page_size: page_size, cpu_count, entry, section }
    }

    fn write_buffer(
        &mut self,
        buffer: &PlannedBuffer,
        entry: &Entry,
        supply: &mut Supply<'_>,
    ) -> io::Result<()> {
        let section = self.start_data(id::BUFFER, entry)?;
        let page_size = buffer.spec.page_size;
        for (place, &cpu) in (0..).zip(&buffer.cpus) {
            self.out.align(page_size.max(self.plan.facts.page_size))?;
            let offset_and_size = entry.cpus + place * CPU_ENTRY_SIZE + 4;
            let placement = self.placement(page_size, section, Some(offset_and_size));
            let mut sink = Sink::start(self.out, placement)?;
            supply(Part::Cpu { buffer: buffer.index, cpu }, &mut sink)?;
            sink.finish()?;
        }
        Ok(())
    }

    fn write_latency_text(&mut self, entry: &Entry, supply: &mut Supply<'_>) -> io::Result<()> {
        let section = self.start_data(id::BUFFER_TEXT, entry)?;
        let placement = self.placement(1, section, None);
        let mut sink = Sink::start(self.out, placement)?;
        supply(Part::LatencyText, &mut sink)?;
        sink.finish()
    }
}
