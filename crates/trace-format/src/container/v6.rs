//! Version 6: the tables in a fixed order, the options, then each CPU's offset and size.

use super::{Buffer, Contents, CpuData, LatencyData, MAX_BUFFERS, MAX_CPUS, RawOption};
use crate::clock::chosen_clock;
use crate::damage::{DamageLog, buffer_label};
use crate::format::ByteOrder;
use crate::option::id;
use crate::source::FileBytes;
use crate::table::{MAX_TABLE_SIZE, Stored, Table};
use crate::wire::{Parser, number_from, text_of};
use crate::{Compression, Error, FileOption};

const LABEL_SIZE: u64 = 10;
const LONGEST_NAME: usize = 4096;

/// Walks through the file; `None` means that it ends too soon.
struct Walker<'a> {
    source: &'a FileBytes,
    position: u64,
    order: ByteOrder,
}

impl Walker<'_> {
    fn skip(&mut self, size: u64) -> Option<()> {
        self.source.holds(self.position, size).then(|| self.position += size)
    }

    fn take(&mut self, size: u64) -> Option<Vec<u8>> {
        let bytes = (size <= MAX_TABLE_SIZE).then(|| self.source.bytes(self.position, size))??;
        self.position += size;
        Some(bytes)
    }

    fn number(&mut self, width: u64) -> Option<u64> {
        Some(number_from(&self.take(width)?, self.order))
    }

    fn skip_sized(&mut self, width: u64) -> Option<()> {
        let size = self.number(width)?;
        self.skip(size)
    }

    fn skip_string(&mut self) -> Option<()> {
        let ahead = self.source.bytes_up_to(self.position, LONGEST_NAME);
        self.skip(memchr::memchr(0, &ahead)? as u64 + 1)
    }

    fn skip_formats(&mut self) -> Option<()> {
        (0..self.number(4)?).try_for_each(|_| self.skip_sized(8))
    }

    fn skip_table(&mut self, table: Table) -> Option<()> {
        match table {
            Table::Headers => (0..2).try_for_each(|_| self.skip_string().and(self.skip_sized(8))),
            Table::FtraceFormats => self.skip_formats(),
            Table::EventFormats => {
                (0..self.number(4)?).try_for_each(|_| self.skip_string().and(self.skip_formats()))
            }
            _ => self.skip_sized(table.length_width() as u64),
        }
    }

    fn options(&mut self) -> Option<Vec<RawOption>> {
        let mut options = Vec::new();
        loop {
            let id = self.number(2)? as u16;
            if id == id::DONE {
                return Some(options);
            }
            let size = self.number(4)?;
            options.push(RawOption { id, data: self.take(size)?, section: 0 });
        }
    }

    fn cpu_table(&mut self, cpu_count: u32) -> Option<Vec<CpuData>> {
        let table = self.take(u64::from(cpu_count) * 16)?;
        let mut table = Parser::new(&table, self.order);
        (0..cpu_count).map(|cpu| Some(CpuData::new(cpu, table.u64()?, table.u64()?))).collect()
    }

    fn clock_text(&mut self) -> Option<String> {
        let size = self.number(8).filter(|&size| size <= LONGEST_NAME as u64)?;
        Some(text_of(&self.take(size)?))
    }
}

pub(super) fn read(
    contents: &mut Contents,
    source: &FileBytes,
    position: u64,
    damage: &DamageLog,
) -> Result<(), Error> {
    let broken = |part: &str| Error::Damaged(format!("the file is cut or broken in its {part}"));
    let mut file = Walker { source, position, order: contents.order() };
    for table in Table::ALL {
        let start = file.position;
        file.skip_table(table).ok_or_else(|| broken(&format!("{:?} table", table.name())))?;
        contents.facts.tables.set(table, Stored::plain(source, start, file.position - start));
    }
    let cpu_count = file.number(4).filter(|&count| count <= MAX_CPUS.into());
    contents.facts.cpu_count = cpu_count.ok_or_else(|| broken("count of CPUs"))? as u32;

    let mut label = file.take(LABEL_SIZE);
    if label.as_deref() == Some(b"options  \0") {
        contents.outline.options = file.options().ok_or_else(|| broken("options"))?;
        label = file.take(LABEL_SIZE);
    }
    let instances = sort_options(contents, damage);
    match label.as_deref() {
        Some(b"latency  \0") => {
            contents.latency =
                Some(LatencyData::plain(file.position, source.len() - file.position));
        }
        Some(b"flyrecord\0") => {
            read_buffer(contents, &mut file, String::new()).ok_or_else(|| broken("index"))?;
        }
        _ => return Err(broken("index")),
    }
    for (offset, name) in instances {
        file.position = offset;
        let lost = format!("{} is missing: its index is cut or broken", buffer_label(&name));
        let is_there = file.take(LABEL_SIZE).as_deref() == Some(b"flyrecord\0");
        if !is_there || read_buffer(contents, &mut file, name).is_none() {
            damage.note(lost);
        }
    }
    Ok(())
}

/// Keeps the options that are facts, and gives each instance's offset and name.
fn sort_options(contents: &mut Contents, damage: &DamageLog) -> Vec<(u64, String)> {
    let order = contents.order();
    let mut instances = Vec::new();
    for RawOption { id, data, .. } in &contents.outline.options {
        let mut fields = Parser::new(data, order);
        match *id {
            id::BUFFER => match fields.u64().zip(fields.string()) {
                Some(instance) if instances.len() < MAX_BUFFERS => instances.push(instance),
                _ => damage.note("an instance is missing: its option is broken"),
            },
            // Some forks keep text under this id.
            id::CPU_COUNT if data.len() == 4 => {}
            id => contents.facts.options.push(FileOption::decode(id, data, order)),
        }
    }
    instances
}

fn read_buffer(contents: &mut Contents, file: &mut Walker<'_>, name: String) -> Option<()> {
    let cpus = file.cpu_table(contents.facts.cpu_count)?;
    let has_clock = contents.outline.options.iter().any(|option| option.id == id::TRACE_CLOCK);
    let clock_text = if has_clock { file.clock_text() } else { None };
    let clock = clock_text.as_deref().and_then(chosen_clock).unwrap_or_default().to_owned();
    let page_size = match contents.buffers.first() {
        Some(top) => top.page_size,
        None => contents.facts.sub_buffer_size(),
    };
    if name.is_empty() {
        contents.outline.clock_text = clock_text;
    }
    contents.add_buffer(Buffer { cpus, ..Buffer::new(name, clock, page_size, Compression::None) })
}
