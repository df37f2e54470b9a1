//! `perf script`, Python scripts and the exports of stacks, beside perf 6.12 and pprof.

#![cfg(all(feature = "script", feature = "export"))]

mod endings;
mod flags;
mod hooks;
mod run;
mod traces;
mod viewers;
