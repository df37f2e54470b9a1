//! One CPU's data as blocks of whole pages, whatever the compression and the size of the chunks.

mod seek;

use std::io::Read;
use std::sync::Arc;

use self::seek::IsEarly;
pub(crate) use self::seek::SeekCache;
use super::chunks::{ChunkHeader, ChunkWalk, Next};
use crate::codec::{Decompressor, decoder};
use crate::container::{LatencyData, cut_short};
use crate::damage::{DamageLog, cpu_label};
use crate::page::PageLayout;
use crate::source::FileBytes;
use crate::{Buffer, Compression, CpuData, Trace};

/// A larger chunk is decompressed as a stream.
const LARGEST_HELD_CHUNK: u32 = 4 << 20;
/// A chunk that is larger than a block is decompressed again for each part of it, since keeping
/// one for each of many CPUs would take too much memory. This bounds the repeats.
const MOST_PARTS: usize = 16;
/// After this many broken chunks, the rest of a CPU's data is given up.
const MOST_BROKEN_CHUNKS: u32 = 1000;

/// Decompressed bytes. The storage is kept, so that it is allocated and cleared only once.
#[derive(Default)]
pub(crate) struct Block {
    storage: Vec<u8>,
    len: usize,
    /// About how many of its CPU's bytes in the file follow it.
    pub stored_after: u64,
}

impl Block {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.storage[..self.len]
    }

    /// The `size` bytes after the filled ones.
    fn spare(&mut self, size: usize) -> &mut [u8] {
        let end = self.len + size;
        if self.storage.len() < end {
            self.storage.reserve_exact(end - self.storage.len());
            self.storage.resize(end, 0);
        }
        &mut self.storage[self.len..end]
    }
}

/// What one thread needs for reading, however many CPUs it serves.
#[derive(Default)]
pub(crate) struct Scratch {
    decompressor: Decompressor,
    frame: Block,
    chunk: Block,
}

impl Scratch {
    fn unpack(&mut self, data: &Data, chunk: &ChunkHeader, plain: &mut [u8]) -> bool {
        let frame = self.frame.spare(chunk.stored_size as usize);
        data.source.fill(chunk.frame().start, frame) == frame.len()
            && self.decompressor.decompress(data.compression, frame, plain)
    }

    fn unpack_aside(&mut self, data: &Data, chunk: &ChunkHeader) -> Option<&[u8]> {
        let mut plain = std::mem::take(&mut self.chunk);
        let is_whole = self.unpack(data, chunk, plain.spare(chunk.plain_size as usize));
        self.chunk = plain;
        is_whole.then(|| &self.chunk.storage[..chunk.plain_size as usize])
    }
}

/// What is read, and where to say what is wrong with it.
struct Data {
    source: FileBytes,
    compression: Compression,
    layout: PageLayout,
    /// 1 for text.
    page_size: usize,
    label: String,
    damage: DamageLog,
    seek_cache: Arc<SeekCache>,
}

/// Bytes that are read straight through: plain data, or a chunk that is huge or cut.
struct Flow {
    reader: Box<dyn Read + Send>,
    left: u64,
    /// What to say if it ends early.
    complaint: String,
}

pub(crate) struct BlockReader {
    data: Data,
    place: CpuData,
    block_size: usize,
    skip: Option<IsEarly>,
    has_started: bool,
    flow: Option<Flow>,
    chunks: Option<ChunkWalk>,
    /// How much of the next chunk has been handed out.
    taken: usize,
    broken_chunks: u32,
}

impl BlockReader {
    pub fn pages(trace: &Trace, buffer: &Buffer, place: &CpuData, block_size: usize) -> Self {
        let label = cpu_label(&buffer.name, place.cpu);
        Self::new(trace, buffer.compression, buffer.page_size as usize, label, place, block_size)
    }

    pub fn text(trace: &Trace, latency: &LatencyData) -> Self {
        let label = "the latency text".to_owned();
        Self::new(trace, latency.compression, 1, label, &latency.data, 256 << 10)
    }

