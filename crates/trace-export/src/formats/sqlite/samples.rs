//! A profile as a SQLite database: its samples, and the tree of their call paths.

use std::path::Path;

use rusqlite::{Statement, params};
use rustc_hash::FxHashMap;

use super::{open, unsigned};
use crate::formats::Error;

const SCHEMA: &str = "
    CREATE TABLE samples (ts INTEGER, cpu INTEGER, pid INTEGER, tid INTEGER, comm TEXT, event TEXT,
        period INTEGER, address, symbol TEXT, object TEXT, call_path INTEGER REFERENCES call_paths,
        cut_short INTEGER);
    CREATE TABLE call_paths (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES call_paths,
        symbol TEXT, object TEXT, kernel INTEGER, inlined INTEGER);
    CREATE TABLE lost (count INTEGER);
    CREATE VIEW stacks (call_path, stack) AS
        WITH RECURSIVE path (id, stack) AS (
            SELECT id, coalesce(symbol, '[unknown]') FROM call_paths WHERE parent IS NULL
            UNION ALL
            SELECT call_paths.id, stack || ';' || coalesce(symbol, '[unknown]')
            FROM call_paths JOIN path ON parent = path.id)
        SELECT * FROM path";

/// One sample of a profile.
#[derive(Debug, Clone, Copy)]
pub struct Sample<'a> {
    /// In nanoseconds, if it was recorded.
    pub timestamp: Option<u64>,
    /// If it was recorded.
    pub cpu: Option<u32>,
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The thread's name.
    pub comm: &'a str,
    /// What was counted.
    pub event: &'a str,
    /// How much of it the sample stands for.
    pub period: u64,
    /// Where it hit.
    pub address: u64,
    /// The function there.
    pub frame: SampleFrame<'a>,
    /// Whether the stack lacks its outer callers.
    pub cut_short: bool,
}

/// One level of a sample's stack.
#[derive(Debug, Clone, Copy)]
pub struct SampleFrame<'a> {
    /// The function, if it is known.
    pub symbol: Option<&'a str>,
    /// The file that holds its code.
    pub object: &'a str,
    /// Whether that is the kernel or a module.
    pub kernel: bool,
    /// Whether it was inlined into its caller.
    pub inlined: bool,
}

/// Takes a profile's samples.
pub struct SampleWriter<'a> {
    insert_sample: Statement<'a>,
    insert_path: Statement<'a>,
    names: FxHashMap<Box<str>, usize>,
    /// By parent, symbol, object and whether inlined.
    paths: FxHashMap<(Option<i64>, Option<usize>, usize, bool), i64>,
}

/// Writes the samples that `feed` gives to the empty file at `path`. `feed` returns the number of
/// samples that were lost.
pub fn write_samples<E: From<Error>>(
    path: &Path,
    feed: impl FnOnce(&mut SampleWriter<'_>) -> Result<u64, E>,
) -> Result<(), E> {
    let database = open(path)?;
    database.execute_batch(SCHEMA).map_err(Error::from)?;
    let prepare = |sql| database.prepare(sql).map_err(Error::from);
    let lost = feed(&mut SampleWriter {
        insert_sample: prepare("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?,
        insert_path: prepare("INSERT INTO call_paths VALUES (NULL, ?, ?, ?, ?, ?)")?,
        names: FxHashMap::default(),
        paths: FxHashMap::default(),
    })?;
    if lost > 0 {
        database.execute("INSERT INTO lost VALUES (?)", [unsigned(lost)]).map_err(Error::from)?;
    }
    let finish = "CREATE INDEX callees ON call_paths (parent); PRAGMA user_version = 1; COMMIT";
    Ok(database.execute_batch(finish).map_err(Error::from)?)
}

impl SampleWriter<'_> {
    /// Adds a sample with its stack, root first.
    pub fn add<'f>(
        &mut self,
        sample: &Sample<'_>,
        stack: impl IntoIterator<Item = SampleFrame<'f>>,
    ) -> Result<(), Error> {
        let path =
            stack.into_iter().try_fold(None, |parent, frame| self.path(parent, frame).map(Some))?;
        let Sample { cpu, pid, tid, comm, event, frame, cut_short, .. } = sample;
        let (time, period, address) =
            (sample.timestamp.map(unsigned), unsigned(sample.period), unsigned(sample.address));
        let values = params![
            time,
            cpu,
            pid,
            tid,
            comm,
            event,
            period,
            address,
            frame.symbol,
            frame.object,
            path,
            cut_short
        ];
        self.insert_sample.execute(values)?;
        Ok(())
    }

    fn path(&mut self, parent: Option<i64>, frame: SampleFrame<'_>) -> Result<i64, Error> {
        let SampleFrame { symbol, object, kernel, inlined } = frame;
        let key =
            (parent, symbol.map(|name| self.number_of(name)), self.number_of(object), inlined);
        if let Some(known) = self.paths.get(&key) {
            return Ok(*known);
        }
        let id = self.insert_path.insert(params![parent, symbol, object, kernel, inlined])?;
        self.paths.insert(key, id);
        Ok(id)
    }

    fn number_of(&mut self, name: &str) -> usize {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.names.insert(name.into(), self.names.len());
            self.names.len() - 1
        })
    }
}
