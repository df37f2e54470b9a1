//! The DWARF sections of a file, ready for gimli.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};

use crate::{ElfFile, Result};

/// How gimli reads a section.
pub type DwarfReader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The DWARF sections of a file and of its dwz supplement.
pub struct DwarfData {
    elf: ElfFile,
    sections: DwarfSections<Stored>,
    supplement: Option<DwarfSections<Stored>>,
}

enum Stored {
    Mapped(ElfFile, Range<usize>),
    Copied(Vec<u8>),
}

impl DwarfData {
    pub(crate) fn load(elf: &ElfFile, supplement: Option<&ElfFile>) -> Result<Self> {
        let sections = |elf| DwarfSections::load(|id| Stored::load(elf, id));
        Ok(Self {
            elf: elf.clone(),
            sections: sections(elf)?,
            supplement: supplement.map(sections).transpose()?,
        })
    }

    /// A view of the sections.
    pub fn view(&self) -> Dwarf<DwarfReader<'_>> {
        let endian =
            if self.elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        self.sections.borrow_with_sup(self.supplement.as_ref(), |stored| {
            EndianSlice::new(stored.bytes(), endian)
        })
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
            return Ok(Self::Copied(Vec::new()));
        }
        Ok(match elf.section_data(id.name())? {
            Some(Cow::Borrowed(bytes)) if !bytes.is_empty() => {
                let start = bytes.as_ptr().addr() - elf.bytes().as_ptr().addr();
                Self::Mapped(elf.clone(), start..start + bytes.len())
            }
            other => Self::Copied(other.unwrap_or_default().into_owned()),
        })
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(elf, range) => &elf.bytes()[range.clone()],
            Self::Copied(bytes) => bytes,
        }
    }
}
