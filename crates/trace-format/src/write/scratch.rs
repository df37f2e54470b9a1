//! A trace that lasts only while it is open: what another kind of input is converted into.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::{BufferSpec, Part, Plan, write_file};
use crate::container::{MAX_BUFFERS, MAX_CPUS};
use crate::damage::DamageLog;
use crate::metadata::Facts;
use crate::page::{Lost, Page, PageBuilder, PageLayout};
use crate::source::FileBytes;
use crate::{Compression, Description, Encoding, Error, FileVersion, Trace};

/// A trace of up to this many bytes needs no temporary file.
const MOST_IN_MEMORY: usize = 4 << 20;

/// Collects the pages of many CPUs in one nameless file, and then makes a trace of them.
pub struct ScratchTrace {
    layout: PageLayout,
    page_size: usize,
    /// Each page without its unused end.
    pages: SpooledTempFile,
    size: u64,
    /// The offset and size of each page, by buffer and CPU.
    places: BTreeMap<(usize, u32), Vec<(u64, usize)>>,
    damage: DamageLog,
}

impl ScratchTrace {
    /// One more than the highest CPU number that a trace can have.
    pub const MAX_CPUS: u32 = MAX_CPUS;
    /// The most buffers that a trace can have.
    pub const MAX_BUFFERS: usize = MAX_BUFFERS - 1;

    /// A trace without pages.
    pub fn new(layout: PageLayout, page_size: usize) -> Self {
        let (pages, (places, damage)) = (SpooledTempFile::new(MOST_IN_MEMORY), Default::default());
        Self { layout, page_size, pages, size: 0, places, damage }
    }

    /// Appends whole pages to a CPU of the `buffer`th buffer.
    pub fn write_pages(&mut self, buffer: usize, cpu: u32, pages: &[u8]) -> Result<(), Error> {
        for page in pages.chunks(self.page_size) {
            let used = Page::parse(page, self.layout).map_or(page.len(), |page| page.used());
            self.pages.write_all(&page[..used]).map_err(Error::Unpacking)?;
            self.places.entry((buffer, cpu)).or_default().push((self.size, used));
            self.size += used as u64;
        }
        Ok(())
    }

    /// Marks a loss ahead of a CPU's first event, unless one is marked there.
    pub fn mark_first_page(&mut self, buffer: usize, cpu: u32, lost: Lost) -> Result<(), Error> {
        let mut places = self.places.remove(&(buffer, cpu)).unwrap_or_default();
        let Some(&(offset, size)) = places.first() else { return Ok(()) };
        let mut bytes = vec![0; size];
        self.pages.seek(SeekFrom::Start(offset))?;
        self.pages.read_exact(&mut bytes)?;
        self.pages.seek(SeekFrom::End(0))?;
        if let Some(page) =
            Page::parse(&bytes, self.layout).ok().filter(|page| page.lost().is_none())
        {
            let mut marked = PageBuilder::new(self.layout, self.page_size);
            marked.lost_at(page.timestamp(), lost);
            page.events().for_each(|(time, event)| marked.push(time, event));
            self.write_pages(buffer, cpu, &marked.finish())?;
            places.remove(0);
        }
        self.places.entry((buffer, cpu)).or_default().append(&mut places);
        Ok(())
    }

    /// Adds a sentence to [`Trace::damage`].
    pub fn note_damage(&self, sentence: String) {
        self.damage.note(sentence);
    }

    /// Lays the pages out as a trace.dat, and opens that.
    pub fn finish(
        mut self,
        description: &Description,
        buffers: &[BufferSpec],
    ) -> Result<Trace, Error> {
        // Compressing costs time, but pages that losses have left nearly empty would fill the disk.
        let page_count: usize = self.places.values().map(Vec::len).sum();
        let is_sparse =
            page_count as u64 * self.page_size as u64 > 2 * self.size + MOST_IN_MEMORY as u64;
        let compression = if is_sparse { Compression::Zstd } else { Compression::None };
        let encoding = Encoding { version: FileVersion::V7, compression };
        let mut plan = Plan::new(Facts::of(description), encoding);
        for (index, spec) in buffers.iter().enumerate() {
            let cpus = self.places.range((index, 0)..(index + 1, 0)).map(|(key, _)| key.1);
            plan.add_buffer(spec.clone(), cpus.collect());
        }
        let source = if self.pages.is_rolled() {
            let mut file = tempfile::tempfile().map_err(Error::Unpacking)?;
            self.write(&mut file, plan).map_err(Error::Unpacking)?;
            FileBytes::from_file(file)?
        } else {
            let mut bytes = Cursor::new(Vec::new());
            self.write(&mut bytes, plan)?;
            FileBytes::from_bytes(bytes.into_inner())
        };
        // Damage that is known on opening would make a trace without events an error.
        let trace = Trace::from_scratch(source)?;
        self.damage.all().iter().for_each(|damage| trace.0.damage.note(damage.to_string()));
        Ok(trace)
    }

    fn write(&mut self, out: &mut (impl Write + Seek), plan: Plan) -> io::Result<()> {
        let mut page = vec![0; self.page_size];
        write_file(out, plan, |part, sink| {
            let Part::Cpu { buffer, cpu } = part else { return Ok(()) };
            self.places[&(buffer, cpu)].iter().try_for_each(|&(offset, size)| {
                self.pages.seek(SeekFrom::Start(offset))?;
                self.pages.read_exact(&mut page[..size])?;
                sink.write(&page[..size])
            })
        })
        .map(drop)
    }
}
