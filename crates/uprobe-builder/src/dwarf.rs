//! Lazy access to DWARF, in the terms that probes need.
//!
//! Lookups return `Option`. The first parse error is kept in the [`Index`], and every public
//! operation ends by asking for it, so that damage is never taken for absence.

mod die;
mod frames;
mod index;
mod lines;
mod locations;
mod search;
mod types;
mod unit;

pub(crate) use die::Die;
pub(crate) use frames::{CallFrames, Cfa};
pub(crate) use index::Index;
pub(crate) use lines::{Position, Row, path_ends_with};
pub(crate) use locations::{Location, location_at};
pub(crate) use types::{Member, Type};
pub(crate) use unit::Unit;

pub(crate) type Slice<'a> = debug_info::DwarfReader<'a>;

/// How far references and nesting are followed; damaged files can hold cycles.
pub(crate) const MAX_DEPTH: usize = 64;
