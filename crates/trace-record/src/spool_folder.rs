//! `FILE.spool`, the folder that holds a recording until its file is whole.
//!
//! | Entry | Meaning |
//! |---|---|
//! | `lock` | Held by the recorder while it lives |
//! | `data` | The spool |
//! | `elsewhere` | With `--temp`: the path of the folder that holds `data` instead |
//! | `raw`, `trimmed` | Present for `--compress-later` and `-m` |
//! | `complete` | The recording's end is in the spool |
//! | `fingerprint` | The state of the kernel's buffers when tracing began |

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use trace_format::Extras;
use trace_format::write::Addition;

use crate::atomic_file::folder_of;
use crate::error::Context;
use crate::{Error, Notice, Notifier, Result};

const EXTENSION: &str = "spool";
const LOCK: &str = "lock";
const ELSEWHERE: &str = "elsewhere";
const TEMP_PREFIX: &str = "tcmd-spool-";

/// A way of spooling that `recover` must know of.
#[derive(Clone, Copy)]
pub enum Mark {
    Raw,
    Trimmed,
    Complete,
}

/// The locked folder. Dropped before it holds any data, it is removed.
pub struct SpoolFolder {
    path: PathBuf,
    /// The folder that holds `data`: `path`, or one under `--temp`.
    home: PathBuf,
    lock: Option<File>,
}

impl SpoolFolder {
    /// Makes the folder for a recording to `output`.
    pub fn create(output: &Path, temp: Option<&Path>, notifier: &Notifier) -> Result<Self> {
        if let Some(left) = Self::open(output)? {
            left.make_way(output, notifier)?;
        }
        let path = output.with_added_extension(EXTENSION);
        let cannot = || format!("cannot create {}\n  choose another file with -o", path.display());
        DirBuilder::new().mode(0o700).create(&path).with_context(cannot)?;
        let mut folder = Self { path: path.clone(), home: path.clone(), lock: None };
        folder.lock = Some(lock(File::create(path.join(LOCK)).with_context(cannot)?, output)?);
        if let Some(temp) = temp {
            folder.move_home(temp).with_context(|| {
                format!("cannot spool in {}\n  choose another folder with --temp", temp.display())
            })?;
        }
        Ok(folder)
    }

    /// The folder that a dead recording to `output` left, if there is one.
    pub fn open(output: &Path) -> Result<Option<Self>> {
        let path = output.with_added_extension(EXTENSION);
        if !path.exists() {
            return Ok(None);
        }
        let lock_file = File::options().write(true).open(path.join(LOCK)).with_context(|| {
            format!("cannot open {} as a spool\n  move it, or run as its owner", path.display())
        })?;
        let lock = Some(lock(lock_file, output)?);
        let home = match fs::read(path.join(ELSEWHERE)) {
            Ok(bytes) => checked_home(OsString::from_vec(bytes).into(), &path)?,
            Err(_) => path.clone(),
        };
        Ok(Some(Self { path, home, lock }))
    }

    /// The output that `path` stands for, which may be its spool's name.
    pub fn output_of(path: &Path) -> PathBuf {
        let is_spool = path.is_dir() && path.extension().is_some_and(|found| found == EXTENSION);
        if is_spool { path.with_extension("") } else { path.to_owned() }
    }

