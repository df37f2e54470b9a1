//! Queries the inputs in place, through SQLite's virtual tables.
//!
//! A table of events is read straight from the trace, and only where its `ts` and `cpu` allow. A
//! table that a join reads again and again, and any of the model's, is copied once to a [`store`].

mod catalog;
mod counting;
mod functions;
mod output;
mod plan;
mod scan;
mod store;
mod task_names;
mod virtual_table;

use std::ffi::CString;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::Value;
use rusqlite::{Batch, Connection, ErrorCode, ffi};
use trace_print::line::Format;

use self::catalog::Catalog;
use super::Dataset;
use super::model::STACKS_VIEW;

/// How many steps of a query pass between two looks for an interrupt.
const STEPS: i32 = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The query is wrong.
    #[error("{0}")]
    Query(String),
    #[error("the query failed: {0}")]
    Failed(#[from] rusqlite::Error),
    /// A table's rows could not be read.
    #[error("{0}")]
    Unreadable(String),
    #[error("the query was interrupted")]
    Interrupted,
    #[error("cannot write the result")]
    Output(#[from] io::Error),
}

pub struct Session {
    database: Connection,
    catalog: Arc<Catalog>,
}

impl Session {
    pub fn new(dataset: Dataset) -> Result<Self, Error> {
        let catalog = Arc::new(Catalog::new(dataset));
        // A user's own tables go to a nameless temporary file.
        let mut database = Connection::open("")?;
        virtual_table::register(&database, &catalog)?;
        functions::register(&database)?;
        database.execute_batch(STACKS_VIEW)?;
        // A misspelt name in double quotes would else be taken for a string.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        database.authorizer(Some(refuse_files))?;
        let interrupt = Arc::clone(&catalog.dataset.interrupt);
        database.progress_handler(STEPS, Some(move || interrupt.load(Ordering::Relaxed)))?;
        Ok(Self { database, catalog })
    }

    pub fn dataset(&self) -> &Dataset {
        &self.catalog.dataset
    }

    /// Whether `sql` ends in a semicolon that is outside of any string or comment.
    #[allow(unsafe_code, reason = "rusqlite has no wrapper for it")]
    pub fn is_complete(sql: &str) -> bool {
        // SAFETY: it only reads the string, up to its NUL.
        CString::new(sql).map_or(true, |sql| unsafe { ffi::sqlite3_complete(sql.as_ptr()) } != 0)
    }

    /// Runs each statement of `sql`, and writes its rows.
    pub fn query(&self, sql: &str, format: Format, out: &mut impl Write) -> Result<(), Error> {
        let mut statements = Batch::new(&self.database, sql);
        while let Some(statement) = statements.next().map_err(|error| self.explain(error))? {
            let names = Vec::from_iter(statement.column_names().map(str::to_owned));
            if statement.parameter_count() > 0 {
                let name = statement.parameter_name(1).unwrap_or("?");
                return Err(Error::Query(format!(
                    "{name} has no value\n  write the value; a shell fills in $NAME only between double quotes"
                )));
            }
            let weighted = statement.expanded_sql().and_then(|sql| counting::weighted(&sql));
            // A table that has no weights refuses this form.
            let weighted = weighted.and_then(|sql| self.database.prepare(&sql).ok());
            let mut statement = weighted.unwrap_or(statement);
            let rows = statement.query_map([], |row| {
                (0..names.len()).map(|column| row.get_ref(column).map(output::owned)).collect()
            });
            let rows = rows.map_err(|error| self.explain(error))?;
            let rows = rows.map(|row| row.map_err(|error| self.explain(error)));
            output::write(&names, rows, format, out)?;
        }
        Ok(())
    }

    /// Lists the model's tables, and those of the events that occur.
    pub fn list_tables(&self, format: Format, out: &mut impl Write) -> Result<(), Error> {
        let rows = self.catalog.contents().into_iter().map(|row| Ok(row.map(Value::Text).into()));
        output::write(&["table", "holds"].map(str::to_owned), rows, format, out)
    }

    pub fn list_columns(
        &self,
        table: &str,
        format: Format,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        let [name, text] = ["\"", "'"].map(|quote| table.replace(quote, &quote.repeat(2)));
        let exists = self.database.prepare(&format!("SELECT * FROM \"{name}\""));
        exists.map_err(|error| self.explain(error))?;
        self.query(&format!("SELECT name, type FROM pragma_table_info('{text}')"), format, out)
    }

    /// What may mislead in the queries since the last call, such as a table that was empty.
    pub fn take_notes(&self) -> Vec<String> {
        self.catalog.take_notes()
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        if self.dataset().is_interrupted() {
            return Error::Interrupted;
        }
        let message = match &error {
            _ if error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied) => {
                let refusal = "a query cannot open, change or create a file\n  `tcmd export --format sqlite` writes a database";
                return Error::Query(refusal.to_owned());
            }
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            rusqlite::Error::SqliteFailure(failure, Some(message))
                if failure.code == ErrorCode::Unknown =>
            {
                message
            }
            rusqlite::Error::SqliteFailure(failure, Some(message))
                if failure.code == ErrorCode::SystemIoFailure =>
            {
                return Error::Unreadable(message.clone());
            }
            _ => return Error::Failed(error),
        };
        let remedy = if let Some(typed) = message.strip_prefix("no such table: ") {
            let names = self.catalog.tables.iter().map(|table| &table.schema.name);
            match kernel_tables::nearest(typed, names).first() {
                Some(nearest) => format!("did you mean {nearest}? `.tables` lists them"),
                None => "`.tables` lists them".to_owned(),
            }
        } else if message.starts_with("no such column") {
            "`.schema TABLE` lists a table's columns".to_owned()
        } else if message.ends_with("syntax error") {
            "the language is SQLite's; put a name that is a keyword in double quotes".to_owned()
        } else if message.contains(" may not be ") && !message.ends_with("window function") {
            "make a copy to change, with CREATE TABLE own AS SELECT".to_owned()
        } else {
            "docs/sql.md describes the tables and the functions".to_owned()
        };
        Error::Query(format!("{message}\n  {remedy}"))
    }
}

/// `VACUUM INTO` attaches its file too.
fn refuse_files(context: AuthContext<'_>) -> Authorization {
    match context.action {
        // An `ATTACH` of a computed name is not told apart from what is unknown.
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. }
            if pragma_name.to_ascii_lowercase().ends_with("_directory") =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}