    fn new(
        trace: &Trace,
        compression: Compression,
        page_size: usize,
        label: String,
        place: &CpuData,
        block_size: usize,
    ) -> Self {
        let (source, damage) = (trace.0.source.clone(), trace.0.damage.clone());
        let (layout, seek_cache) = (trace.metadata().layout, Arc::clone(&trace.0.seek_cache));
        Self {
            data: Data { source, compression, layout, page_size, label, damage, seek_cache },
            place: *place,
            block_size: (block_size / page_size).max(1) * page_size,
            skip: None,
            has_started: false,
            flow: None,
            chunks: None,
            taken: 0,
            broken_chunks: 0,
        }
    }

    pub(super) fn reporting_to(mut self, damage: DamageLog) -> Self {
        self.data.damage = damage;
        self
    }

    /// Makes reading start at about the last page that is early.
    pub(super) fn skip_while(&mut self, is_early: IsEarly) {
        self.skip = Some(is_early);
    }

    /// Replaces `block` with the next one, which is empty at the end. Its last page is short only
    /// where the data is cut.
    pub fn fill(&mut self, block: &mut Block, scratch: &mut Scratch) {
        block.len = 0;
        if !std::mem::replace(&mut self.has_started, true) {
            self.start(scratch);
        }
        while block.len < self.block_size && block.len.is_multiple_of(self.data.page_size) {
            match self.flow.take() {
                Some(flow) => self.read_flow(flow, block),
                None if self.read_chunk(block, scratch) => {}
                None => break,
            }
        }
        block.stored_after = match (&self.chunks, &self.flow) {
            (Some(walk), _) => {
                self.place.size.saturating_sub(walk.position.saturating_sub(self.place.offset))
            }
            (None, flow) => flow.as_ref().map_or(0, |flow| flow.left),
        };
    }

    fn start(&mut self, scratch: &mut Scratch) {
        let (data, place) = (&self.data, self.place);
        // Opening the file has reported data that is wholly missing.
        if place.size == 0 || place.offset >= data.source.len() {
            return;
        }
        if data.compression != Compression::None {
            let first = ChunkWalk::new(&data.source, &place, data.layout.abi().byte_order);
            let last_early =
                self.skip.take().map(|is_early| data.seek_chunk(first, &is_early, scratch));
            self.chunks = Some(last_early.unwrap_or(first));
            return;
        }
        let end = place.offset.saturating_add(place.size);
        if end > place.limit || !place.size.is_multiple_of(data.page_size as u64) {
            data.damage.note(format!("the size of the data of {} is wrong", data.label));
        }
        let end = end.min(place.limit);
        let last_early =
            self.skip.take().map(|is_early| data.seek_page(place.offset, end, &is_early));
        let start = last_early.unwrap_or(place.offset);
        let reader = Box::new(data.source.reader(start..end));
        self.flow = Some(Flow { reader, left: end - start, complaint: cut_short(&data.label) });
    }

    /// A decoder may stop anywhere, but a block ends only with a page.
    fn read_flow(&mut self, mut flow: Flow, block: &mut Block) {
        while flow.left > 0 && block.len < self.block_size {
            let wanted = flow.left.min((self.block_size - block.len) as u64) as usize;
            let Ok(count @ 1..) = flow.reader.read(block.spare(wanted)) else {
                return self.data.damage.note(flow.complaint);
            };
            block.len += count;
            flow.left -= count as u64;
        }
        if flow.left > 0 {
            self.flow = Some(flow);
        } else if !matches!(flow.reader.read(&mut [0]), Ok(0)) {
            // It is longer than it said, or its checksum is wrong.
            self.data.damage.note(flow.complaint);
        }
    }

