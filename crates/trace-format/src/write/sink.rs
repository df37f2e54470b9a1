//! Writes one CPU's data, or the latency text, and fills in the places that describe it.

use std::io::{self, Seek, SeekFrom, Write};

use super::{Chunk, Packer};
use crate::Compression;
use crate::container::SECTION_HEADER_SIZE;
use crate::format::ByteOrder;
use crate::wire::Composer;

/// What an index says of a part until it is written: past the end of any file, so that a file
/// whose writer died reads as cut, not as empty.
pub(super) const UNWRITTEN: u64 = 1 << 62;

pub(crate) trait Destination: Write + Seek {}

impl<T: Write + Seek> Destination for T {}

pub(crate) struct Output<'a> {
    file: &'a mut dyn Destination,
    order: ByteOrder,
    pub position: u64,
}

impl<'a> Output<'a> {
    pub fn new(file: &'a mut dyn Destination, order: ByteOrder) -> Self {
        Self { file, order, position: 0 }
    }

    pub fn composer(&self) -> Composer {
        Composer::new(self.order)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    pub fn align(&mut self, alignment: u32) -> io::Result<()> {
        let padding = self.position.next_multiple_of(alignment.into()) - self.position;
        self.write(&vec![0; padding as usize])
    }

    /// Overwrites a number that was written earlier.
    pub fn patch(&mut self, offset: u64, width: usize, number: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(&Composer::new(self.order).number(width, number).bytes)?;
        self.file.seek(SeekFrom::Start(self.position)).map(drop)
    }

    /// Makes the section whose header is at `offset` end here.
    pub fn end_section(&mut self, offset: u64) -> io::Result<()> {
        self.patch(offset + 8, 8, self.position - offset - SECTION_HEADER_SIZE)
    }
}

/// How a stretch of data is stored, and where it is described.
pub(super) struct Placement {
    pub compression: Compression,
    /// The size of the pages that come in; 1 for text.
    pub page_size: u32,
    /// The size to which each is padded.
    pub stored_page_size: u32,
    pub cpu_count: u32,
    /// Where the index has its offset and size.
    pub entry: Option<u64>,
    /// Where the header of its section is.
    pub section: Option<u64>,
}

pub(crate) struct Sink<'a, 'b> {
    chunks: Chunks<'a, 'b>,
    packer: Packer,
    place: Placement,
    start: u64,
}

struct Chunks<'a, 'b> {
    out: &'a mut Output<'b>,
    is_compressed: bool,
    count: u32,
}

impl Chunks<'_, '_> {
    fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        if self.is_compressed {
            let mut sizes = self.out.composer();
            self.out.write(&sizes.u32(chunk.bytes.len() as u32).u32(chunk.plain_size).bytes)?;
        }
        self.count += 1;
        self.out.write(&chunk.bytes)
    }
}

impl<'a, 'b> Sink<'a, 'b> {
    pub(super) fn start(out: &'a mut Output<'b>, place: Placement) -> io::Result<Self> {
        let (start, is_compressed) = (out.position, place.compression != Compression::None);
        if is_compressed {
            out.write(&[0; 4])?;
        }
        let packer =
            Packer::new(place.compression, place.stored_page_size as usize, place.cpu_count);
        Ok(Self { chunks: Chunks { out, is_compressed, count: 0 }, packer, place, start })
    }

    /// Takes text, or pages, of which the last may lack its unused end.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut push = |bytes| self.packer.push(bytes, |chunk| self.chunks.append(&chunk));
        if self.place.page_size == self.place.stored_page_size {
            return push(bytes);
        }
        bytes.chunks(self.place.page_size as usize).try_for_each(push)
    }

    /// Copies a chunk, and packs it again only if the file needs another form.
    pub(super) fn write_chunk(
        &mut self,
        chunk: &Chunk,
        compression: Compression,
    ) -> io::Result<()> {
        if compression != self.place.compression
            || self.place.page_size != self.place.stored_page_size
        {
            return self.write(&chunk.unpack(compression)?);
        }
        self.packer.flush(|chunk| self.chunks.append(&chunk))?;
        self.chunks.append(chunk)
    }

    /// Makes the file readable up to here, as one that is cut.
    pub(super) fn checkpoint(&mut self) -> io::Result<()> {
        self.describe(1)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.describe(0)
    }

    /// Fills in the count and sizes, claiming `promised` chunks or pages more than there are.
    fn describe(&mut self, promised: u32) -> io::Result<()> {
        self.packer.flush(|chunk| self.chunks.append(&chunk))?;
        let Chunks { out, is_compressed, count } = &mut self.chunks;
        let mut size = out.position - self.start;
        if *is_compressed {
            out.patch(self.start, 4, (*count + promised).into())?;
        } else {
            size += u64::from(promised * self.place.stored_page_size);
        }
        if let Some(entry) = self.place.entry {
            let is_empty = *count + promised == 0;
            out.patch(entry, 8, self.start)?;
            out.patch(entry + 8, 8, if is_empty { 0 } else { size })?;
        }
        self.place.section.map_or(Ok(()), |section| out.end_section(section))
    }
}
