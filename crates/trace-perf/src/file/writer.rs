//! Writes what a [`Sampler`](crate::Sampler) collects as a perf.data.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use nix::sys::statvfs::fstatvfs;

use super::packer::Packer;
use super::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, features};
use crate::attr::ATTR_SIZE;
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN, Put};
use crate::error::{Error, Result};
use crate::host;
use crate::metadata::{FileBuildId, Metadata};
use crate::record::{HEADER_SIZE, Layouts, Mmap, Record, kind, put_record};

/// Room that is left free for the build ids, beyond the descriptions known at the start.
const RESERVE: u64 = 128 << 10;
/// How many earlier lengths are remembered, to fall back on when the disk fills all the same.
const CHECKPOINTS: usize = 256;
const LARGEST_BODY: usize = u16::MAX as usize - 2 * HEADER_SIZE - 8;

/// How much a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The samples.
    pub samples: u64,
    /// The file's size.
    pub bytes: u64,
    /// Whether samples that had been written were given up to make room for the file's end.
    pub shortened: bool,
}

/// A perf.data in the making. After an error, [`Writer::finish`] still leaves a valid file.
pub struct Writer {
    file: File,
    metadata: Metadata,
    piped: bool,
    layouts: Layouts,
    packer: Option<Packer>,
    data_start: u64,
    reserve: u64,
    written: Written,
    checkpoints: VecDeque<Written>,
    /// The mapped files whose build ids are already noted.
    noted: BTreeSet<String>,
}

impl Writer {
    /// Starts a file in the seekable layout.
    pub fn seekable(file: File, metadata: Metadata) -> Result<Self> {
        let mut writer = Self::new(file, metadata, false)?;
        let described: usize =
            features::encode(&writer.metadata).iter().map(|(_, body)| body.len()).sum();
        writer.reserve = RESERVE + described as u64;
        let head = writer.file_head(0, &[]);
        writer.data_start = head.len() as u64;
        writer.append(&head, 0)?;
        Ok(writer)
    }

    /// Starts the layout that needs no seeking, for a pipe or a socket.
    pub fn piped(file: File, metadata: Metadata) -> Result<Self> {
        let mut writer = Self::new(file, metadata, true)?;
        let head = pipe_head(&writer.metadata);
        writer.append(&head, 0)?;
        Ok(writer)
    }

    fn new(file: File, metadata: Metadata, piped: bool) -> Result<Self> {
        let (written, checkpoints, noted) = Default::default();
        let compression = metadata.details.compression;
        Ok(Self {
            file,
            layouts: Layouts::new(&metadata),
            packer: compression.map(|chosen| Packer::new(chosen.level)).transpose()?,
            metadata,
            piped,
            data_start: 0,
            reserve: 0,
            written,
            checkpoints,
            noted,
        })
    }

    /// Adds the records of one [`Sampler::read_round`](crate::Sampler::read_round).
    pub fn write_round(&mut self, records: &[u8]) -> Result<()> {
        let mut cursor = Cursor::new(records, NATIVE_BIG_ENDIAN);
        let mut samples = 0;
        let known = self.metadata.build_ids.len();
        while let Some(record) = Record::parse(&mut cursor) {
            if record.kind == kind::SAMPLE {
                samples += 1;
                self.note_time(&record);
            }
            if record.maps_user_code() {
                self.note_build_id(&record);
            }
        }
        if self.piped {
            let mut announcement = Vec::new();
            self.metadata.build_ids[known..]
                .iter()
                .for_each(|entry| features::put_build_id(&mut announcement, entry));
            self.append(&announcement, 0)?;
        }
        match &mut self.packer {
            Some(packer) => {
                let packed = packer.pack(records)?;
                self.append(&packed, samples)
            }
            None => self.append(records, samples),
        }
    }

    fn note_time(&mut self, sample: &Record<'_>) {
        let Some(time) = self.layouts.time_of(sample) else { return };
        let (first, last) = self.metadata.details.sample_times.get_or_insert((time, time));
        (*first, *last) = (time.min(*first), time.max(*last));
    }

    /// Done as soon as a file is mapped, since by the end it may have been rebuilt or removed.
    fn note_build_id(&mut self, record: &Record<'_>) {
        let Some(Mmap { path, build_id, .. }) = Mmap::parse(record) else { return };
        if !self.noted.insert(path.clone()) {
            return;
        }
        if path == host::VDSO {
            self.metadata.vdso = host::vdso().map(|elf| elf.bytes().to_vec());
        }
        if let Some(id) = build_id.or_else(|| host::build_id_of(&path)) {
            self.metadata.build_ids.push(FileBuildId { path, id, kernel: false });
        }
    }

