//! The parts of `tcmd report`.

pub mod events;
pub mod excerpt;
pub mod facts;
mod lines;
pub mod summary;
mod turnstile;
pub mod wakeups;
