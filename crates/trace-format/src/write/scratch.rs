//! A trace that lasts only while it is open: what another kind of input is converted into.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

use super::{BufferSpec, Part, Plan, write_file};
use crate::container::{MAX_BUFFERS, MAX_CPUS};
use crate::damage::DamageLog;
use crate::metadata::Facts;
use crate::source::Source;
use crate::{Compression, Description, Encoding, Error, FileVersion, Trace};

/// A trace of up to this many bytes needs no temporary file.
const MOST_IN_MEMORY: usize = 4 << 20;

/// Collects the pages of many CPUs in one nameless file, and then makes a trace of them.
pub struct ScratchTrace {
    pages: SpooledTempFile,
    size: u64,
    /// Where the pages of each buffer and CPU are.
    places: BTreeMap<(usize, u32), Vec<Range<u64>>>,
    damage: DamageLog,
}

impl Default for ScratchTrace {
    fn default() -> Self {
        let (places, damage) = Default::default();
        Self { pages: SpooledTempFile::new(MOST_IN_MEMORY), size: 0, places, damage }
    }
}

impl ScratchTrace {
    /// One more than the highest CPU number that a trace can have.
    pub const MAX_CPUS: u32 = MAX_CPUS;
    /// The most buffers that a trace can have.
    pub const MAX_BUFFERS: usize = MAX_BUFFERS - 1;

    /// Appends whole pages to a CPU of the `buffer`th buffer.
    pub fn write_pages(&mut self, buffer: usize, cpu: u32, pages: &[u8]) -> Result<(), Error> {
        self.pages.write_all(pages).map_err(Error::Unpacking)?;
        let (start, end) = (self.size, self.size + pages.len() as u64);
        self.size = end;
        let places = self.places.entry((buffer, cpu)).or_default();
        match places.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => places.push(start..end),
        }
        Ok(())
    }

    /// Adds a sentence to [`Trace::damage`].
    pub fn note_damage(&self, sentence: String) {
        self.damage.note(sentence);
    }

    /// Lays the pages out as an uncompressed trace.dat, and opens that.
    pub fn finish(
        mut self,
        description: &Description,
        buffers: &[BufferSpec],
    ) -> Result<Trace, Error> {
        let encoding = Encoding { version: FileVersion::V7, compression: Compression::None };
        let mut plan = Plan::new(Facts::of(description), encoding);
        for (index, spec) in buffers.iter().enumerate() {
            let cpus = self.places.range((index, 0)..(index + 1, 0)).map(|(key, _)| key.1);
            plan.add_buffer(spec.clone(), cpus.collect());
        }
        let source = if self.pages.is_rolled() {
            let mut file = tempfile::tempfile().map_err(Error::Unpacking)?;
            self.write(&mut file, plan, buffers).map_err(Error::Unpacking)?;
            Source::from_file(file)?
        } else {
            let mut bytes = Cursor::new(Vec::new());
            self.write(&mut bytes, plan, buffers)?;
            Source::from_bytes(bytes.into_inner())
        };
        // Damage that is known on opening would make a trace without events an error.
        let trace = Trace::from_trace_dat(source, DamageLog::default())?;
        self.damage.all().iter().for_each(|damage| trace.0.damage.note(damage.to_string()));
        Ok(trace)
    }

    fn write(
        &mut self,
        out: &mut (impl Write + Seek),
        plan: Plan,
        buffers: &[BufferSpec],
    ) -> io::Result<()> {
        let mut page = Vec::new();
        write_file(out, plan, |part, sink| {
            let Part::Cpu { buffer, cpu } = part else { return Ok(()) };
            page.resize(buffers[buffer].page_size as usize, 0);
            for place in &self.places[&(buffer, cpu)] {
                self.pages.seek(SeekFrom::Start(place.start))?;
                for _ in place.clone().step_by(page.len()) {
                    self.pages.read_exact(&mut page)?;
                    sink.write(&page)?;
                }
            }
            Ok(())
        })
        .map(drop)
    }
}
