//! Reads each CPU's next block on another thread while its present one is being merged.

use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::blocks::{Block, BlockReader, Scratch};

/// More would only wait for the merge.
const MOST_THREADS: usize = 4;

struct Job {
    reader: BlockReader,
    block: Block,
    done: Sender<(BlockReader, Block)>,
}

/// The threads that decompress. They end when it is dropped.
#[derive(Default)]
pub(super) struct Pool {
    /// `None` when there are no threads, and the caller does the work.
    jobs: Option<Sender<Job>>,
    scratch: Scratch,
}

impl Pool {
    pub fn for_streams(streams: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (jobs, queue) = unbounded();
        let wanted = (cores - 1).min(streams).min(MOST_THREADS);
        let spawn = |_: &usize| {
            let queue = queue.clone();
            thread::Builder::new().name("decompress".into()).spawn(move || work(&queue)).is_ok()
        };
        let started = (0..wanted).filter(spawn).count();
        Self { jobs: (started > 0).then_some(jobs), scratch: Scratch::default() }
    }
}

fn work(queue: &Receiver<Job>) {
    let mut scratch = Scratch::default();
    for Job { mut reader, mut block, done } in queue {
        reader.fill(&mut block, &mut scratch);
        // Nobody waits if the stream was dropped.
        let _ = done.send((reader, block));
    }
}

/// One CPU's supply of blocks.
pub(super) enum Feed {
    Direct(Box<BlockReader>),
    Ahead(Receiver<(BlockReader, Block)>),
    Finished,
}

impl Feed {
    pub fn start(reader: BlockReader, pool: &Pool) -> Self {
        Self::request(reader, Block::default(), pool)
    }

    fn request(reader: BlockReader, block: Block, pool: &Pool) -> Self {
        let Some(jobs) = &pool.jobs else { return Self::Direct(Box::new(reader)) };
        let (done, result) = bounded(1);
        match jobs.send(Job { reader, block, done }) {
            Ok(()) => Self::Ahead(result),
            Err(refused) => Self::Direct(Box::new(refused.0.reader)),
        }
    }

    /// Replaces `block` with the next one, which is empty at the end.
    pub fn next(&mut self, block: &mut Block, pool: &mut Pool) {
        match self {
            Self::Direct(reader) => reader.fill(block, &mut pool.scratch),
            Self::Ahead(result) => {
                let (reader, filled) = result.recv().expect("a decompressing thread panicked");
                let spent = std::mem::replace(block, filled);
                if !block.bytes().is_empty() {
                    *self = Self::request(reader, spent, pool);
                }
            }
            Self::Finished => *block = Block::default(),
        }
        if block.bytes().is_empty() {
            (*self, *block) = (Self::Finished, Block::default());
        }
    }
}
