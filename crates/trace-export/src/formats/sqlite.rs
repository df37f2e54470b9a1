//! A SQLite database with a table for each event.

pub mod samples;

use std::path::Path;

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OpenFlags, Statement};

use super::table::{COMMON_COLUMNS, Cell, Column, Table, Type};
use super::{Compromises, Error, Row, Sink, slot};

/// Opens the empty file at `path`, in one transaction. It is thrown away if that fails, so it
/// needs no journal.
pub fn open(path: &Path) -> Result<Connection, Error> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(path, flags)?;
    database.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA cache_size = -32768; BEGIN",
    )?;
    Ok(database)
}

pub struct Writer<'a> {
    database: &'a Connection,
    /// Empty for a single trace, whose tables have no `trace` column.
    sources: &'a [String],
    inserts: Vec<Option<Statement<'a>>>,
}

impl<'a> Writer<'a> {
    pub fn new(database: &'a Connection, sources: &'a [String]) -> Self {
        Self {
            database,
            sources: if sources.len() > 1 { sources } else { &[] },
            inserts: Vec::new(),
        }
    }
}

impl Sink for Writer<'_> {
    fn add(&mut self, row: &Row<'_>) -> Result<(), Error> {
        let has_sources = !self.sources.is_empty();
        let insert = slot(&mut self.inserts, row.table.index, || {
            create(self.database, row.table, has_sources)
        })?;
        let stream = row.place.stream;
        insert.raw_bind_parameter(1, unsigned(row.place.timestamp))?;
        insert.raw_bind_parameter(2, stream.cpu)?;
        insert.raw_bind_parameter(3, row.pid)?;
        insert.raw_bind_parameter(4, row.comm)?;
        for (cell, place) in row.cells.iter().zip(5..) {
            bind(insert, place, cell)?;
        }
        let after = 5 + row.cells.len();
        insert.raw_bind_parameter(after, Some(&stream.instance).filter(|name| !name.is_empty()))?;
        if let Some(source) = self.sources.get(stream.file) {
            insert.raw_bind_parameter(after + 1, source)?;
        }
        insert.raw_execute()?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Compromises, Error> {
        // With no table at all, the file would stay empty, and not be a database.
        self.database.execute_batch("PRAGMA user_version = 1; COMMIT")?;
        Ok(Compromises::default())
    }
}

/// Names hold only letters, digits and `_`; the quotes are for those that are keywords.
fn create<'a>(
    database: &'a Connection,
    table: &Table,
    has_sources: bool,
) -> Result<Statement<'a>, Error> {
    let [ts, cpu, pid, comm, instance, trace] = COMMON_COLUMNS;
    let first = [(ts, "INTEGER"), (cpu, "INTEGER"), (pid, "INTEGER"), (comm, "TEXT")];
    let fields = table.columns.iter().map(|column| (column.name.as_str(), sql_type(column)));
    let last = [(instance, "TEXT")].into_iter().chain(has_sources.then_some((trace, "TEXT")));
    let columns = first.into_iter().chain(fields).chain(last);
    let columns: Vec<_> = columns.map(|(name, kind)| format!("\"{name}\" {kind}")).collect();
    let name = &table.name;
    database.execute_batch(&format!("CREATE TABLE \"{name}\" ({})", columns.join(", ")))?;
    Ok(database.prepare(&format!(
        "INSERT INTO \"{name}\" VALUES ({})",
        vec!["?"; columns.len()].join(", ")
    ))?)
}

fn sql_type(column: &Column) -> &'static str {
    match column.kind {
        _ if column.is_list => "TEXT",
        // An INTEGER column would round the text of `unsigned` to a REAL.
        Type::Unsigned if column.size == 8 => "",
        Type::Signed | Type::Unsigned | Type::Bool => "INTEGER",
        Type::Float => "REAL",
        Type::Text => "TEXT",
        Type::Bytes => "BLOB",
    }
}

/// SQLite's integers are signed, so a larger number keeps its value as decimal text.
fn unsigned(number: u64) -> Value {
    i64::try_from(number).map_or_else(|_| Value::Text(number.to_string()), Value::Integer)
}

fn bind(insert: &mut Statement<'_>, place: usize, cell: &Cell<'_>) -> rusqlite::Result<()> {
    let value = match cell {
        Cell::Null => ValueRef::Null,
        Cell::Signed(number) => ValueRef::Integer(*number),
        Cell::Unsigned(number) => return insert.raw_bind_parameter(place, unsigned(*number)),
        Cell::Float(float) => ValueRef::Real(*float),
        Cell::Bool(truth) => ValueRef::Integer((*truth).into()),
        Cell::Text(text) => ValueRef::Text(text.as_bytes()),
        Cell::Bytes(bytes) => ValueRef::Blob(bytes),
        Cell::List(items) => return insert.raw_bind_parameter(place, json_array(items)),
    };
    insert.raw_bind_parameter(place, value)
}

fn json_array(items: &[Cell<'_>]) -> String {
    let item = |cell: &Cell<'_>| match cell {
        Cell::Signed(number) => (*number).into(),
        Cell::Unsigned(number) => (*number).into(),
        Cell::Float(float) => (*float).into(),
        other => other.as_text().into(),
    };
    serde_json::Value::Array(items.iter().map(item).collect()).to_string()
}
