//! Runs perf's Python scripts on profiles and traces. It serves tcmd, and promises no interface.
//!
//! The script runs in a child `python3`. This crate sends it one JSON message a line, and the
//! modules in `python/` turn each message into the calls that perf would make.

#![allow(missing_docs, reason = "every item is hidden")]

mod event_types;
mod mappings;
mod message;
mod profile;
mod runner;
mod sample_extras;
mod sites;
mod starter;
mod stat;
mod trace;

#[doc(hidden)]
pub use profile::{Choice, run_on_profile};
#[doc(hidden)]
pub use runner::{Error, Script};
#[doc(hidden)]
pub use starter::{Starter, starter_for_profile, starter_for_trace};
#[doc(hidden)]
pub use trace::run_on_trace;
