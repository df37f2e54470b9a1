//! One ELF file: its header, sections and segments.

use std::borrow::Cow;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernel_tables::Machine;
use memmap2::Mmap;
use object::{Object, ObjectKind, ObjectSection, ObjectSegment, SectionFlags, SectionIndex, elf};

use crate::{BuildId, Error, Result, relocate};

/// Where the layout of a relocatable file starts. DWARF reads address 0 as "discarded".
const RELOCATABLE_BASE: u64 = 0x1_0000;
/// A compressed section that claims more than this is refused, not allocated.
const MAX_SECTION_SIZE: u64 = 4 << 30;

/// A section header.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    /// Its name.
    pub name: String,
    /// Its address; in a relocatable file, its place in this crate's layout.
    pub address: u64,
    /// Its size as the header gives it.
    pub size: u64,
    /// Where its bytes start, if the file holds any.
    pub file_offset: Option<u64>,
    /// Whether it is in memory at run time.
    pub(crate) allocated: bool,
    /// Whether it holds code.
    pub executable: bool,
    pub(crate) index: SectionIndex,
}

impl Section {
    /// Whether `address` lies in this section at run time.
    pub fn contains(&self, address: u64) -> bool {
        self.allocated && address.checked_sub(self.address).is_some_and(|at| at < self.size)
    }
}

/// A loadable segment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Segment {
    /// Its address.
    pub address: u64,
    /// Where its bytes start in the file.
    pub file_offset: u64,
    /// How many of its bytes the file holds.
    pub file_size: u64,
    /// Whether it holds code.
    pub executable: bool,
}

/// A mapped ELF file. Clones share the mapping.
#[derive(Clone)]
pub struct ElfFile(Arc<Contents>);

struct Contents {
    path: PathBuf,
    storage: Box<dyn AsRef<[u8]> + Send + Sync>,
    machine: Machine,
    is_64: bool,
    little_endian: bool,
    relocatable: bool,
    build_id: Option<BuildId>,
    sections: Vec<Section>,
    segments: Vec<Segment>,
}

impl ElfFile {
    /// Maps the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let io_error = |source| Error::Io { path: path.to_owned(), source };
        // Opening a FIFO would block.
        if !fs::metadata(path).map_err(io_error)?.is_file() {
            return Err(Error::malformed(path, "it is not a regular file"));
        }
        match map(&File::open(path).map_err(io_error)?) {
            Ok(mapping) => Self::parse(path.to_owned(), Box::new(mapping)),
            // Some network and FUSE file systems cannot map.
            Err(_) => Self::from_bytes(path, fs::read(path).map_err(io_error)?),
        }
    }

    /// Takes a file that is in memory; `name` stands for its path.
    pub fn from_bytes(name: impl Into<PathBuf>, bytes: Vec<u8>) -> Result<Self> {
        Self::parse(name.into(), Box::new(bytes))
    }

    fn parse(path: PathBuf, storage: Box<dyn AsRef<[u8]> + Send + Sync>) -> Result<Self> {
        let bytes = (*storage).as_ref();
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Error::malformed(&path, describe_foreign(bytes)));
        }
        let file = object::File::parse(bytes).map_err(|error| {
            Error::malformed(&path, format_args!("it is damaged or cut short: {error}"))
        })?;
        Ok(Self(Arc::new(Contents {
            machine: machine(bytes, file.is_little_endian()),
            is_64: file.is_64(),
            little_endian: file.is_little_endian(),
            relocatable: file.kind() == ObjectKind::Relocatable,
            build_id: file.build_id().ok().flatten().filter(|id| !id.is_empty()).map(BuildId::new),
            sections: sections(&file),
            segments: segments(&file),
            path,
            storage,
        })))
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        (*self.0.storage).as_ref()
    }

    /// The processor that it was built for.
    pub fn machine(&self) -> Machine {
        self.0.machine
    }

    /// Whether its addresses have 64 bits.
    pub fn is_64(&self) -> bool {
        self.0.is_64
    }

    /// Whether it is little-endian.
    pub fn is_little_endian(&self) -> bool {
        self.0.little_endian
    }

    /// Whether it is an object file or a kernel module.
    pub fn is_relocatable(&self) -> bool {
        self.0.relocatable
    }

    /// Its build id, if the linker gave it one.
    pub fn build_id(&self) -> Option<&BuildId> {
        self.0.build_id.as_ref()
    }

    /// Fails unless the file has the build id `id`.
    pub fn expect_build_id(&self, id: &BuildId) -> Result<()> {
        if self.build_id().is_some_and(|own| own.matches(id)) {
            return Ok(());
        }
        if id.is_of_content() {
            let is_same = BuildId::of_content(self.bytes()).is_ok_and(|own| own == *id);
            return is_same.then_some(()).ok_or_else(|| Error::Changed(self.path().to_owned()));
        }
        Err(Error::OtherBuild {
            path: self.path().to_owned(),
            expected: id.clone(),
            found: self.build_id().cloned(),
        })
    }

    /// Its section headers.
    pub fn sections(&self) -> &[Section] {
        &self.0.sections
    }

    /// The first section called `name`; `.debug_x` also finds the compressed `.zdebug_x`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections().iter().find(|section| {
            section.name == name
                || (name.starts_with(".debug_") && section.name.strip_prefix(".z") == name.get(1..))
        })
    }

    /// A section's bytes: decompressed, and for a relocatable file's debug sections, relocated.
    pub fn section_data(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>> {
        let Some(header) = self.section(name).filter(|header| header.file_offset.is_some()) else {
            return Ok(None);
        };
        let damaged =
            |error| Error::malformed(self.path(), format_args!("section {name}: {error}"));
        let file = self.object()?;
        let section = file.section_by_index(header.index).map_err(damaged)?;
        let stored = section.compressed_data().map_err(damaged)?;
        if stored.uncompressed_size > MAX_SECTION_SIZE {
            return Err(Error::malformed(
                self.path(),
                format_args!("section {name} is over 4 GiB"),
            ));
        }
        let mut data = stored.decompress().map_err(damaged)?;
        if self.is_relocatable() && !header.allocated {
            relocate::apply(self, &file, &section, &mut data);
        }
        Ok(Some(data))
    }

    /// Its loadable segments.
    pub fn segments(&self) -> &[Segment] {
        &self.0.segments
    }

    /// Where in the file the byte at `address` is stored.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.stored_extent(address).map(|(offset, _)| offset)
    }

    /// The address of the byte at `file_offset`.
    pub fn address_at(&self, file_offset: u64) -> Option<u64> {
        self.extents().find_map(|(address, offset, size)| {
            address.checked_add(file_offset.checked_sub(offset).filter(|&into| into < size)?)
        })
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (offset, size) = self.stored_extent(address)?;
        let rest = self.bytes().get(usize::try_from(offset).ok()?..)?;
        Some(usize::try_from(size).ok().and_then(|size| rest.get(..size)).unwrap_or(rest))
    }

    /// Whether it holds DWARF debug information.
    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some_and(|info| info.file_offset.is_some() && info.size > 0)
    }

    pub(crate) fn object(&self) -> Result<object::File<'_>> {
        object::File::parse(self.bytes()).map_err(|error| Error::malformed(self.path(), error))
    }

    pub(crate) fn section_by_index(&self, index: SectionIndex) -> Option<&Section> {
        let at = self.sections().binary_search_by_key(&index.0, |section| section.index.0).ok()?;
        self.sections().get(at)
    }

    fn stored_extent(&self, address: u64) -> Option<(u64, u64)> {
        self.extents().find_map(|(start, offset, size)| {
            let into = address.checked_sub(start).filter(|&into| into < size)?;
            Some((offset.checked_add(into)?, size - into))
        })
    }

    /// The address, file offset and size of each stored piece of the memory image.
    fn extents(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let unlinked = if self.is_relocatable() { self.sections() } else { &[] };
        let sections = unlinked
            .iter()
            .filter(|section| section.allocated)
            .filter_map(|section| Some((section.address, section.file_offset?, section.size)));
        let segments = self.segments().iter();
        segments
            .map(|segment| (segment.address, segment.file_offset, segment.file_size))
            .chain(sections)
    }
}