    /// The folder on the spool's disk.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn data(&self) -> PathBuf {
        self.home.join("data")
    }

    pub fn fingerprint(&self) -> PathBuf {
        self.path.join("fingerprint")
    }

    /// What to say after a file could not be made of it.
    pub fn advice(&self, output: &Path) -> String {
        if self.data().join("journal").exists() {
            format!("the data is kept: mend that, then run `tcmd recover {}`", output.display())
        } else {
            format!("{} was deleted in mid-recording, so the data is lost", self.home.display())
        }
    }

    /// What makes the file say that its end is missing, unless the spool has it.
    pub fn missing_end(&self) -> Option<Addition> {
        let mut extras = Extras::default();
        extras.missing.push("the recording broke off, so its end is missing".to_owned());
        (!self.has(Mark::Complete)).then_some(Addition::Extras(extras))
    }

    pub fn mark(&self, mark: Mark) -> io::Result<()> {
        File::create(self.mark_path(mark)).map(drop)
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.mark_path(mark).exists()
    }

    /// Makes the way to the spool survive a power cut.
    pub fn sync(&self) {
        for folder in [&self.home, folder_of(&self.home), &self.path, folder_of(&self.path)] {
            // Some file systems cannot sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
    }

    /// Removes the folder with all that it holds.
    pub fn remove(&mut self) {
        // NFS cannot remove a folder in which a file is open.
        self.lock = None;
        for folder in [&self.home, &self.path] {
            let _ = fs::remove_dir_all(folder);
        }
    }

    fn mark_path(&self, mark: Mark) -> PathBuf {
        self.path.join(match mark {
            Mark::Raw => "raw",
            Mark::Trimmed => "trimmed",
            Mark::Complete => "complete",
        })
    }

    fn move_home(&mut self, temp: &Path) -> io::Result<()> {
        let home = tempfile::Builder::new().prefix(TEMP_PREFIX).tempdir_in(temp.canonicalize()?);
        self.home = home.map_err(|error| io::Error::from(error.kind()))?.keep();
        let mut pointer = File::create(self.path.join(ELSEWHERE))?;
        pointer.write_all(self.home.as_os_str().as_bytes())?;
        pointer.sync_all()
    }

    /// Gives a dead recording another name, so that a rig that restarts by itself loses neither.
    fn make_way(mut self, output: &Path, notifier: &Notifier) -> Result<()> {
        let shown = output.display();
        if tracefs::dead_recordings().iter().any(|dead| dead.output() == Some(output)) {
            return Err(Error::Refused(format!(
                "a recording to {shown} died\n  run `tcmd recover {shown}` first, or use -o"
            )));
        }
        if !self.data().exists() {
            return Ok(());
        }
        let names = (1..).map(|n| output.with_added_extension(format!("unfinished{n}")));
        let mut free = names.filter(|name| !name.exists());
        let name = free.find(|name| !name.with_added_extension(EXTENSION).exists());
        let name = name.context("there is no free name")?;
        let path = name.with_added_extension(EXTENSION);
        fs::rename(&self.path, &path)
            .with_context(|| format!("cannot move {} aside", self.path.display()))?;
        if self.home == self.path {
            self.home.clone_from(&path);
        }
        self.path = path;
        notifier.tell(Notice::Unfinished { output: output.into(), moved_to: name });
        Ok(())
    }
}

impl Drop for SpoolFolder {
    fn drop(&mut self) {
        if !self.data().exists() {
            self.remove();
        }
    }
}

fn lock(file: File, output: &Path) -> Result<File> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
            "another tcmd is recording to {}\n  end it, or use -o",
            output.display()
        ))),
        // Some file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}

/// The folder is removed in the end, so it must be one that tcmd made.
fn checked_home(home: PathBuf, spool: &Path) -> Result<PathBuf> {
    let name = home.file_name().unwrap_or_default();
    if !name.as_bytes().starts_with(TEMP_PREFIX.as_bytes()) || !home.is_dir() {
        return Err(Error::Refused(format!(
            "the data of {} was in {}, which is gone\n  bring that back, or delete the spool",
            spool.display(),
            home.display()
        )));
    }
    Ok(home)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_recording_is_moved_aside_and_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("trace.dat");
        let left = folder.path().join("trace.dat.spool");
        fs::create_dir_all(left.join("data")).unwrap();
        fs::write(left.join(LOCK), "").unwrap();

        let spool = SpoolFolder::create(&output, None, &Notifier::new(drop)).unwrap();
        assert!(folder.path().join("trace.dat.unfinished1.spool/data").exists());
        let second = SpoolFolder::create(&output, None, &Notifier::new(drop)).err().unwrap();
        assert!(second.to_string().contains("another tcmd is recording"));
        drop(spool);
        assert!(!left.exists());
    }

    #[test]
    fn a_folder_that_only_has_a_spools_name_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("mail.spool")).unwrap();
        assert!(
            SpoolFolder::create(&folder.path().join("mail"), None, &Notifier::new(drop)).is_err()
        );
        assert!(folder.path().join("mail.spool").exists());
    }
}
