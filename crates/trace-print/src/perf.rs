//! What the `perf` commands print, laid out as perf does.
//!
//! The keys of a JSON object stand in the order of their fields, which scripts may rely on.

pub mod annotate;
mod call_graph;
pub mod data_types;
pub mod diff;
pub mod header;
pub mod list;
pub mod outline;
mod payload;
pub mod report;
pub mod sched;
pub mod script;
pub mod stat;
pub mod trace;

use std::io::{self, Write};

use serde::{Serialize, Serializer};

pub use payload::Payloads;

/// An address in JSON, where a number would lose its low bits.
struct Hex(u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

fn write_json(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
