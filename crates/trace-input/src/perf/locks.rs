//! Opens a recording of locks, with their names.

use std::path::Path;

use trace_analysis::type_table::TypeTable;
use trace_format::{RecordSource, Trace};

use super::{Opened, SymbolPaths};
use crate::import::perf::{LockNames, import_with_locks};
use crate::open::failure;
use crate::request::{FileRequest, Request};
use crate::{Error, Input};

pub struct Recording {
    pub input: Input,
    pub names: LockNames,
    /// Whether the events were recorded.
    pub has_futexes: bool,
    pub has_kernel_locks: bool,
}

/// Only a perf.data says where programs lay, so the locks of a trace have no names.
pub fn open(path: &Path, symbols: &SymbolPaths) -> Result<Recording, Error> {
    let (trace, names, events) = match Opened::all(&[FileRequest::new(path)])?.remove(0) {
        Opened::PerfData(content) => {
            import_with_locks(content, symbols).map_err(|error| failure(path, error))?
        }
        other => {
            let trace = other.into_trace(path, symbols)?;
            let events = events_in(&trace);
            (trace, LockNames::default(), events)
        }
    };
    let has = |names: [&str; 2]| {
        names.iter().all(|name| events.iter().any(|event| event.starts_with(name)))
    };
    let has_futexes = has(["syscalls:sys_enter_futex", "syscalls:sys_exit_futex"]);
    let has_kernel_locks = has(["lock:contention_begin", "lock:contention_end"]);
    let files = vec![FileRequest { opened: Some(trace), ..FileRequest::new(path) }];
    let input = Input::select(Request { files, ..Request::default() })?;
    Ok(Recording { input, names, has_futexes, has_kernel_locks })
}

/// A trace may have the formats of events that were not recorded.
fn events_in(trace: &Trace) -> Vec<String> {
    let mut names = TypeTable::default();
    trace.read(|record| {
        if let Some(event) = record.event() {
            names.get(event, || event.format().map(|it| format!("{}:{}", it.system(), it.name())));
        }
    });
    names.into_values().flatten().collect()
}
