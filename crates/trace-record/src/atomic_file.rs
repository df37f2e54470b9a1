//! Writes a result beside its place and moves it there when it is whole, keeping what was there.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::Context;
use crate::{Error, Result};

/// A file in the making. Dropped without [`AtomicFile::commit`], it leaves no trace.
pub struct AtomicFile {
    file: File,
    /// `None` for a device or pipe, which is written in place.
    draft: Option<TempPath>,
    target: PathBuf,
}

impl AtomicFile {
    /// Fails now, rather than after the work, if `target` cannot be written.
    pub fn create(target: &Path) -> Result<Self> {
        let cannot = || format!("cannot write {}\n  choose another file with -o", target.display());
        if target == Path::new("-") {
            let refusal = "this cannot go to stdout\n  name a file with -o; ./- is one called -";
            return Err(Error::Invalid(refusal.into()));
        }
        if target.is_dir() || target.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Error::Refused(format!(
                "{} is a folder\n  name a file with -o",
                target.display()
            )));
        }
        if target.metadata().is_ok_and(|found| !found.is_file()) {
            let file = OpenOptions::new().write(true).open(target).with_context(cannot)?;
            return Ok(Self { file, draft: None, target: target.to_owned() });
        }
        // Through a link, the file that it names is replaced, and the link stays.
        let target = if target.is_symlink() {
            target.canonicalize().with_context(cannot)?
        } else {
            target.to_owned()
        };
        check_replaceable(&target)?;
        let (file, draft) = tempfile::Builder::new()
            .prefix(".tcmd-")
            .suffix(".part")
            .make_in(folder_of(&target), |draft| File::create_new(draft))
            .with_context(cannot)?
            .into_parts();
        // A trace that was private stays so.
        let _ = target.metadata().and_then(|old| file.set_permissions(old.permissions()));
        Ok(Self { file, draft: Some(draft), target })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Where the bytes are until [`AtomicFile::commit`], for a writer that wants a path.
    pub fn draft_path(&self) -> &Path {
        self.draft.as_deref().unwrap_or(&self.target)
    }

    /// Renames the draft to `FILE.partial`, which outlives a failure and this process.
    pub fn keep_on_failure(&mut self) -> Result<PathBuf> {
        let name = |n: u32| if n == 1 { "partial".to_owned() } else { format!("partial{n}") };
        let mut paths = (1..).map(|n| self.target.with_added_extension(name(n)));
        let path = paths.find(|path| !path.exists()).context("there is no free name")?;
        if let Some(draft) = &mut self.draft {
            fs::rename(&draft, &path)?;
            *draft = TempPath::try_from_path(&path)?;
            draft.disable_cleanup(true);
        }
        Ok(path)
    }

    /// Puts the file in its place. One that was there becomes `FILE.old`.
    pub fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        let cannot = || format!("cannot finish {}", self.target.display());
        self.file.sync_all().with_context(cannot)?;
        keep_old(&self.target)?;
        draft.persist(&self.target).map_err(|failure| failure.error).with_context(cannot)
    }

    /// Puts the file in its place, unless one is there.
    pub fn commit_new(self) -> Result<()> {
        let cannot = || format!("cannot finish {}", self.target.display());
        self.file.sync_all().with_context(cannot)?;
        let placed = self.draft.map_or(Ok(()), |draft| draft.persist_noclobber(&self.target));
        placed.map_err(|failure| failure.error).with_context(cannot)
    }
}

/// Fails if `target` exists, and could not be renamed to `TARGET.old` at the end.
fn check_replaceable(target: &Path) -> Result<()> {
    if !target.exists() {
        return Ok(());
    }
    let old = target.with_added_extension("old");
    let refusal = |path: &Path, fault: &str, remedy: &str| {
        Err(Error::Refused(format!(
            "{} {fault}, so the old file cannot be kept\n  {remedy}",
            path.display()
        )))
    };
    let user = nix::unistd::geteuid();
    let is_guarded = folder_of(target).metadata().is_ok_and(|folder| {
        folder.mode() & libc::S_ISVTX != 0 && !user.is_root() && folder.uid() != user.as_raw()
    });
    for path in [target, &old] {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            return refusal(path, "is a folder", "move it");
        }
        if is_guarded && found.uid() != user.as_raw() {
            return refusal(path, "is another user's", "choose another file with -o");
        }
        // A file's mode gives EACCES, and does not hinder a rename. Its attributes give EPERM.
        let opened = || OpenOptions::new().write(true).open(path);
        if found.is_file() && opened().is_err_and(|error| error.raw_os_error() == Some(libc::EPERM))
        {
            return refusal(
                path,
                "is immutable or append-only",
                "use `chattr -ia` on it, or choose another file with -o",
            );
        }
    }
    Ok(())
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Renames `path`, if it exists, to `PATH.old`.
pub fn keep_old(path: &Path) -> Result<()> {
    let old = path.with_added_extension("old");
    match fs::rename(path, &old) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error)
            .with_context(|| format!("cannot keep {} as {}", path.display(), old.display())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_old_file_survives_both_failure_and_success() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace.dat");
        fs::write(&path, "old").unwrap();

        AtomicFile::create(&path).unwrap().file().write_all(b"abandoned").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        let mut output = AtomicFile::create(&path).unwrap();
        output.file().write_all(b"new").unwrap();
        output.commit().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_to_string(folder.path().join("trace.dat.old")).unwrap(), "old");
    }
}
