//! One file that `split` writes.

use std::collections::hash_map::Entry;
use std::io::{self, BufRead};
use std::path::Path;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use tempfile::TempDir;
use trace_format::page::PageBuilder;
use trace_format::write::{Addition, CpuSpool, Head, Space, Spool};
use trace_format::{CpuLoss, Encoding, Extras, Record, Trace};

use crate::output_file::{OutputFile, Scratch, folder_of};

/// Makes files that have a trace's description, version and compression.
pub struct Parts<'a> {
    head: Head,
    /// Set until the first part has taken what cannot be divided.
    whole: Option<&'a Trace>,
}

impl<'a> Parts<'a> {
    pub fn new(trace: &'a Trace) -> Result<Self> {
        let version = trace.version().unwrap_or_default();
        let mut extras = trace.metadata().extras().clone();
        extras.losses.clear();
        extras.trimmed = trace.trimmed_cpus();
        let head =
            Head::like(trace, extras, Encoding { version, compression: trace.compression() })?;
        Ok(Self { head, whole: Some(trace) })
    }

    pub fn start(&mut self, path: &Path) -> Result<Part> {
        let output = OutputFile::create(path)?;
        let mut start_spool = || -> io::Result<_> {
            let make = || tempfile::Builder::new().prefix(".tcmd-").tempdir_in(folder_of(path));
            let scratch = Scratch::new(make, |folder| Some(folder.path()))?;
            let spool = Spool::create_scratch(&scratch.item.path().join("spool"), &self.head)?;
            self.whole.take().map_or(Ok(()), |trace| add_undivided(&spool, trace))?;
            Ok((scratch, spool))
        };
        let (scratch, spool) =
            start_spool().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Part { output, spool, _scratch: scratch, cpus: FxHashMap::default(), events: 0 })
    }
}

/// The latency text, and the counts of dropped events, which have no time. Overruns do: their
/// marks are in the pages.
fn add_undivided(spool: &Spool, trace: &Trace) -> io::Result<()> {
    let losses = trace.metadata().extras().losses.iter().filter(|loss| loss.dropped > 0);
    let mut extras = Extras::default();
    extras.losses = losses.map(|loss| CpuLoss { overrun: 0, ..loss.clone() }).collect();
    spool.add(&Addition::Extras(extras))?;
    let Some(mut text) = trace.latency_text() else { return Ok(()) };
    note!("Latency text cannot be cut: all of it goes to the first file.");
    loop {
        let piece = text.fill_buf()?.to_vec();
        if piece.is_empty() {
            return Ok(());
        }
        text.consume(piece.len());
        spool.add(&Addition::LatencyText(piece))?;
    }
}

pub struct Part {
    output: OutputFile,
    /// By buffer and CPU.
    cpus: FxHashMap<(usize, u32), Cpu>,
    spool: Spool,
    _scratch: Scratch<TempDir>,
    events: u64,
}

struct Cpu {
    pages: PageBuilder,
    spool: CpuSpool,
    /// A loss has started a page, which the next event shares.
    follows_loss: bool,
}

impl Part {
    pub fn starts_a_page(&self, record: Record<'_>) -> bool {
        let stream = record.stream();
        match (record, self.cpus.get(&(stream.buffer, stream.cpu))) {
            (Record::Event(event), Some(cpu)) => {
                !cpu.follows_loss && !cpu.pages.has_room(event.timestamp(), event.data().len())
            }
            _ => true,
        }
    }

    pub fn add(&mut self, record: Record<'_>) -> io::Result<()> {
        let stream = record.stream();
        let cpu = match self.cpus.entry((stream.buffer, stream.cpu)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let spool = self.spool.cpu(stream.buffer, stream.cpu)?;
                let page_size = self.spool.head().buffers()[stream.buffer].page_size as usize;
                let pages = PageBuilder::new(stream.metadata.page_layout(), page_size);
                new.insert(Cpu { pages, spool, follows_loss: false })
            }
        };
        match record {
            Record::Event(event) => cpu.pages.push(event.timestamp(), event.data()),
            Record::Lost(loss) => cpu.pages.lost_at(loss.timestamp, loss.count),
        }
        cpu.follows_loss = matches!(record, Record::Lost(_));
        self.events += u64::from(!cpu.follows_loss);
        cpu.spool.write_pages(&cpu.pages.take_pages())?;
        // A trace can have more CPUs than this process has descriptors.
        cpu.spool.close_file();
        Ok(())
    }

    /// Gives the number of its events.
    pub fn finish(mut self) -> Result<u64> {
        for (_, mut cpu) in self.cpus.drain() {
            cpu.spool.write_pages(&cpu.pages.finish())?;
            cpu.spool.flush()?;
        }
        for warning in self.spool.assemble(self.output.file(), Space::Keep)?.warnings {
            warn!("{warning}");
        }
        self.output.commit()?;
        Ok(self.events)
    }
}
