//! Walks the compressed chunks of one CPU, and finds its footing again after a broken one.

use std::ops::Range;

use crate::CpuData;
use crate::codec::ZSTD_MAGIC;
use crate::format::ByteOrder;
use crate::source::FileBytes;
use crate::wire::{Parser, number_from};

const HEADER_SIZE: u64 = 8;
const SEARCH_WINDOW: usize = 1 << 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ChunkHeader {
    pub offset: u64,
    pub stored_size: u32,
    pub plain_size: u32,
}

impl ChunkHeader {
    /// `None` past the end of the file, and in the zeros that follow a CPU's last chunk.
    pub fn at(source: &FileBytes, offset: u64, order: ByteOrder) -> Option<Self> {
        let mut bytes = [0; HEADER_SIZE as usize];
        let filled = source.fill(offset, &mut bytes);
        let mut sizes = Parser::new(&bytes[..filled], order);
        Some(Self { offset, stored_size: sizes.u32()?, plain_size: sizes.u32()? })
            .filter(|header| header.stored_size > 0)
    }

    pub fn frame(&self) -> Range<u64> {
        let start = self.offset + HEADER_SIZE;
        start..start + u64::from(self.stored_size)
    }
}

/// What comes next in a CPU's data.
pub(super) enum Next {
    Chunk(ChunkHeader),
    /// A chunk is there although the count says that none is left.
    Uncounted(ChunkHeader),
    /// A chunk should be here, and is not.
    Missing,
    End,
}

/// A place in one CPU's chunks. The count says where they end: some writers get the size wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ChunkWalk {
    pub position: u64,
    /// `None` once damage has made the count useless.
    left: Option<u32>,
    stated_end: u64,
    limit: u64,
    order: ByteOrder,
}

impl ChunkWalk {
    pub fn new(source: &FileBytes, data: &CpuData, order: ByteOrder) -> Self {
        let count = source.bytes(data.offset, 4).map_or(1, |count| number_from(&count, order));
        Self {
            position: data.offset.saturating_add(4),
            left: Some(count as u32),
            stated_end: data.offset.saturating_add(data.size).saturating_add(4),
            limit: data.limit,
            order,
        }
    }

    pub fn peek(&self, source: &FileBytes) -> Next {
        let header = ChunkHeader::at(source, self.position, self.order);
        let ending_by = |end: u64| header.filter(|header| header.frame().end <= end);
        let stated_end = self.stated_end.min(self.limit);
        match self.left {
            Some(0) => ending_by(stated_end.min(source.len())).map_or(Next::End, Next::Uncounted),
            Some(_) => ending_by(self.limit).map_or(Next::Missing, Next::Chunk),
            None if self.position + HEADER_SIZE >= stated_end => Next::End,
            None => ending_by(stated_end).map_or(Next::Missing, Next::Chunk),
        }
    }

    pub fn pass(&mut self, chunk: &ChunkHeader) {
        self.position = chunk.frame().end;
        self.left = self.left.map(|left| left.saturating_sub(1));
    }

    pub fn stop(&mut self) {
        (self.left, self.stated_end, self.position) = (None, 0, 0);
    }

    /// Moves to the next thing that looks like a chunk of zstd, after a broken one.
    pub fn find_next_frame(&mut self, source: &FileBytes) {
        let end = self.stated_end.min(self.limit).min(source.len());
        let mut from = self.position.saturating_add(HEADER_SIZE + 1);
        while from < end {
            let window = source.bytes_up_to(from, (end - from).min(SEARCH_WINDOW as u64) as usize);
            if let Some(found) = memchr::memmem::find(&window, ZSTD_MAGIC) {
                (self.position, self.left) = (from + found as u64 - HEADER_SIZE, None);
                return;
            }
            from += (SEARCH_WINDOW - ZSTD_MAGIC.len()) as u64;
        }
        self.stop();
    }
}
