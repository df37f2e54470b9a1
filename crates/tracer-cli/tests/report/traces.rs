//! Traces for the tests: a real one, and small ones that are built for a case.

use std::io::Write;
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};
use trace_format::Encoding;
use trace_format::synthetic::TraceBuilder;

pub const SECOND: u64 = 1_000_000_000;
/// Where the built traces' functions start. Each is 0x100 bytes long.
pub const TEXT: u64 = 0xc010_0000;

/// 1,107 events: the scheduler's, and probes on a program that a real-time hog keeps waiting.
pub fn recorded() -> PathBuf {
    test_corpus::fixture("x86_64-crc-with-hog.dat")
}

pub fn saved(trace: &mut TraceBuilder) -> TempPath {
    file_of(&trace.bytes(Encoding::default()))
}

pub fn file_of(bytes: &[u8]) -> TempPath {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file.into_temp_path()
}

/// A trace with the task app-7 and the functions `outer`, `middle` and `inner`.
pub fn kernel() -> TraceBuilder {
    with_names(TraceBuilder::new())
}

pub fn with_names(mut trace: TraceBuilder) -> TraceBuilder {
    trace.task(7, "app");
    for (index, name) in (0..).zip(["outer", "middle", "inner", "last"]) {
        trace.symbol(TEXT + 0x100 * index, name);
    }
    trace
}

/// Adds an event `test:note` that prints its text.
pub fn note_type(trace: &mut TraceBuilder) -> u16 {
    trace.event_type("test", "note", &["__data_loc char[] text"], r#""%s", __get_str(text)"#)
}

/// Adds the entry and the exit event of function_graph, with `extra` fields in the exit.
pub fn graph_types(trace: &mut TraceBuilder, entry: &[&str], exit: &[&str]) -> (u16, u16) {
    let start = ["unsigned long func", "int depth"];
    let times = ["unsigned long long calltime", "unsigned long long rettime"];
    let print = r#""%ps", (void *)REC->func"#;
    (
        trace.event_type("ftrace", "funcgraph_entry", &[&start, entry].concat(), print),
        trace.event_type("ftrace", "funcgraph_exit", &[&start, &times[..], exit].concat(), print),
    )
}

pub fn stack_type(trace: &mut TraceBuilder) -> u16 {
    let fields = ["int size", "unsigned long caller[1]"];
    trace.event_type("ftrace", "kernel_stack", &fields, r#""%ps", (void *)REC->caller[0]"#)
}
