//! The six tables of a trace. Their bytes are the same in both versions of the file, and stay
//! where they are, compressed, until someone asks for them.

use std::io::{self, Write};

use crate::codec::{Compressor, Decompressor, compress_stream};
use crate::damage::DamageLog;
use crate::description::{FTRACE_SYSTEM, Systems};
use crate::format::ByteOrder;
use crate::source::FileBytes;
use crate::wire::{Composer, Parser};
use crate::{Compression, Description};

/// The largest table or section that is read.
pub(crate) const MAX_TABLE_SIZE: u64 = 256 << 20;

/// Each value is the id of the table's section.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    Headers = 16,
    FtraceFormats,
    EventFormats,
    Symbols,
    Printk,
    Tasks,
}

impl Table {
    /// In the order of a version 6 file.
    pub const ALL: [Self; 6] = [
        Self::Headers,
        Self::FtraceFormats,
        Self::EventFormats,
        Self::Symbols,
        Self::Printk,
        Self::Tasks,
    ];

    pub fn with_id(id: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|table| *table as u16 == id)
    }

    fn index(self) -> usize {
        self as usize - Self::Headers as usize
    }

    /// The description that trace-cmd gives its section.
    pub fn name(self) -> &'static str {
        ["headers", "ftrace events", "events format", "kallsyms", "printk", "command lines"]
            [self.index()]
    }

    /// For a table that is one text, the width of the length ahead of it.
    pub fn length_width(self) -> usize {
        if self == Self::Tasks { 8 } else { 4 }
    }
}

/// Bytes in a file, perhaps compressed.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub source: FileBytes,
    pub offset: u64,
    pub stored_size: u64,
    pub compression: Compression,
    pub plain_size: u64,
}

impl Stored {
    pub fn plain(source: &FileBytes, offset: u64, size: u64) -> Self {
        let (source, compression) = (source.clone(), Compression::None);
        Self { source, offset, stored_size: size, compression, plain_size: size }
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self::plain(&FileBytes::from_bytes(bytes), 0, size)
    }

    fn stored_bytes(&self) -> Option<Vec<u8>> {
        let fits = self.stored_size.max(self.plain_size) <= MAX_TABLE_SIZE;
        fits.then(|| self.source.bytes(self.offset, self.stored_size))?
    }

