//! Sums samples up: by stack, by the columns of a table, and as call trees.

#![allow(missing_docs, reason = "only for the tcmd binary")]

mod counts;
mod table;
mod tree;

pub use counts::{Count, Level, Stack, StackCounts};
pub use table::{Column, Row, rows};
pub use tree::{CallTree, Direction};
