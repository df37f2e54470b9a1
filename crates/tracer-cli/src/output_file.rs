//! A command's output file, which takes its place only when it is whole.

mod scratch;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use trace_record::atomic_file::AtomicFile;
pub use trace_record::atomic_file::folder_of;

pub use self::scratch::Scratch;

/// The values of the command line's arguments, any of which may name a file that is read.
static ARGUMENTS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Keeps every file that the command line names from being replaced as an output's `.old`.
pub fn protect_inputs(matches: &clap::ArgMatches) {
    let levels = std::iter::successors(Some(matches), |found| Some(found.subcommand()?.1));
    let values = levels.flat_map(|level| {
        level.ids().filter_map(|id| level.try_get_raw(id.as_str()).ok()?).flatten()
    });
    let _ = ARGUMENTS.set(values.map(PathBuf::from).chain(["/proc/self/fd/0".into()]).collect());
}

fn check_old_is_no_input(target: &Path) -> Result<()> {
    let Ok(old) = target.canonicalize().map(|target| target.with_added_extension("old")) else {
        return Ok(());
    };
    let mut named = ARGUMENTS.get().into_iter().flatten();
    if named.any(|path| path.canonicalize().is_ok_and(|path| path == old)) {
        bail!(
            "{} is an input, and the present {} would replace it\n  name another file with -o, or rename the input",
            old.display(),
            target.display()
        );
    }
    Ok(())
}

/// Whether `target` is one of `inputs`, under whatever name.
pub fn is_among(target: &Path, inputs: &[PathBuf]) -> bool {
    let target = target.canonicalize().ok();
    target.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == target)
}

/// Refuses to put what is made from `inputs` in the place of one of them.
pub fn check_is_no_input(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_among(target, inputs) {
        bail!(
            "{} is an input, which this would replace\n  name another file with -o",
            target.display()
        );
    }
    Ok(())
}

/// A file in the making. Dropped without [`OutputFile::commit`], it leaves no trace.
pub struct OutputFile(Scratch<AtomicFile>);

impl OutputFile {
    /// Fails now, rather than after the work, if `target` cannot be written.
    pub fn create(target: &Path) -> Result<Self> {
        check_old_is_no_input(target)?;
        // Opening a pipe can block, and needs no draft.
        if target.metadata().is_ok_and(|found| !found.is_file()) {
            let device = AtomicFile::create(target)?;
            return Ok(Self(Scratch::new(|| anyhow::Ok(device), |_| None)?));
        }
        Ok(Self(Scratch::new(|| AtomicFile::create(target), |file| Some(file.draft_path()))?))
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
        self.0.item.file()
    }

    /// Where the bytes are until [`OutputFile::commit`], for a writer that wants a path.
    pub fn draft_path(&self) -> &Path {
        self.0.item.draft_path()
    }

    /// Puts the file in its place. One that was there becomes `FILE.old`.
    pub fn commit(self) -> Result<()> {
        Ok(self.0.finish(AtomicFile::commit)?)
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
