//! What is known about a recording before its first event.

use std::io::{self, Cursor};

use super::{Packer, Plan, invalid, write_file};
use crate::container::{MAX_BUFFERS, MAX_CPUS};
use crate::damage::DamageLog;
use crate::metadata::Facts;
use crate::page::is_page_size;
use crate::source::FileBytes;
use crate::table::{Table, TableSet};
use crate::wire::{Composer, Parser};
use crate::{Buffer, Description, Encoding, Extras, FileVersion, Trace};

const LONGEST_NAME: usize = 255;
/// The most that a head's tables may hold, decompressed.
const MAX_TABLES_SIZE: u64 = 128 << 20;

/// A buffer that a file will have.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferSpec {
    /// The instance's name; empty for the top buffer.
    pub name: String,
    /// The trace clock, such as `local`.
    pub clock: String,
    /// The size of its sub-buffers.
    pub page_size: u32,
}

impl BufferSpec {
    /// A buffer of `page_size`-byte sub-buffers.
    pub fn new(name: impl Into<String>, clock: impl Into<String>, page_size: u32) -> Self {
        Self { name: name.into(), clock: clock.into(), page_size }
    }

    pub(super) fn of(buffer: &Buffer) -> Self {
        Self::new(&buffer.name, &buffer.clock, buffer.page_size)
    }

    fn is_sound(&self) -> bool {
        let is_name = |text: &str| text.len() <= LONGEST_NAME && !text.contains('\0');
        is_page_size(self.page_size) && is_name(&self.name) && is_name(&self.clock)
    }
}

/// A recording's description, buffers and encoding, with its tables already compressed.
#[derive(Debug, Clone)]
pub struct Head {
    /// A version 7 file without events.
    file: Trace,
    version: FileVersion,
    buffers: Vec<BufferSpec>,
}

impl Head {
    /// Compresses the description's tables, which assembling then only copies.
    pub fn new(
        description: &Description,
        buffers: Vec<BufferSpec>,
        encoding: Encoding,
    ) -> io::Result<Self> {
        let mut tables = TableSet::without_symbols(description);
        let symbols = &description.kallsyms;
        tables.pack_text(Table::Symbols, encoding.codec(), symbols.len() as u64, |out| {
            out.write_all(symbols)
        })?;
        Self::from_facts(Facts::with_tables(description, tables), buffers, encoding)
    }

    /// The head for a part of `trace`, which keeps its description and buffers but has `extras`.
    pub fn like(trace: &Trace, extras: Extras, encoding: Encoding) -> io::Result<Self> {
        let facts = &trace.metadata().facts;
        let facts = Facts { tables: facts.tables.mended(), extras, ..facts.clone() };
        Self::from_facts(facts, trace.buffers().iter().map(BufferSpec::of).collect(), encoding)
    }

    fn from_facts(facts: Facts, buffers: Vec<BufferSpec>, encoding: Encoding) -> io::Result<Self> {
        let own = Encoding { version: FileVersion::V7, compression: encoding.codec() };
        let mut bytes = Cursor::new(Vec::new());
        write_file(&mut bytes, Plan::new(facts, own), |_, _| Ok(()))?;
        Self::checked(bytes.into_inner(), encoding.version, buffers)
    }

    fn checked(file: Vec<u8>, version: FileVersion, buffers: Vec<BufferSpec>) -> io::Result<Self> {
        let file = Trace::from_trace_dat(FileBytes::from_bytes(file), DamageLog::default())
            .map_err(|error| {
                invalid(format!("the description of the recording is broken: {error}"))
            })?;
        if file.metadata().facts.stored_plain_size() > MAX_TABLES_SIZE {
            return Err(invalid("the tables of the recording are over 128 MiB"));
        }
        if buffers.len() >= MAX_BUFFERS || !buffers.iter().all(BufferSpec::is_sound) {
            return Err(invalid("the buffers are too many, or one has a bad name or page size"));
        }
        Ok(Self { file, version, buffers })
    }

    /// The buffers. Everything else names one by its place here.
    pub fn buffers(&self) -> &[BufferSpec] {
        &self.buffers
    }

    /// How the file will be written.
    pub fn encoding(&self) -> Encoding {
        Encoding { version: self.version, compression: self.file.compression() }
    }

    /// The formats and tables as they were at the start.
    pub fn metadata(&self) -> &std::sync::Arc<crate::Metadata> {
        self.file.metadata()
    }

    /// A packer for one CPU of the `buffer`th buffer.
    pub fn packer(&self, buffer: usize) -> io::Result<Packer> {
        let page_size = self.buffer(buffer, 0)?.page_size as usize;
        Ok(Packer::new(self.file.compression(), page_size, self.metadata().cpu_count()))
    }

    /// The `buffer`th buffer, if it and the CPU can exist.
    pub(super) fn buffer(&self, buffer: usize, cpu: u32) -> io::Result<&BufferSpec> {
        let found = self.buffers.get(buffer).filter(|_| cpu < MAX_CPUS);
        found.ok_or_else(|| invalid(format!("the recording has no CPU {cpu} in a buffer {buffer}")))
    }

    pub(super) fn encode(&self, out: &mut Composer) {
        out.string(&self.version.to_string()).u32(self.buffers.len() as u32);
        for buffer in &self.buffers {
            out.string(&buffer.name).string(&buffer.clock).u32(buffer.page_size);
        }
        let file = &self.file.0.source;
        out.raw(&file.bytes_up_to(0, usize::MAX));
    }

    pub(super) fn decode(mut fields: Parser<'_>) -> Option<io::Result<Self>> {
        let version = fields.string()?.parse().ok()?;
        let count = fields.u32().filter(|&count| count as usize <= MAX_BUFFERS)?;
        let buffers = (0..count)
            .map(|_| Some(BufferSpec::new(fields.string()?, fields.string()?, fields.u32()?)))
            .collect::<Option<_>>()?;
        fields.rest.starts_with(crate::container::MAGIC).then_some(())?;
        Some(Self::checked(fields.rest.to_vec(), version, buffers))
    }
}
