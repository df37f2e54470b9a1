//! Presents the catalog's tables to SQLite.

#![allow(unsafe_code, reason = "rusqlite's traits for virtual tables are unsafe to implement")]

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_int};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::vtab::{
    Context, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor, sqlite3_vtab,
    sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Error, Result, ffi};

use super::catalog::{Catalog, Content, Entry};
use super::counting::WEIGHT;
use super::plan::{Order, Plan};
use super::scan::{COMM, Scan, TS, Tally};
use super::store::{KEY, Lookup, Store};
use crate::formats::schema::TRACE;
use crate::formats::sqlite::declaration;

/// Each table is a module of its own, which costs nothing until a query names it.
pub fn register(database: &Connection, catalog: &Arc<Catalog>) -> Result<()> {
    const MODULE: Module<Table> = Module::eponymous_only_module();
    catalog.tables.iter().enumerate().try_for_each(|(index, entry)| {
        let table = AssertUnwindSafe((Arc::clone(catalog), index));
        database.create_module(entry.schema.name.as_str(), &MODULE, Some(table))
    })
}

#[repr(C)]
struct Table {
    base: sqlite3_vtab,
    catalog: Arc<Catalog>,
    index: usize,
    /// All that SQLite has weighed. It names the one that it chose by its place.
    plans: RefCell<Vec<Plan>>,
    store: OnceCell<Store>,
}

// SAFETY: the pointers in `base` are SQLite's, which uses a connection on one thread at a time.
unsafe impl Send for Table {}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab`.
unsafe impl VTab for Table {
    type Aux = AssertUnwindSafe<(Arc<Catalog>, usize)>;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        table: Option<&Self::Aux>,
        _module: &str,
        _database: &str,
        _name: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let (catalog, index) = table.expect("each module has its table").0.clone();
        let entry = &catalog.tables[index];
        let mut columns = Vec::from_iter(entry.schema.columns.iter().map(declaration));
        if entry.is_always_timed() {
            // Only then does SQLite ask for the rows in order, and end `min(ts)` at the first.
            columns[TS] += " NOT NULL";
        }
        let [trace, key, weight] = [TRACE, KEY, WEIGHT].map(|it| declaration(&it.column()));
        let visibility = if catalog.dataset.names.len() > 1 { "" } else { "HIDDEN" };
        columns.extend([format!("{trace} {visibility}"), format!("{key} HIDDEN PRIMARY KEY")]);
        if let Content::Events(_) = entry.content {
            columns.push(format!("{weight} HIDDEN"));
        }
        let sql = format!("CREATE TABLE x ({}) WITHOUT ROWID", columns.join(", "));
        let (base, plans, store) = Default::default();
        Ok((CString::new(sql)?.into(), Self { base, catalog, index, plans, store }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let mut plans = self.plans.borrow_mut();
        info.set_idx_num(plans.len() as c_int);
        plans.push(Plan::choose(&self.catalog, self.entry(), info)?);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor {
            base: sqlite3_vtab_cursor::default(),
            table: self,
            plan: None,
            rows: Rows::None,
        })
    }
}

impl Table {
    fn entry(&self) -> &Entry {
        &self.catalog.tables[self.index]
    }

    fn lookup(&self, plan: &Plan) -> Result<Lookup<'_>> {
        let store = match self.store.get() {
            Some(store) => store,
            None => Store::new().map(|new| self.store.get_or_init(|| new)).map_err(unreadable)?,
        };
        let lookup = store.prepare(&self.catalog, self.entry(), plan).map_err(unreadable)?;
        lookup.ok_or_else(interrupted)
    }
}

fn unreadable(error: crate::formats::Error) -> Error {
    Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_IOERR), Some(error.to_string()))
}

fn interrupted() -> Error {
    Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_INTERRUPT), None)
}

#[repr(C)]
struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    table: &'a Table,
    /// The number of the plan that gave the rows.
    plan: Option<c_int>,
    rows: Rows<'a>,
}

enum Rows<'a> {
    None,
    Scanned(Box<Scan<'a>>),
    Tallied(Tally),
    Stored(Lookup<'a>),
}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, number: c_int, _: Option<&CStr>, values: &Filters<'_>) -> Result<()> {
        match (self.plan.replace(number) == Some(number), &mut self.rows) {
            (true, Rows::Stored(lookup)) => return lookup.start(values),
            (true, Rows::Tallied(tally)) => {
                tally.rewind();
                return Ok(());
            }
            _ => {}
        }
        let table = self.table;
        let (catalog, plans) = (&*table.catalog, table.plans.borrow());
        let plan = &plans[number as usize];
        let is_again = plan.has_run.replace(true);
        let ids = match (&table.entry().content, &plan.order) {
            (Content::Events(ids), Order::Tallied(_)) => ids,
            (Content::Events(ids), Order::Any | Order::Earliest) if !is_again => ids,
            _ => {
                let mut lookup = table.lookup(plan)?;
                lookup.start(values)?;
                self.rows = Rows::Stored(lookup);
                return Ok(());
            }
        };
        let extent = plan.extent_for(values)?;
        let scan = Scan::new(catalog, ids, &extent, plan.uses(COMM));
        if scan.event().is_none() && extent == catalog.whole {
            catalog.note_empty(table.entry());
        }
        self.rows = match &plan.order {
            Order::Tallied(order) => {
                Rows::Tallied(Tally::new(scan, order, plan.is_weighted(table.entry())))
            }
            _ => Rows::Scanned(scan.into()),
        };
        if catalog.dataset.is_interrupted() { Err(interrupted()) } else { Ok(()) }
    }

    fn next(&mut self) -> Result<()> {
        match &mut self.rows {
            Rows::None => {}
            Rows::Scanned(scan) => scan.advance(),
            Rows::Tallied(tally) => tally.advance(),
            Rows::Stored(lookup) => lookup.advance()?,
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        match &self.rows {
            Rows::None => true,
            Rows::Scanned(scan) => scan.event().is_none(),
            Rows::Tallied(tally) => tally.is_done(),
            Rows::Stored(lookup) => lookup.row.is_empty(),
        }
    }

    fn column(&self, result: &mut Context, column: c_int) -> Result<()> {
        let column = column as usize;
        let is_weight = column == self.table.entry().weight_column();
        match &self.rows {
            Rows::None => Ok(()),
            Rows::Tallied(tally) if is_weight => result.set_result(tally.weight() as i64),
            _ if is_weight => result.set_result(1),
            Rows::Scanned(scan) => result.set_result(scan.cell(column)),
            Rows::Tallied(tally) => result.set_result(tally.cell(column).ok_or_else(|| {
                Error::ModuleError("this RIGHT JOIN needs an equality, or a LEFT JOIN".to_owned())
            })?),
            Rows::Stored(lookup) => result.set_result(lookup.row.get(column)),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Err(Error::ModuleError("the table has no rowid".to_owned()))
    }
}
