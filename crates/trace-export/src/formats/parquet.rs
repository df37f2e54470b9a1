//! A folder with a Parquet file for each event.

mod column;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use self::column::ColumnBuffer;
use super::table::{COMMON_COLUMNS, Cell, Table, Type};
use super::{Compromises, Error, Row, Sink, slot};

/// When all tables together hold this much, the largest is written as a row group.
const MOST_BUFFERED: usize = 48 << 20;
const WRITE_SIZE: usize = 1 << 20;

pub struct Writer<'a> {
    folder: &'a Path,
    sources: &'a [String],
    tables: Vec<Option<TableFile>>,
    buffered: usize,
}

impl<'a> Writer<'a> {
    pub fn new(folder: &'a Path, sources: &'a [String]) -> Self {
        Self { folder, sources, tables: Vec::new(), buffered: 0 }
    }
}

impl Sink for Writer<'_> {
    fn add(&mut self, row: &Row<'_>) -> Result<(), Error> {
        let table =
            slot(&mut self.tables, row.table.index, || TableFile::create(self.folder, row.table))?;
        let stream = row.place.stream;
        let first = [
            Cell::Signed(row.place.timestamp.cast_signed()),
            Cell::Signed(stream.cpu.into()),
            Cell::Signed(row.pid.into()),
            Cell::Text(row.comm.into()),
        ];
        let last = [
            if stream.instance.is_empty() {
                Cell::Null
            } else {
                Cell::Text(stream.instance.as_str().into())
            },
            self.sources.get(stream.file).map_or(Cell::Null, |source| Cell::Text(source.into())),
        ];
        let cells = first.iter().chain(row.cells).chain(&last);
        let added: usize =
            table.columns.iter_mut().zip(cells).map(|(column, cell)| column.push(cell)).sum();
        table.buffered += added;
        self.buffered += added;
        if self.buffered > MOST_BUFFERED
            && let Some(largest) =
                self.tables.iter_mut().flatten().max_by_key(|table| table.buffered)
        {
            self.buffered -= largest.buffered;
            largest.write_row_group()?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Compromises, Error> {
        for mut table in self.tables.into_iter().flatten() {
            table.write_row_group()?;
            table.file.into_inner()?.flush()?;
        }
        Ok(Compromises::default())
    }
}

struct TableFile {
    file: SerializedFileWriter<Appender>,
    columns: Vec<ColumnBuffer>,
    buffered: usize,
}

impl TableFile {
    fn create(folder: &Path, table: &Table) -> Result<Self, Error> {
        let [ts, cpu, pid, comm, instance, trace] = COMMON_COLUMNS;
        let first = [
            (ts, Type::Signed, 8),
            (cpu, Type::Signed, 4),
            (pid, Type::Signed, 4),
            (comm, Type::Text, 1),
        ];
        let last = [(instance, Type::Text, 1), (trace, Type::Text, 1)];
        let common = |(name, kind, size)| ColumnBuffer::new(name, kind, size, false);
        let fields =
            table.columns.iter().map(|c| ColumnBuffer::new(&c.name, c.kind, c.size, c.is_list));
        let columns: Vec<_> =
            first.map(common).into_iter().chain(fields).chain(last.map(common)).collect();

        let declarations: String = columns.iter().map(ColumnBuffer::declaration).collect();
        let schema = parse_message_type(&format!("message event {{ {declarations} }}"))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = properties.set_column_dictionary_enabled(ts.into(), false).build();
        let appender =
            Appender { path: folder.join(format!("{}.parquet", table.name)), pending: Vec::new() };
        let file = SerializedFileWriter::new(appender, Arc::new(schema), Arc::new(properties))?;
        Ok(Self { file, columns, buffered: 0 })
    }

    fn write_row_group(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.buffered) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        let mut columns = self.columns.iter_mut();
        while let Some((mut writer, column)) = group.next_column()?.zip(columns.next()) {
            column.drain_into(&mut writer)?;
            writer.close()?;
        }
        group.close()?;
        Ok(self.file.inner_mut().flush()?)
    }
}

/// A file that is open only while it is written to: a trace can have thousands of event types.
struct Appender {
    path: PathBuf,
    pending: Vec<u8>,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= WRITE_SIZE {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        super::append(&self.path, &std::mem::take(&mut self.pending))
    }
}