    fn append(&mut self, bytes: &[u8], samples: u64) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        if self.piped {
            self.file.write_all(bytes)?;
        } else if self.free_space().is_some_and(|free| free < bytes.len() as u64 + self.reserve) {
            return Err(Error::DiskFull);
        } else {
            self.file.write_all_at(bytes, self.written.bytes).map_err(name_full_disk)?;
        }
        self.written.bytes += bytes.len() as u64;
        self.written.samples += samples;
        if self.checkpoints.len() == CHECKPOINTS {
            // Every other one goes, so that they reach ever further back.
            self.checkpoints = self.checkpoints.iter().step_by(2).copied().collect();
        }
        self.checkpoints.push_back(self.written);
        Ok(())
    }

    /// `None` where the file system does not tell.
    #[allow(clippy::useless_conversion, reason = "the counts are 32 bits wide on some targets")]
    fn free_space(&self) -> Option<u64> {
        let disk = fstatvfs(&self.file).ok().filter(|disk| disk.blocks() != 0)?;
        let blocks = if nix::unistd::geteuid().is_root() {
            disk.blocks_free()
        } else {
            disk.blocks_available()
        };
        Some(u64::from(blocks).saturating_mul(disk.fragment_size().into()))
    }

    /// Stores what was learnt about the sampled files. The layout for pipes has no place for it.
    #[doc(hidden)]
    pub fn note_files(&mut self, notes: crate::FileNotes) {
        self.metadata.files = notes;
    }

    /// Writes the descriptions and the header.
    pub fn finish(mut self) -> Result<Written> {
        if self.piped {
            return Ok(self.written);
        }
        if let Some((stated, packer)) =
            self.metadata.details.compression.as_mut().zip(self.packer.as_ref())
        {
            stated.ratio = packer.ratio();
        }
        let sections = features::encode(&self.metadata);
        let whole = self.written;
        while let Some(kept) = self.checkpoints.pop_back() {
            match self.write_end(kept.bytes, &sections).map_err(name_full_disk) {
                Ok(bytes) => return Ok(Written { bytes, shortened: kept != whole, ..kept }),
                Err(Error::DiskFull) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::DiskFull)
    }

    fn write_end(&self, position: u64, sections: &[(u32, Vec<u8>)]) -> io::Result<u64> {
        // One more round keeps the data from being empty, which would mark the file as unfinished.
        let mut end = Vec::new();
        put_record(&mut end, kind::FINISHED_ROUND, 0, |_| {});
        let data_end = position + end.len() as u64;
        let mut offset = data_end + 16 * sections.len() as u64;
        for (_, body) in sections {
            end.put_u64(offset);
            end.put_u64(body.len() as u64);
            offset += body.len() as u64;
        }
        sections.iter().for_each(|(_, body)| end.extend(body));
        self.file.set_len(position)?;
        self.file.write_all_at(&end, position)?;
        self.file.write_all_at(&self.file_head(data_end - self.data_start, sections), 0)?;
        Ok(offset)
    }

    /// The header, each event's ids, and the table of events.
    fn file_head(&self, data_size: u64, sections: &[(u32, Vec<u8>)]) -> Vec<u8> {
        let (mut ids, mut table) = (Vec::new(), Vec::new());
        for event in &self.metadata.events {
            table.extend(event.attr.encode());
            table.put_u64(FILE_HEADER_SIZE + ids.len() as u64);
            table.put_u64(8 * event.ids.len() as u64);
            event.ids.iter().for_each(|&id| ids.put_u64(id));
        }
        let table_start = FILE_HEADER_SIZE + ids.len() as u64;
        let table_size = table.len() as u64;
        let mut features = [0; 4];
        sections
            .iter()
            .for_each(|(feature, _)| features[*feature as usize / 64] |= 1 << (feature % 64));
        let mut head = Vec::new();
        let layout = [MAGIC, FILE_HEADER_SIZE, ATTR_SIZE as u64 + 16, table_start, table_size];
        for word in
            layout.into_iter().chain([table_start + table_size, data_size, 0, 0]).chain(features)
        {
            head.put_u64(word);
        }
        [head, ids, table].concat()
    }
}

fn name_full_disk(error: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => Error::DiskFull,
        _ => Error::Io(error),
    }
}

fn pipe_head(metadata: &Metadata) -> Vec<u8> {
    let mut head = Vec::new();
    head.put_u64(MAGIC);
    head.put_u64(PIPE_HEADER_SIZE);
    for event in &metadata.events {
        put_record(&mut head, kind::ATTR, 0, |out| {
            out.extend(event.attr.encode());
            event.ids.iter().take((LARGEST_BODY - ATTR_SIZE) / 8).for_each(|&id| out.put_u64(id));
        });
    }
    for (feature, mut body) in features::encode(metadata).into_iter().rev() {
        body.resize(body.len().next_multiple_of(8), 0);
        match feature {
            features::BUILD_IDS => head.extend(body),
            features::TRACING_DATA => {
                put_record(&mut head, kind::TRACING_DATA, 0, |out| {
                    [body.len() as u32, 0].into_iter().for_each(|word| out.put_u32(word))
                });
                head.extend(body);
            }
            _ if body.len() > LARGEST_BODY => {}
            _ => put_record(&mut head, kind::FEATURE, 0, |out| {
                out.put_u64(feature.into());
                out.extend(body);
            }),
        }
    }
    head
}
