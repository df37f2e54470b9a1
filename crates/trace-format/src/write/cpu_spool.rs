//! One CPU's way into a spool.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::frames::FrameWriter;
use super::piece::encode_chunk;
use super::spool::Folder;
use super::{Chunk, Head, Packer, invalid};
use crate::Compression;

/// A segment closes at an eighth of all that came before it, within these sizes. That keeps the
/// files few, and the room needed to move one small.
const SMALLEST_SEGMENT: u64 = 128 << 10;
const LARGEST_SEGMENT: u64 = 64 << 20;

/// Takes one CPU's pages. It holds at most one file open, from its first chunk on.
///
/// After an error, such as a full disk, the spool is whole and the pages are still here for the
/// next [`flush`](Self::flush). Dropping it does not flush.
pub struct CpuSpool {
    packer: Packer,
    compression: Compression,
    page_size: usize,
    segments: Segments,
}

struct Segments {
    folder: Arc<Folder>,
    buffer: usize,
    cpu: u32,
    open: Option<FrameWriter>,
    /// The size of the newest segment, while its file is closed.
    closed_at: Option<u64>,
    /// Each segment's path and the size of its events, oldest first.
    kept: VecDeque<(PathBuf, u64)>,
    keep_newest: Option<u64>,
    /// The size of the events that have yet to reach a segment.
    pending: u64,
    /// Closed segments, and the new name of the open one, may not have reached the disk.
    unsynced: usize,
    written: u64,
}

impl CpuSpool {
    pub(super) fn new(
        folder: Arc<Folder>,
        head: &Head,
        buffer: usize,
        cpu: u32,
    ) -> io::Result<Self> {
        let kept = VecDeque::new();
        Ok(Self {
            page_size: head.buffer(buffer, cpu)?.page_size as usize,
            packer: head.packer(buffer)?,
            compression: head.encoding().codec(),
            segments: Segments {
                folder,
                buffer,
                cpu,
                open: None,
                closed_at: None,
                kept,
                keep_newest: None,
                pending: 0,
                unsynced: 0,
                written: 0,
            },
        })
    }

    /// Makes it a flight recorder, which keeps the newest `bytes` of events and a little more.
    pub fn keep_newest(&mut self, bytes: u64) {
        self.segments.keep_newest = Some(bytes);
        self.packer.shrink_chunks(usize::try_from(bytes / 4).unwrap_or(usize::MAX));
    }

    /// Takes whole pages, and writes each chunk that they fill. A short last page is padded.
    pub fn write_pages(&mut self, pages: &[u8]) -> io::Result<()> {
        if self.segments.keep_newest.is_some() {
            // Slow events come in pages that are nearly empty.
            let filled = |page: &[u8]| page.iter().rposition(|&byte| byte != 0).unwrap_or(0) as u64;
            self.segments.pending += pages.chunks(self.page_size).map(filled).sum::<u64>();
        }
        self.packer.push(pages, |chunk| self.segments.append(&chunk))
    }

    /// Writes a chunk that was packed elsewhere, after checking that it holds whole pages.
    pub fn write_chunk(&mut self, chunk: &Chunk) -> io::Result<()> {
        if chunk.plain_size() == 0 || !chunk.plain_size().is_multiple_of(self.page_size) {
            return Err(invalid("a chunk does not hold whole pages"));
        }
        chunk.unpack(self.compression)?;
        self.flush()?;
        self.segments.append(chunk)
    }

    /// Writes the pages that do not yet fill a chunk.
    pub fn flush(&mut self) -> io::Result<()> {
        self.packer.flush(|chunk| self.segments.append(&chunk))
    }

    /// Closes its file until the next chunk, for a caller with more CPUs than descriptors.
    #[doc(hidden)]
    pub fn close_file(&mut self) {
        if let Some(open) = self.segments.open.take() {
            self.segments.closed_at = Some(open.size);
        }
    }

    /// Flushes, and waits until all is on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.segments.sync()
    }
}

impl Segments {
    fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.reopen()?;
        let open = match self.open.take() {
            Some(open) if !self.is_full(&open) => open,
            _ => self.start_segment()?,
        };
        self.written +=
            self.open.insert(open).append(&encode_chunk(self.buffer, self.cpu, chunk))?;
        let events = self.pending.min(chunk.plain_size.into());
        self.pending -= events;
        if let Some((_, size)) = self.kept.back_mut() {
            // Without compression, the empty parts take room too.
            *size += events.max(chunk.bytes.len() as u64);
        }
        self.drop_oldest();
        Ok(())
    }

    fn reopen(&mut self) -> io::Result<()> {
        if let (Some(size), Some((path, _))) = (self.closed_at, self.kept.back()) {
            (self.open, self.closed_at) = (Some(FrameWriter::resume(path, size)?), None);
        }
        Ok(())
    }

    fn is_full(&self, open: &FrameWriter) -> bool {
        let pages = self.kept.back().map_or(0, |(_, pages)| *pages);
        open.size >= (self.written / 8).clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT)
            || self.keep_newest.is_some_and(|limit| pages > 0 && pages >= limit / 4)
    }

    fn start_segment(&mut self) -> io::Result<FrameWriter> {
        let path = self.folder.next_segment(self.buffer, self.cpu, false);
        let writer = FrameWriter::create(&path)?;
        self.folder.segments.fetch_add(1, Relaxed);
        self.kept.push_back((path, 0));
        self.unsynced += 1;
        Ok(writer)
    }

    fn drop_oldest(&mut self) {
        let Some(limit) = self.keep_newest else { return };
        while self.kept.iter().skip(1).map(|(_, pages)| pages).sum::<u64>() >= limit.max(1) {
            // The mark comes first, and a segment that cannot be removed stays, so that the data
            // never has an unmarked hole.
            if fs::File::create(self.folder.trim_mark(self.buffer, self.cpu)).is_err()
                || self.kept.front().is_none_or(|(path, _)| fs::remove_file(path).is_err())
            {
                return;
            }
            self.folder.segments.fetch_sub(1, Relaxed);
            self.kept.pop_front();
        }
    }

    fn sync(&mut self) -> io::Result<()> {
        self.reopen()?;
        if self.unsynced > 0 {
            for (path, _) in self.kept.iter().rev().skip(1).take(self.unsynced) {
                fs::File::open(path)?.sync_data()?;
            }
            self.folder.sync();
            self.unsynced = 0;
        }
        self.open.as_ref().map_or(Ok(()), |open| open.file.sync_data())
    }
}
