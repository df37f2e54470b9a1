//! Lanes on disk, with levels of detail.
//!
//! A lane is cut into chunks. Each holds its pieces, and then ever coarser summaries of them. A
//! picture takes from each chunk the coarsest one that is still finer than a pixel, so the work
//! goes by the picture's width and the number of chunks, and not by the number of events.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::lane::Lane;
use super::piece::{Encoder, Piece, Summary, decode, write_group};

const CHUNK_PIECES: u32 = 8192;
/// A chunk of fewer pieces is read as quickly as a summary.
const FEWEST_TO_SUMMARISE: u32 = 64;
/// When all lanes together hold this many unwritten pieces, every lane ends its chunk.
const MOST_BUFFERED: usize = 6 << 20;
/// The cells of a chunk's summaries for drawing.
const CELLS: [u64; 3] = [256, 16, 1];
/// The labels that a cell keeps apart for drawing: enough for a task's states.
const DRAWN_LABELS: usize = 5;

/// A chunk's parts are its pieces, the summaries of [`CELLS`], and each label's total.
const PARTS: usize = CELLS.len() + 2;
const TOTALS: usize = PARTS - 1;

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    lane: Lane,
    start: u64,
    end: u64,
    offset: u64,
    /// Of each part; 0 for one that it lacks. One that lacks totals has only its pieces.
    sizes: [u32; PARTS],
}

impl Chunk {
    fn grain(&self, cells: u64) -> u64 {
        self.end.saturating_sub(self.start) / cells + 1
    }

    fn part_for(&self, request: &Request) -> usize {
        let part = match request.grain {
            Some(grain) => CELLS.iter().filter(|&&cells| self.grain(cells) <= grain).count(),
            None if request.holds(self.start, self.end) => TOTALS,
            None => 0,
        };
        let is_kept = |&finer: &usize| self.sizes[finer] > 0;
        (0..=part).rfind(is_kept).unwrap_or(0)
    }
}

/// The pieces of some lanes that touch the time from `start` to `end`.
#[derive(Deserialize)]
pub struct Request {
    pub lanes: Vec<Lane>,
    pub start: u64,
    pub end: u64,
    /// The time of a pixel, or `None` for exact totals by label.
    pub grain: Option<u64>,
}

impl Request {
    fn holds(&self, start: u64, end: u64) -> bool {
        self.start <= start && end <= self.end
    }
}

pub struct Store {
    pub file: Arc<File>,
    /// By lane, and then by time.
    pub chunks: Vec<Chunk>,
}

impl Store {
    pub fn lanes(&self) -> Vec<Lane> {
        self.chunks.chunk_by(|a, b| a.lane == b.lane).map(|chunks| chunks[0].lane).collect()
    }

    /// From the first piece to the last.
    pub fn extent(&self) -> Option<Range<u64>> {
        let start = self.chunks.iter().map(|chunk| chunk.start).min()?;
        Some(start..self.chunks.iter().map(|chunk| chunk.end).max()?)
    }

    /// Writes each lane's number, its size and its pieces, whose times count from `origin`.
    pub fn answer(&self, request: &Request, origin: u64, out: &mut impl Write) -> io::Result<()> {
        for &lane in &request.lanes {
            let (pieces, mut head) = (self.read(lane, request, origin)?, Vec::new());
            write_group(&mut head, [lane, pieces.len() as u64, 0, 0]);
            out.write_all(&head)?;
            out.write_all(&pieces)?;
        }
        Ok(())
    }

    fn read(&self, lane: Lane, request: &Request, origin: u64) -> io::Result<Vec<u8>> {
        let (grain, labels) = request.grain.map_or((u64::MAX, usize::MAX), |it| (it, DRAWN_LABELS));
        let mut summary = Summary::new(grain, labels, Encoder::counting_from(origin));
        let first = self.chunks.partition_point(|it| (it.lane, it.end) < (lane, request.start));
        let chunks = self.chunks[first..].iter();
        let mut bytes = Vec::new();
        for chunk in chunks.take_while(|it| it.lane == lane && it.start <= request.end) {
            let part = chunk.part_for(request);
            let before: u64 = chunk.sizes[..part].iter().copied().map(u64::from).sum();
            bytes.resize(chunk.sizes[part] as usize, 0);
            self.file.read_exact_at(&mut bytes, chunk.offset.saturating_add(before))?;
            decode(&bytes, |piece| {
                if request.holds(piece.start, piece.end) {
                    summary.add(piece);
                } else if piece.start <= request.end && request.start <= piece.end {
                    summary.add_whole(piece);
                }
            });
        }
        Ok(summary.finish().0)
    }
}

struct OpenChunk {
    pieces: Encoder,
    count: u32,
    start: u64,
    end: u64,
}

