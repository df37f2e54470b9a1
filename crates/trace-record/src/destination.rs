//! Where a recording goes: a file on this machine, or a listener on another.

use std::fs::File;
use std::io;
use std::path::Path;

use trace_format::Encoding;
use trace_format::write::{Addition, Head};

use crate::{Error, Result};

/// A place that has agreed to take a recording. It is made before the kernel is touched.
pub trait Destination {
    fn encoding(&self) -> Encoding;

    /// The absolute path by which `tcmd recover` would find the recording.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// The bytes that it has room for.
    fn free_bytes(&self) -> u64 {
        u64::MAX
    }

    /// Whether it holds all in memory, where only the head is compressed.
    fn is_memory(&self) -> bool {
        false
    }

    /// Takes the metadata, before tracing starts. The kernel's buffers hold `capacity` bytes.
    fn open(self: Box<Self>, head: Head, capacity: u64) -> Result<Box<dyn Store>>;
}

/// A recording in progress. An error from it or from a sink ends the recording.
pub trait Store: Sync {
    fn cpu_sink(&self, buffer: usize, cpu: u32) -> io::Result<Box<dyn CpuSink>>;

    fn add(&self, addition: &Addition) -> io::Result<()>;

    /// Makes what has been flushed survive a power cut.
    fn sync(&self) -> io::Result<()>;

    /// The bytes stored so far.
    fn size(&self) -> u64;

    /// Keeps the state of the kernel's buffers, by which a recovery knows them for its own.
    fn keep_fingerprint(&self, _fingerprint: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// Why it asked for an early stop, if it did.
    fn trouble(&self) -> Option<Error> {
        None
    }

    /// Succeeds only if the file is whole. Every sink has been flushed and dropped.
    fn finish(self: Box<Self>) -> Result<Delivered>;

    /// Gives up a recording that never started.
    fn discard(self: Box<Self>);
}

/// Takes one CPU's data of one buffer, on that CPU's thread.
pub trait CpuSink: Send {
    /// Fails unless `bytes` of sub-buffers can be stored. It is asked before they leave the kernel.
    fn make_room(&mut self, _bytes: usize) -> io::Result<()> {
        Ok(())
    }

    /// Takes whole sub-buffers, and may hold them back to compress them with the next ones.
    fn write(&mut self, sub_buffers: &[u8]) -> io::Result<()>;

    /// Holds nothing back any more: what was written outlives this process.
    fn flush(&mut self) -> io::Result<()>;

    /// A file that takes sub-buffers as they are, if they are compressed later.
    fn raw_file(&self) -> Option<&File> {
        None
    }
}

/// A finished file.
#[derive(Debug)]
pub struct Delivered {
    /// Where it is, for the user.
    pub place: String,
    pub size: u64,
    /// It holds only the newest of the events that were recorded.
    pub trimmed: bool,
}