    pub fn load(&self) -> Option<Vec<u8>> {
        let stored = self.stored_bytes()?;
        if self.compression == Compression::None {
            return Some(stored);
        }
        let mut plain = vec![0; self.plain_size as usize];
        let whole = plain.is_empty()
            || Decompressor::default().decompress(self.compression, &stored, &mut plain);
        whole.then_some(plain)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TableSet {
    pub order: ByteOrder,
    stored: [Option<Stored>; 6],
    damage: DamageLog,
}

impl TableSet {
    pub fn new(order: ByteOrder, damage: DamageLog) -> Self {
        Self { order, stored: Default::default(), damage }
    }

    /// Symbols are left to the caller, who may not want a copy of them.
    pub fn without_symbols(description: &Description) -> Self {
        let order = crate::wire::byte_order(description.big_endian);
        let mut tables = Self::new(order, DamageLog::default());
        tables.set_headers(&description.header_page, &description.header_event);
        tables.set_systems(&description.systems);
        tables.set_text(Table::Printk, &description.printk_formats);
        tables.set_text(Table::Tasks, &description.cmdlines);
        tables
    }

    pub fn has(&self, table: Table) -> bool {
        self.stored[table.index()].is_some()
    }

    pub fn set(&mut self, table: Table, stored: Stored) {
        self.stored[table.index()] = Some(stored);
    }

    pub fn note_broken(&self, table: Table) {
        self.damage.note(format!("the {:?} table is broken", table.name()));
    }

    fn load(&self, table: Table) -> Option<Vec<u8>> {
        let bytes = self.stored[table.index()].as_ref()?.load();
        if bytes.is_none() {
            self.note_broken(table);
        }
        bytes
    }

    /// Runs `parse` on the table if it is there, and notes the damage if it gives up.
    fn parse(&self, table: Table, parse: impl FnOnce(&mut Parser<'_>) -> Option<()>) {
        if let Some(bytes) = self.load(table)
            && parse(&mut Parser::new(&bytes, self.order)).is_none()
        {
            self.note_broken(table);
        }
    }

    /// The text of the symbols, printk formats or task names.
    pub fn text(&self, table: Table) -> Vec<u8> {
        let Some(mut bytes) = self.load(table) else { return Vec::new() };
        let width = table.length_width();
        match Parser::new(&bytes, self.order).sized(width as u64).map(<[u8]>::len) {
            Some(size) => bytes.truncate(width + size),
            None => self.note_broken(table),
        }
        bytes.drain(..width.min(bytes.len()));
        bytes
    }

    pub fn set_text(&mut self, table: Table, text: &[u8]) {
        let mut bytes = Composer::new(self.order);
        bytes.sized(table.length_width(), text);
        self.set(table, Stored::in_memory(bytes.bytes));
    }

    /// Sets a text table to the `size` bytes that `supply` writes, compressing them as they come.
    pub fn pack_text(
        &mut self,
        table: Table,
        compression: Compression,
        size: u64,
        supply: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut length = Composer::new(self.order);
        length.number(table.length_width(), size);
        let plain_size = size + length.bytes.len() as u64;
        let packed = compress_stream(compression, plain_size, |out| {
            out.write_all(&length.bytes)?;
            supply(out)
        })?;
        self.set(table, Stored { compression, plain_size, ..Stored::in_memory(packed) });
        Ok(())
    }

    /// The size of all tables, decompressed.
    pub fn plain_size(&self) -> u64 {
        self.stored.iter().flatten().map(|stored| stored.plain_size).sum()
    }

    /// `header_page` and `header_event`.
    pub fn headers(&self) -> (Vec<u8>, Vec<u8>) {
        let mut headers = (Vec::new(), Vec::new());
        self.parse(Table::Headers, |table| {
            for text in [&mut headers.0, &mut headers.1] {
                table.string()?;
                *text = table.sized(8)?.to_vec();
            }
            Some(())
        });
        headers
    }

    fn set_headers(&mut self, page: &[u8], event: &[u8]) {
        let mut bytes = Composer::new(self.order);
        bytes.string("header_page").sized(8, page).string("header_event").sized(8, event);
        self.set(Table::Headers, Stored::in_memory(bytes.bytes));
    }

    /// Gives `visit` each event's system and format, ftrace's own first.
    pub fn each_format(&self, mut visit: impl FnMut(&str, &[u8])) {
        let mut system = |name: &str, table: &mut Parser<'_>| {
            (0..table.u32()?).try_for_each(|_| table.sized(8).map(|text| visit(name, text)))
        };
        self.parse(Table::FtraceFormats, |table| system(FTRACE_SYSTEM, table));
        self.parse(Table::EventFormats, |table| {
            (0..table.u32()?).try_for_each(|_| system(&table.string()?, table))
        });
    }

    pub fn systems(&self) -> Systems {
        let mut systems = Systems::new();
        self.each_format(|system, text| match systems.last_mut() {
            Some((last, formats)) if last == system => formats.push(text.to_vec()),
            _ => systems.push((system.to_owned(), vec![text.to_vec()])),
        });
        systems
    }

    pub fn set_systems(&mut self, systems: &Systems) {
        let (own, others): (Vec<_>, Vec<_>) =
            systems.iter().partition(|(name, _)| name == FTRACE_SYSTEM);
        let own: Vec<_> = own.iter().flat_map(|(_, formats)| formats).collect();
        let mut bytes = Composer::new(self.order);
        own.iter().fold(bytes.u32(own.len() as u32), |bytes, text| bytes.sized(8, text));
        self.set(Table::FtraceFormats, Stored::in_memory(bytes.bytes));

        let mut bytes = Composer::new(self.order);
        bytes.u32(others.len() as u32);
        for (name, formats) in others {
            bytes.string(name).u32(formats.len() as u32);
            formats.iter().fold(&mut bytes, |bytes, text| bytes.sized(8, text));
        }
        self.set(Table::EventFormats, Stored::in_memory(bytes.bytes));
    }

    /// The table as a file with `compression` stores it, and its plain size. One that is stored
    /// that way already is not compressed again; one that is missing comes out empty.
    pub fn packed(&self, table: Table, compression: Compression) -> io::Result<(Vec<u8>, u64)> {
        if let Some(stored) = &self.stored[table.index()]
            && stored.compression == compression
            && let Some(bytes) = stored.stored_bytes()
        {
            return Ok((bytes, stored.plain_size));
        }
        let plain = self.load(table).unwrap_or_else(|| self.empty(table));
        Ok((Compressor::new(compression).compress(&plain)?, plain.len() as u64))
    }

    fn empty(&self, table: Table) -> Vec<u8> {
        match table {
            Table::Headers => [b"header_page\0", &[0; 8][..], b"header_event\0", &[0; 8]].concat(),
            _ => vec![0; table.length_width()],
        }
    }

    /// The same tables, each read through and put together again, so that none is broken.
    pub fn mended(&self) -> Self {
        let mut tables = Self::new(self.order, self.damage.clone());
        let (page, event) = self.headers();
        tables.set_headers(&page, &event);
        tables.set_systems(&self.systems());
        for table in [Table::Symbols, Table::Printk, Table::Tasks] {
            tables.set_text(table, &self.text(table));
        }
        tables
    }
}
