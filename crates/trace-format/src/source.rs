//! A file's bytes, readable at any offset from any thread.
//!
//! Files are read, not mapped: a map kills its reader when the file shrinks, counts towards its
//! memory, and cannot hold 4 GiB on a 32-bit machine.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub(crate) enum FileBytes {
    File { file: Arc<File>, len: u64 },
    Memory(Arc<Vec<u8>>),
}

impl FileBytes {
    pub fn from_file(file: File) -> io::Result<Self> {
        Ok(Self::File { len: file.metadata()?.len(), file: Arc::new(file) })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self::Memory(Arc::new(bytes))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Whether all of `size` bytes at `offset` are in the file.
    pub fn holds(&self, offset: u64, size: u64) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.len())
    }

    /// Fills as much of `buffer` as can be read. To its callers, a part that cannot be read is
    /// damage like any other.
    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let wanted = self.len().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut filled = 0;
        while filled < wanted {
            let (at, rest) = (offset + filled as u64, &mut buffer[filled..wanted]);
            let read = match self {
                Self::File { file, .. } => file.read_at(rest, at),
                Self::Memory(bytes) => (&bytes[at as usize..]).read(rest),
            };
            match read {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
                Ok(count) => filled += count,
            }
        }
        filled
    }

    /// Exactly `size` bytes. Nothing is allocated for a size that the file does not have.
    pub fn bytes(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        if !self.holds(offset, size) {
            return None;
        }
        let mut bytes = vec![0; usize::try_from(size).ok()?];
        (self.fill(offset, &mut bytes) == bytes.len()).then_some(bytes)
    }

    /// At most `size` bytes.
    pub fn bytes_up_to(&self, offset: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.len().saturating_sub(offset).min(size as u64) as usize];
        let filled = self.fill(offset, &mut bytes);
        bytes.truncate(filled);
        bytes
    }

    pub fn reader(&self, range: Range<u64>) -> RangeReader {
        RangeReader { source: self.clone(), range }
    }
}

/// Reads a part of a [`FileBytes`], up to where the file ends.
pub(crate) struct RangeReader {
    source: FileBytes,
    range: Range<u64>,
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.range.end.saturating_sub(self.range.start);
        let wanted = left.min(buffer.len() as u64) as usize;
        let count = self.source.fill(self.range.start, &mut buffer[..wanted]);
        self.range.start += count as u64;
        Ok(count)
    }
}
