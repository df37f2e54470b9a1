//! The DWARF sections of a file, ready for gimli.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};

use crate::{ElfFile, Result};

/// How gimli reads a section.
pub type DwarfReader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The DWARF sections of a file and of its dwz supplement.
pub struct DwarfData {
    elf: ElfFile,
    sections: DwarfSections<Stored>,
    supplement: Option<DwarfSections<Stored>>,
    locations: [Stored; 2],
}

#[derive(Clone)]
enum Stored {
    Mapped(ElfFile, Range<usize>),
    Copied(Arc<Vec<u8>>),
}

impl DwarfData {
    pub(crate) fn load(elf: &ElfFile, supplement: Option<&ElfFile>) -> Result<Self> {
        let locations =
            [Stored::load(elf, SectionId::DebugLoc)?, Stored::load(elf, SectionId::DebugLocLists)?];
        let sections = DwarfSections::load(|id| match id {
            SectionId::DebugLoc => Ok(locations[0].clone()),
            SectionId::DebugLocLists => Ok(locations[1].clone()),
            _ => Stored::load(elf, id),
        })?;
        let supplement =
            supplement.map(|elf| DwarfSections::load(|id| Stored::load(elf, id))).transpose()?;
        Ok(Self { elf: elf.clone(), sections, supplement, locations })
    }

    /// A view of the sections.
    pub fn view(&self) -> Dwarf<DwarfReader<'_>> {
        self.sections.borrow_with_sup(self.supplement.as_ref(), |stored| self.reader(stored))
    }

    /// The section with a DWARF version's location lists. gimli hides it, but gcc keeps its lists
    /// of views there too.
    pub fn locations(&self, version: u16) -> DwarfReader<'_> {
        self.reader(&self.locations[usize::from(version >= 5)])
    }

    fn reader<'a>(&self, stored: &'a Stored) -> DwarfReader<'a> {
        let endian =
            if self.elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        EndianSlice::new(stored.bytes(), endian)
    }

    pub(crate) fn path(&self) -> &Path {
        self.elf.path()
    }
}

impl fmt::Debug for DwarfData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DwarfData").field(&self.path()).finish()
    }
}

impl Stored {
    fn load(elf: &ElfFile, id: SectionId) -> Result<Self> {
        // These can be large, and nothing here reads them.
        if matches!(id, SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames) {
            return Ok(Self::Copied(Arc::default()));
        }
        Ok(match elf.section_data(id.name())? {
            Some(Cow::Borrowed(bytes)) if !bytes.is_empty() => {
                let start = bytes.as_ptr().addr() - elf.bytes().as_ptr().addr();
                Self::Mapped(elf.clone(), start..start + bytes.len())
            }
            other => Self::Copied(other.unwrap_or_default().into_owned().into()),
        })
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(elf, range) => &elf.bytes()[range.clone()],
            Self::Copied(bytes) => bytes,
        }
    }
}
