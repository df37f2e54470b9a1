//! Sums samples up: by stack, by the columns of a table, and as call paths.

#![allow(missing_docs, reason = "only for the tcmd binary")]

mod counts;
pub mod diff;
mod paths;
mod table;

pub use crate::profile::census::Census;
pub use counts::{Count, EventCounts, Labels, Level, Stack, StackCounts, TypeNames, percent};
pub use paths::Direction;
pub use table::{Column, Row, nested_rows, rows};
