//! The layout of a ring-buffer page, from the kernel's `header_page`.

use super::declaration::Declaration;
use super::{Abi, FormatError, WordSize};

/// Where a ring-buffer page keeps its time, its fill level and its records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageHeader {
    /// Offset of the 64-bit time at which the page starts.
    pub timestamp_offset: usize,
    /// Offset of the word that holds the data's length and the loss flags.
    pub(crate) commit_offset: usize,
    /// Size of that word, a kernel `long`.
    pub(crate) commit_size: usize,
    /// Offset of the first record.
    pub data_offset: usize,
    /// Room for records.
    pub(crate) data_size: usize,
}

impl PageHeader {
    /// Parses the text of `events/header_page`.
    pub fn parse(header_page: &[u8]) -> Result<Self, FormatError> {
        let text = String::from_utf8_lossy(header_page);
        let find = |field, usable: &dyn Fn(&Declaration<'_>) -> bool| {
            text.lines()
                .filter_map(Declaration::parse)
                .find(|found| found.name == field && usable(found))
                .ok_or(FormatError::BadPageHeader { field })
        };
        let data = find("data", &|_| true)?;
        let before_data = |field: &Declaration<'_>| field.offset + field.size <= data.offset;
        let timestamp = find("timestamp", &|field| field.size == 8 && before_data(field))?;
        let commit = find("commit", &|field| matches!(field.size, 4 | 8) && before_data(field))?;
        Ok(Self {
            timestamp_offset: timestamp.offset,
            commit_offset: commit.offset,
            commit_size: commit.size,
            data_offset: data.offset,
            data_size: data.size,
        })
    }

    /// The usual layout, for a file that does not say.
    pub fn for_abi(abi: Abi, page_size: usize) -> Self {
        let data_offset = 8 + abi.word_bytes();
        Self {
            timestamp_offset: 0,
            commit_offset: 8,
            commit_size: abi.word_bytes(),
            data_offset,
            data_size: page_size.saturating_sub(data_offset),
        }
    }

    /// The kernel's word size, which may be more than the recorder's.
    pub fn word_size(&self) -> WordSize {
        WordSize::from_bytes(self.commit_size).unwrap_or(WordSize::Bits64)
    }

    /// Header and data together.
    pub fn page_size(&self) -> usize {
        self.data_offset.saturating_add(self.data_size)
    }
}
