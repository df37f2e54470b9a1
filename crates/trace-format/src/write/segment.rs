//! The files that hold a CPU's data in a spool: `BUFFER.CPU.NUMBER.chunks` or `.raw`.
//!
//! A CPU has several, so that a flight recorder can drop the oldest, and so that assembling on a
//! full disk can free each one as it goes.

use std::io;
use std::path::{Path, PathBuf};

/// Segments sort in the order in which their data goes into the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment {
    pub buffer: usize,
    pub cpu: u32,
    pub number: u32,
    /// It holds bare pages rather than frames of chunks.
    pub is_raw: bool,
}

impl Segment {
    pub fn path(&self, folder: &Path) -> PathBuf {
        let kind = if self.is_raw { "raw" } else { "chunks" };
        folder.join(format!("{}.{}.{}.{kind}", self.buffer, self.cpu, self.number))
    }

    fn named(name: &str) -> Option<Self> {
        let [buffer, cpu, number, kind @ ("raw" | "chunks")] =
            name.split('.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (buffer, cpu, number) = (buffer.parse().ok()?, cpu.parse().ok()?, number.parse().ok()?);
        Some(Self { buffer, cpu, number, is_raw: kind == "raw" })
    }

    /// The segments in `folder`, in order, each with its size.
    pub fn list(folder: &Path) -> io::Result<Vec<(Self, u64)>> {
        let mut segments = Vec::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            let Some(segment) = entry.file_name().to_str().and_then(Self::named) else { continue };
            match entry.metadata() {
                Ok(found) => segments.push((segment, found.len())),
                // A flight recorder has just dropped it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        segments.sort();
        Ok(segments)
    }
}
