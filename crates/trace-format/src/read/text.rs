//! A latency tracer's text, as a stream.

use std::io::{self, BufRead, Read};

use super::blocks::{Block, BlockReader, Scratch};
use crate::Trace;
use crate::container::LatencyData;

pub(crate) struct TextReader {
    blocks: BlockReader,
    scratch: Scratch,
    block: Block,
    consumed: usize,
}

impl TextReader {
    pub fn new(trace: &Trace, latency: &LatencyData) -> Self {
        let blocks = BlockReader::text(trace, latency);
        Self { blocks, scratch: Scratch::default(), block: Block::default(), consumed: 0 }
    }
}

impl BufRead for TextReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed >= self.block.bytes().len() {
            self.blocks.fill(&mut self.block, &mut self.scratch);
            self.consumed = 0;
        }
        Ok(&self.block.bytes()[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

impl Read for TextReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