    /// Whether the block can take more.
    fn read_chunk(&mut self, block: &mut Block, scratch: &mut Scratch) -> bool {
        let Some(mut walk) = self.chunks.take() else { return false };
        let chunk = match walk.peek(&self.data.source) {
            Next::End => return false,
            Next::Missing => {
                self.skip_broken(walk, None);
                return true;
            }
            Next::Chunk(chunk) => chunk,
            Next::Uncounted(chunk) => {
                self.data.damage.note(format!("the chunks of {} are miscounted", self.data.label));
                chunk
            }
        };
        let size = chunk.plain_size as usize;
        if block.len > 0 && size > self.block_size - block.len {
            self.chunks = Some(walk);
            return false;
        }
        let is_cut = chunk.frame().end > self.data.source.len();
        if is_cut && self.data.compression == Compression::Zstd && !self.is_last_frame(walk) {
            self.skip_broken(walk, None);
            return true;
        }
        if is_cut || !is_held(&chunk) {
            self.flow = Some(self.data.flow_of(&chunk, is_cut));
        } else if !self.unpack(&chunk, block, scratch) {
            self.skip_broken(walk, Some(chunk));
            return true;
        }
        if self.taken == 0 {
            walk.pass(&chunk);
        }
        self.chunks = (!is_cut).then_some(walk);
        true
    }

    /// Tells a chunk that the end of the file cuts from one whose size was altered.
    fn is_last_frame(&self, mut walk: ChunkWalk) -> bool {
        walk.find_next_frame(&self.data.source);
        matches!(walk.peek(&self.data.source), Next::End)
    }

    /// Adds the chunk, or its next part, to `block`.
    fn unpack(&mut self, chunk: &ChunkHeader, block: &mut Block, scratch: &mut Scratch) -> bool {
        let size = chunk.plain_size as usize;
        if size <= self.block_size {
            let plain = block.spare(size);
            // Another core may have read these bytes last. Taking them over in one sweep is far
            // quicker than by the decompressor's small writes.
            plain.fill(0);
            let is_whole = scratch.unpack(&self.data, chunk, plain);
            block.len += if is_whole { size } else { 0 };
            return is_whole;
        }
        let taken = std::mem::take(&mut self.taken);
        let Some(plain) = scratch.unpack_aside(&self.data, chunk) else { return false };
        let part =
            self.block_size.max(size.div_ceil(MOST_PARTS).next_multiple_of(self.data.page_size));
        let part = &plain[taken.min(size)..size.min(taken + part)];
        block.spare(part.len()).copy_from_slice(part);
        block.len += part.len();
        self.taken = (taken + part.len()) % size;
        true
    }

    fn skip_broken(&mut self, mut walk: ChunkWalk, chunk: Option<ChunkHeader>) {
        let Data { source, label, damage, compression, .. } = &self.data;
        if !source.holds(walk.position, 8) {
            return damage.note(cut_short(label));
        }
        damage.note(format!("a chunk of {label} is broken, at byte {}", walk.position));
        self.broken_chunks += 1;
        match chunk {
            _ if self.broken_chunks >= MOST_BROKEN_CHUNKS => walk.stop(),
            _ if *compression == Compression::Zstd => walk.find_next_frame(source),
            Some(chunk) => walk.pass(&chunk),
            None => walk.stop(),
        }
        self.chunks = Some(walk);
    }
}

fn is_held(chunk: &ChunkHeader) -> bool {
    chunk.plain_size.max(chunk.stored_size) <= LARGEST_HELD_CHUNK
}

impl Data {
    fn flow_of(&self, chunk: &ChunkHeader, is_cut: bool) -> Flow {
        let complaint = if is_cut {
            cut_short(&self.label)
        } else {
            format!("a chunk of {} is broken, at byte {}", self.label, chunk.offset)
        };
        if is_cut {
            // Even if only the checksum is missing: later chunks are.
            self.damage.note(complaint.clone());
        }
        let reader = decoder(self.compression, self.source.reader(chunk.frame()));
        Flow { reader, left: chunk.plain_size.into(), complaint }
    }
}
