//! From a spool to a file, after a normal stop and after a crash alike.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::addition::Gathered;
use super::frames::FrameReader;
use super::segment::Segment;
use super::sink::Sink;
use super::{Addition, Assembled, Part, Piece, Plan, Spool, write_file};
use crate::page::{Page, mark_lost};
use crate::read::is_by_tcmd;
use crate::table::Table;

/// Room for the index and for tables that grow.
const SLACK: u64 = 64 << 10;

const DELETED: &str = "part of the spool was deleted in mid-recording, so events are missing";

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
        let mut plan = self.plan(&segments)?;
        let lacks_segments = segments.len() < self.folder.segments.load(Relaxed);
        plan.facts.extras.missing.extend(lacks_segments.then(|| DELETED.into()));
        let mut assembled = write_file(out, plan, |part, sink| {
            let Part::Cpu { buffer, cpu } = part else { return self.copy_latency_text(sink) };
            let first =
                segments.partition_point(|(found, _)| (found.buffer, found.cpu) < (buffer, cpu));
            let mut is_trimmed = self.folder.trim_mark(buffer, cpu).exists();
            let own = segments[first..].iter().map(|(segment, _)| segment);
            for segment in own.take_while(|segment| (segment.buffer, segment.cpu) == (buffer, cpu))
            {
                let path = segment.path(self.path());
                torn_bytes += if segment.is_raw {
                    self.copy_pages(&path, buffer, sink)?
                } else {
                    self.copy_chunks(&path, &mut is_trimmed, sink)?
                };
                if space == Space::Reclaim {
                    sink.checkpoint()?;
                    written.sync_data()?;
                    fs::remove_file(path)?;
                    self.folder.segments.store(0, Relaxed);
                }
            }
            Ok(())
        })?;
        assembled.warnings.extend(lacks_segments.then(|| DELETED.into()));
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
        plan.facts.trimming_is_marked |= self.has_trim_marks && is_by_tcmd(head.metadata());
        for (index, spec) in head.buffers().iter().enumerate() {
            let own =
                segments.iter().filter(|(segment, size)| segment.buffer == index && *size > 0);
            let mut cpus: Vec<u32> = own.map(|(segment, _)| segment.cpu).collect();
            cpus.dedup();
            let trimmed = cpus.iter().filter(|cpu| self.folder.trim_mark(index, **cpu).exists());
            plan.facts.extras.trimmed.extend(trimmed.map(|cpu| (spec.name.clone(), *cpu)));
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

    /// Gives the size of the torn tail. While `after_loss` is set, the next page gets a loss mark.
    fn copy_chunks(
        &self,
        path: &Path,
        after_loss: &mut bool,
        sink: &mut Sink<'_, '_>,
    ) -> io::Result<u64> {
        let mut frames = FrameReader::open(path)?;
        while let Some(Piece::Chunk { chunk, .. }) = frames.next_piece()? {
            let codec = self.head().encoding().codec();
            if std::mem::take(after_loss) {
                let mut pages = chunk.unpack(codec)?;
                mark_lost(&mut pages, self.head().metadata().layout);
                sink.write(&pages)?;
            } else {
                sink.write_chunk(&chunk, codec)?;
            }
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
