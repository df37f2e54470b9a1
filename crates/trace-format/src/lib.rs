//! Reads and writes trace.dat files as streams of typed events.

pub mod filter;
pub mod format;
pub mod latency;
pub mod print;
