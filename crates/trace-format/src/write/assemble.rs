//! From a spool to a file, after a normal stop and after a crash alike.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::addition::Gathered;
use super::frames::FrameReader;
use super::segment::Segment;
use super::sink::Sink;
use super::{Addition, Assembled, Part, Piece, Plan, Spool, write_file};
use crate::page::Page;
use crate::table::Table;

/// Room for the index and for tables that grow.
const SLACK: u64 = 64 << 10;

/// What assembling does about disk space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// The spool stays whole, so the disk needs room for it twice.
    Keep,
    /// Each segment is deleted once it is safely in the output. If assembling fails, keep the
    /// output: it reads as a cut trace, and holds what has left the spool.
    Reclaim,
}

impl Spool {
    /// The free bytes that [`Spool::assemble`] needs at most.
    pub fn room_to_finish(&self, space: Space) -> io::Result<u64> {
        let segments = Segment::list(self.path())?;
        let sizes = segments.iter().map(|(_, size)| *size);
        let data = match space {
            Space::Keep => sizes.sum(),
            Space::Reclaim => sizes.max().unwrap_or(0),
        };
        let page_sizes = self.head().buffers().iter().map(|buffer| u64::from(buffer.page_size));
        let cpus = segments.chunk_by(|a, b| (a.0.buffer, a.0.cpu) == (b.0.buffer, b.0.cpu)).count();
        let alignment = page_sizes.max().unwrap_or(0) * cpus as u64;
        Ok(self.journal().size + data + alignment + SLACK)
    }

    /// Writes the trace to `out`, an empty file, from all that has been flushed.
    pub fn assemble(&self, out: &mut File, space: Space) -> io::Result<Assembled> {
        let segments = Segment::list(self.path())?;
        let written = out.try_clone()?;
        let mut torn_bytes = self.torn_bytes;
        let assembled = write_file(out, self.plan(&segments)?, |part, sink| {
            let Part::Cpu { buffer, cpu } = part else { return self.copy_latency_text(sink) };
            let first =
                segments.partition_point(|(found, _)| (found.buffer, found.cpu) < (buffer, cpu));
            let own = segments[first..].iter().map(|(segment, _)| segment);
            for segment in own.take_while(|segment| (segment.buffer, segment.cpu) == (buffer, cpu))
            {
                let path = segment.path(self.path());
                torn_bytes += if segment.is_raw {
                    self.copy_pages(&path, buffer, sink)?
                } else {
                    self.copy_chunks(&path, sink)?
                };
                if space == Space::Reclaim {
                    sink.checkpoint()?;
                    written.sync_data()?;
                    fs::remove_file(path)?;
                }
            }
            Ok(())
        })?;
        Ok(Assembled { torn_bytes, ..assembled })
    }

    fn plan(&self, segments: &[(Segment, u64)]) -> io::Result<Plan> {
        let (head, mut gathered) = (self.head(), Gathered::default());
        self.each_addition(|addition| {
            gathered.add(addition);
            Ok(())
        })?;
        let mut plan = Plan::new(head.metadata().facts.clone(), head.encoding());
        let clock = head.buffers().first().map(|buffer| buffer.clock.clone()).unwrap_or_default();
        plan.latency_clock = gathered.has_latency_text.then_some(clock);
        if gathered.has_symbols {
            self.add_lines(&mut plan.facts.tables, Table::Symbols)?;
        }
        if gathered.has_printk_formats {
            self.add_lines(&mut plan.facts.tables, Table::Printk)?;
        }
        gathered.join(&mut plan.facts, head.buffers());
        for (index, spec) in head.buffers().iter().enumerate() {
            let own =
                segments.iter().filter(|(segment, size)| segment.buffer == index && *size > 0);
            let mut cpus: Vec<u32> = own.map(|(segment, _)| segment.cpu).collect();
            cpus.dedup();
            plan.add_buffer(spec.clone(), cpus);
        }
        Ok(plan)
    }

    fn copy_latency_text(&self, sink: &mut Sink<'_, '_>) -> io::Result<()> {
        self.each_addition(|addition| match addition {
            Addition::LatencyText(text) => sink.write(&text),
            _ => Ok(()),
        })
    }

    /// Gives the size of the torn tail.
    fn copy_chunks(&self, path: &Path, sink: &mut Sink<'_, '_>) -> io::Result<u64> {
        let mut frames = FrameReader::open(path)?;
        while let Some(Piece::Chunk { chunk, .. }) = frames.next_piece()? {
            sink.write_chunk(&chunk, self.head().encoding().codec())?;
        }
        Ok(frames.unread())
    }

    /// Gives the size of what was not whole pages.
    fn copy_pages(&self, path: &Path, buffer: usize, sink: &mut Sink<'_, '_>) -> io::Result<u64> {
        let page_size = self.head().buffers()[buffer].page_size as usize;
        let layout = self.head().metadata().layout;
        let (mut file, mut pages, mut torn_bytes) = (File::open(path)?, Vec::new(), 0);
        let wanted = page_size.max(256 << 10) as u64;
        while file.by_ref().take(wanted).read_to_end(&mut pages)? > 0 {
            for bytes in pages.chunks(page_size) {
                match Page::parse(bytes, layout) {
                    Ok(page) if page.is_empty() => {}
                    Ok(page) => sink.write(&bytes[..page.used()])?,
                    Err(_) => torn_bytes += bytes.len() as u64,
                }
            }
            pages.clear();
        }
        Ok(torn_bytes)
    }
}
