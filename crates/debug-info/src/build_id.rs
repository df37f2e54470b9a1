//! The GNU build id.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Ends the ids that stand in for a missing one.
const CONTENT_MARK: &[u8] = b"tcmd";

/// The hash by which the linker names one build of a file. It displays as hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(Vec<u8>);

impl BuildId {
    /// Wraps the bytes of an id.
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    /// Finds the id in raw ELF notes of this machine's byte order, such as `/sys/kernel/notes`.
    pub fn from_notes(mut notes: &[u8]) -> Option<Self> {
        const NT_GNU_BUILD_ID: usize = 3;
        loop {
            let word = |at: usize| {
                let bytes = notes.get(at..at + 4)?.try_into().ok()?;
                usize::try_from(u32::from_ne_bytes(bytes)).ok()
            };
            let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
            let (name, rest) =
                notes.get(12..)?.split_at_checked(name_size.checked_next_multiple_of(4)?)?;
            if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
                return rest.get(..size).map(Self::new);
            }
            notes = rest.get(size.checked_next_multiple_of(4)?..)?;
        }
    }

    /// Stands in for the id of a file that has none, as most Go programs do: checksums of its
    /// even and of its odd blocks, and its size.
    #[doc(hidden)]
    pub fn of_content(mut content: impl Read) -> io::Result<Self> {
        const BLOCK: u64 = 64 << 10;
        let (mut sums, mut size, mut block) = (<[crc32fast::Hasher; 2]>::default(), 0, Vec::new());
        while content.by_ref().take(BLOCK).read_to_end(&mut block)? > 0 {
            sums[(size / BLOCK % 2) as usize].update(&block);
            size += block.len() as u64;
            block.clear();
        }
        let [even, odd] = sums.map(|sum| sum.finalize().to_be_bytes());
        Ok(Self([&even[..], &odd, &size.to_be_bytes(), CONTENT_MARK].concat()))
    }

    /// Stands for a file that could not be read while it was mapped. No ELF file has it.
    #[doc(hidden)]
    pub fn unknown() -> Self {
        Self([&[0; 16], CONTENT_MARK].concat())
    }

    /// Whether it only stands in for a linker's id.
    #[doc(hidden)]
    pub fn is_of_content(&self) -> bool {
        self.0.len() == 20 && self.0.ends_with(CONTENT_MARK)
    }

    /// `.build-id/AB/CDEF…`.
    pub(crate) fn link(&self) -> PathBuf {
        let hex = self.to_string();
        let (head, tail) = hex.split_at(hex.len().min(2));
        Path::new(".build-id").join(head).join(tail)
    }

    /// The bytes of the id.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether both name the same build. Trailing zeros do not count: perf pads ids to 20 bytes.
    pub fn matches(&self, other: &Self) -> bool {
        self.unpadded() == other.unpadded()
    }

    fn unpadded(&self) -> &[u8] {
        let end = self.0.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        &self.0[..end]
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