impl fmt::Debug for ElfFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ElfFile").field(&self.path()).finish()
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is private and only read, through bounds-checked slices. Linkers and
    // package managers replace a file, leaving a mapped one as it was.
    unsafe { memmap2::MmapOptions::new().map_copy_read_only(file) }
}

fn describe_foreign(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => "it is empty",
        [b'#', b'!', ..] => "it is a script; name its interpreter, or the program that it starts",
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "it is compressed; unpack it first"
        }
        _ => "it does not start with the ELF signature",
    }
}

fn machine(bytes: &[u8], little_endian: bool) -> Machine {
    let field = bytes.get(18..20).and_then(|field| field.try_into().ok()).unwrap_or_default();
    Machine::from_elf(if little_endian {
        u16::from_le_bytes(field)
    } else {
        u16::from_be_bytes(field)
    })
}

fn sections(file: &object::File<'_>) -> Vec<Section> {
    let mut next_free = RELOCATABLE_BASE;
    let describe = |section: object::Section<'_, '_>| {
        let has = |flag: u32| matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0);
        let allocated = has(elf::SHF_ALLOC);
        let mut address = section.address();
        if allocated && file.kind() == ObjectKind::Relocatable {
            address = next_free;
            // The gap keeps the end of one section apart from the start of the next.
            next_free = next_free.saturating_add(section.size()).saturating_add(0x20) & !0xf;
        }
        Section {
            name: section.name().unwrap_or_default().to_owned(),
            address,
            size: section.size(),
            file_offset: section.file_range().map(|(offset, _)| offset),
            allocated,
            executable: has(elf::SHF_EXECINSTR),
            index: section.index(),
        }
    };
    file.sections().map(describe).collect()
}

fn segments(file: &object::File<'_>) -> Vec<Segment> {
    let describe = |segment: object::Segment<'_, '_>| Segment {
        address: segment.address(),
        file_offset: segment.file_range().0,
        file_size: segment.file_range().1,
        executable: segment.permissions().executable(),
    };
    file.segments().map(describe).collect()
}
