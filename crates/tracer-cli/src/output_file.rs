//! A command's output file, which takes its place only when it is whole.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use trace_record::atomic_file::AtomicFile;
pub use trace_record::atomic_file::folder_of;

/// A file in the making. Dropped without [`OutputFile::commit`], it leaves no trace.
pub struct OutputFile(AtomicFile);

impl OutputFile {
    /// Fails now, rather than after the work, if `target` cannot be written.
    pub fn create(target: &Path) -> Result<Self> {
        Ok(Self(AtomicFile::create(target)?))
    }

    /// [`OutputFile::create`] for what is made from a recording, and must not take one's place.
    pub fn create_derived(target: &Path) -> Result<Self> {
        let mut start = [0; 8];
        let is_read = target.is_file()
            && File::open(target).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        if is_read && (start.starts_with(b"\x17\x08\x44trac") || trace_perf::is_perf_data(&start)) {
            bail!(
                "{} is a recording, which this would replace\n  name another file with -o",
                target.display()
            );
        }
        Self::create(target)
    }

    pub fn file(&mut self) -> &mut File {
        self.0.file()
    }

    /// Where the bytes are until [`OutputFile::commit`], for a writer that wants a path.
    pub fn draft_path(&self) -> &Path {
        self.0.draft_path()
    }

    /// Puts the file in its place. One that was there becomes `FILE.old`.
    pub fn commit(self) -> Result<()> {
        Ok(self.0.commit()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_does_not_replace_a_recording() {
        let trace = test_corpus::fixture("x86_64-crc-with-hog.dat");
        assert!(OutputFile::create_derived(&trace).is_err());
    }
}