impl Default for OpenChunk {
    fn default() -> Self {
        Self { pieces: Encoder::default(), count: 0, start: u64::MAX, end: 0 }
    }
}

type ChunkSender = SyncSender<(Lane, OpenChunk)>;

/// Takes each lane's pieces in order of time. Another thread summarises and writes them.
pub struct StoreWriter {
    open: FxHashMap<Lane, OpenChunk>,
    buffered: usize,
    /// `None` once it is closed.
    thread: Option<(ChunkSender, JoinHandle<io::Result<Store>>)>,
}

impl StoreWriter {
    /// Replaces all of `file` from `offset` on.
    pub fn new(file: Arc<File>, offset: u64) -> Self {
        let (sender, full) = sync_channel(256);
        let thread = std::thread::spawn(move || write_chunks(file, offset, &full));
        Self { open: FxHashMap::default(), buffered: 0, thread: Some((sender, thread)) }
    }

    #[inline(always)]
    pub fn push(&mut self, lane: Lane, piece: Piece) {
        let chunk = self.open.entry(lane).or_default();
        chunk.pieces.push(&piece);
        chunk.count += 1;
        (chunk.start, chunk.end) = (chunk.start.min(piece.start), chunk.end.max(piece.end));
        self.buffered += 1;
        if chunk.count == CHUNK_PIECES {
            let full = std::mem::take(chunk);
            chunk.pieces.bytes.reserve(full.pieces.bytes.len() / 8 * 9);
            self.send(lane, full);
        } else if self.buffered > MOST_BUFFERED {
            self.send_all();
        }
    }

    pub fn finish(mut self) -> io::Result<Store> {
        self.send_all();
        self.close().expect("only `finish` and `drop` close it")
    }

    #[inline(never)]
    fn send(&mut self, lane: Lane, chunk: OpenChunk) {
        self.buffered -= chunk.count as usize;
        if let Some((sender, _)) = self.thread.as_ref().filter(|_| chunk.count > 0) {
            // A thread that has ended gives its reason to `finish`.
            let _ = sender.send((lane, chunk));
        }
    }

    #[inline(never)]
    fn send_all(&mut self) {
        std::mem::take(&mut self.open).into_iter().for_each(|(lane, chunk)| self.send(lane, chunk));
    }

    fn close(&mut self) -> Option<io::Result<Store>> {
        let (sender, thread) = self.thread.take()?;
        drop(sender);
        Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

/// The next writer may then have the file.
impl Drop for StoreWriter {
    fn drop(&mut self) {
        self.close();
    }
}

fn write_chunks(
    file: Arc<File>,
    mut offset: u64,
    full: &Receiver<(Lane, OpenChunk)>,
) -> io::Result<Store> {
    file.set_len(offset)?;
    let mut out = BufWriter::with_capacity(1 << 18, &*file);
    out.seek(SeekFrom::Start(offset))?;
    let mut chunks = Vec::new();
    for (lane, OpenChunk { pieces, count, start, end }) in full {
        let mut chunk = Chunk { lane, start, end, offset, sizes: [0; PARTS] };
        let mut parts: [_; PARTS] = Default::default();
        parts[0] = pieces.bytes;
        if count >= FEWEST_TO_SUMMARISE {
            add_summaries(&chunk, count.into(), &mut parts);
        }
        for (size, part) in chunk.sizes.iter_mut().zip(parts) {
            out.write_all(&part)?;
            *size = part.len() as u32;
            offset += part.len() as u64;
        }
        chunks.push(chunk);
    }
    out.flush()?;
    drop(out);
    chunks.sort_unstable_by_key(|chunk| (chunk.lane, chunk.offset));
    Ok(Store { file, chunks })
}

/// Makes the other parts from the first, which has `count` pieces.
fn add_summaries(chunk: &Chunk, mut count: u64, parts: &mut [Vec<u8>; PARTS]) {
    // The shortest part so far, and the shortest that keeps all labels apart.
    let (mut shortest, mut exact) = (0, 0);
    for (part, cells) in (1..).zip(CELLS) {
        // A summary has to be far shorter than what it stands for.
        if count < 4 * cells {
            continue;
        }
        let has_others;
        (parts[part], has_others) = summarise(&parts[shortest], chunk.grain(cells), DRAWN_LABELS);
        count = 0;
        decode(&parts[part], |_| count += 1);
        if exact == shortest && !has_others {
            exact = part;
        }
        shortest = part;
    }
    parts[TOTALS] = summarise(&parts[exact], u64::MAX, usize::MAX).0;
}

#[inline(never)]
fn summarise(pieces: &[u8], grain: u64, most_labels: usize) -> (Vec<u8>, bool) {
    let mut summary = Summary::new(grain, most_labels, Encoder::default());
    decode(pieces, |piece| summary.add(piece));
    summary.finish()
}

#[cfg(test)]
mod tests;
