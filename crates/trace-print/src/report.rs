//! The parts of `tcmd report`.

pub mod events;
pub mod excerpt;
pub mod facts;
pub mod hist_tables;
mod lines;
mod spin;
pub mod summary;
mod turnstile;
pub mod wakeups;
