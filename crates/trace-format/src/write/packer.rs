//! Gathers one CPU's pages into compressed chunks.

use std::io;

use super::invalid;
use crate::Compression;
use crate::codec::{Compressor, Decompressor};

/// The largest chunk that is accepted: one page of the largest size.
pub(super) const MAX_CHUNK_SIZE: usize = 16 << 20;

/// Whole pages of one CPU, compressed as its recording's [`Head`](super::Head) says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub(super) plain_size: u32,
    pub(super) bytes: Vec<u8>,
}

impl Chunk {
    /// The size of its pages.
    pub fn plain_size(&self) -> usize {
        self.plain_size as usize
    }

    pub(super) fn unpack(&self, compression: Compression) -> io::Result<Vec<u8>> {
        if self.plain_size() <= MAX_CHUNK_SIZE {
            let mut plain = vec![0; self.plain_size()];
            if Decompressor::default().decompress(compression, &self.bytes, &mut plain) {
                return Ok(plain);
            }
        }
        Err(invalid("a chunk does not decompress"))
    }
}

/// Turns pages into [`Chunk`]s. If `emit` fails, the pages stay for the next call.
pub struct Packer {
    compressor: Compressor,
    page_size: usize,
    chunk_size: usize,
    open: Vec<u8>,
}

impl Packer {
    /// Larger chunks compress better, but a reader holds one for each CPU.
    pub(super) fn new(compression: Compression, page_size: usize, cpu_count: u32) -> Self {
        let chunk_size = ((8 << 20) / cpu_count.max(1) as usize).clamp(32 << 10, 256 << 10);
        let chunk_size = (chunk_size / page_size).max(1) * page_size;
        Self { compressor: Compressor::new(compression), page_size, chunk_size, open: Vec::new() }
    }

    /// Makes chunks no larger than `size`, or one page.
    pub(super) fn shrink_chunks(&mut self, size: usize) {
        self.chunk_size = self.chunk_size.min((size / self.page_size).max(1) * self.page_size);
    }

    /// Takes whole pages, and emits each chunk that they fill. A short last page is padded.
    pub fn push(
        &mut self,
        mut pages: &[u8],
        mut emit: impl FnMut(Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut result = Ok(());
        while !pages.is_empty() {
            let room = self.chunk_size - self.open.len() % self.chunk_size;
            let (now, later) = pages.split_at(room.min(pages.len()));
            self.open.extend_from_slice(now);
            self.open.resize(self.open.len().next_multiple_of(self.page_size), 0);
            pages = later;
            result = result.and_then(|()| self.emit_while(self.chunk_size, &mut emit));
        }
        result
    }

    /// Emits what is left, as a smaller chunk.
    pub fn flush(&mut self, mut emit: impl FnMut(Chunk) -> io::Result<()>) -> io::Result<()> {
        self.emit_while(1, &mut emit)
    }

    fn emit_while(
        &mut self,
        at_least: usize,
        emit: &mut impl FnMut(Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        while self.open.len() >= at_least {
            let size = self.open.len().min(self.chunk_size);
            let bytes = self.compressor.compress(&self.open[..size])?;
            emit(Chunk { plain_size: size as u32, bytes })?;
            self.open.drain(..size);
        }
        Ok(())
    }
}
