//! Compares recordings by name, and tells change from noise.
//!
//! Each recording is reduced to a [`Digest`], whose size depends on the names in it and not on its
//! length. [`compare`] tests every name that both sides could have shown.

mod change;
mod compare;
mod digest;
mod names;
mod nesting;
mod reader;
mod scale;
mod series;
mod side;
mod span_finder;
mod speed;
mod statistics;
mod tester;

pub use change::{Aspect, Change, Figures, Part};
pub use compare::{Comparison, FALSE_ALARM_RATE, Options, compare};
pub use digest::{Digest, Sample};
pub use names::{Key, Kind, Unit};
pub use reader::digest_trace;
pub use scale::{Basis, NoBasis, Per};
