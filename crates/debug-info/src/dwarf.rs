//! Lazy access to DWARF, in the terms that probes and data types need.
//!
//! Lookups return `Option`. The first parse error is kept in the [`Index`], and every
//! operation ends by asking for it, so that damage is never taken for absence.

#![allow(missing_docs, reason = "only for tcmd's own crates")]

mod die;
mod frames;
mod index;
mod lines;
mod locations;
mod search;
mod sections;
mod types;
mod unit;

pub use die::Die;
pub use frames::{CallFrames, Cfa};
pub use index::Index;
pub use lines::{Position, Row, path_ends_with};
pub use locations::{Location, location_at, location_list};
pub(crate) use sections::Stored;
pub use sections::{DwarfData, DwarfReader};
pub use types::{Member, Type, definition};
pub use unit::Unit;

pub type Slice<'a> = DwarfReader<'a>;

/// How far references and nesting are followed; damaged files can hold cycles.
pub const MAX_DEPTH: usize = 64;
