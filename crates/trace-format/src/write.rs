//! Writes trace.dat files.
//!
//! A file stores each CPU's data in one stretch, so several CPUs cannot be written in one pass.
//! A recording therefore goes to a [`Spool`] first: a [`Head`] written before tracing starts,
//! [`Chunk`]s for each CPU, and [`Addition`]s for what is learnt on the way. [`Spool::assemble`]
//! makes the file from whatever reached the disk. The same three things travel over a socket as
//! [`Piece`]s.

mod addition;
mod assemble;
mod convert;
mod cpu_spool;
mod file;
mod frames;
mod head;
mod lines;
mod packer;
mod piece;
mod scratch;
mod segment;
mod sink;
mod spool;
mod v6;
mod v7;

pub use addition::Addition;
pub use assemble::Space;
pub use convert::convert;
pub use cpu_spool::CpuSpool;
pub use file::Assembled;
pub(crate) use file::{Part, Plan, write_file};
pub use head::{BufferSpec, Head};
pub use packer::{Chunk, Packer};
pub use piece::Piece;
#[doc(hidden)]
pub use scratch::ScratchTrace;
pub use spool::Spool;

use std::io;

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}
