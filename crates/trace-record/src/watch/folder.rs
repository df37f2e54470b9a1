//! The folder that keeps the worst incidents.
//!
//! A file gets its name only when it is whole and on the disk, and only then does a milder one go.
//! So neither a full disk nor a crash costs an incident that had been saved.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;
use trace_format::Trace;

use super::{Incident, Tally};
use crate::{Context, Error, Result};

/// How the names of unfinished files begin.
pub(super) const DRAFT: &str = ".tcmd-watch-";
/// The counts of all runs, by title. Breaches that were not kept show nowhere else.
const TALLY: &str = ".tally.json";

/// How much a folder may hold of one subject's incidents.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub files: usize,
    pub bytes: u64,
}

struct Kept {
    path: PathBuf,
    number: u64,
    rank: u64,
    size: u64,
    /// A crash or request beyond their share of the room, which any breach may replace.
    is_spare: bool,
}

pub struct Folder {
    path: PathBuf,
    /// Locked against a second watch.
    handle: File,
    is_new: bool,
    title: String,
    retention: Retention,
    kept: Vec<Kept>,
    last_number: u64,
    last_size: u64,
    earlier: BTreeMap<String, Tally>,
}

impl Folder {
    /// Takes over the incidents with this `title` that are there. Other files are left alone.
    pub fn open(path: &Path, title: &str, retention: Retention) -> Result<Self> {
        let cannot = || {
            format!("cannot keep incidents in {}\n  name another folder with -o", path.display())
        };
        let is_new = !path.exists();
        fs::create_dir_all(path).with_context(cannot)?;
        access(path, AccessFlags::W_OK).map_err(io::Error::from).with_context(cannot)?;
        let handle = File::open(path).with_context(cannot)?;
        // Some file systems have no locks.
        if matches!(handle.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(Error::Refused(format!(
                "another watch keeps its incidents in {}\n  name another folder with -o",
                path.display()
            )));
        }
        remove_unlocked_drafts(path);
        let files = numbered_files(path).with_context(cannot)?;
        let last_number = files.last().map_or(0, |(number, _)| *number);
        let kept = files.into_iter().filter_map(|(number, path)| {
            let incident = incident_in(&path).filter(|it| it.watched.title() == title)?;
            let (rank, size) = (incident.rank(), path.metadata().ok()?.len());
            Some(Kept { path, number, rank, size, is_spare: false })
        });
        let mut folder = Self {
            path: path.to_owned(),
            handle,
            is_new,
            title: title.to_owned(),
            retention,
            kept: kept.collect(),
            last_number,
            last_size: 0,
            earlier: tallies_in(path),
        };
        folder.sort();
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many incidents it keeps.
    pub fn count(&self) -> usize {
        self.kept.len()
    }

    /// The rank that a new incident must beat, if there is no room for one more.
    pub fn floor(&self) -> Option<u64> {
        let size: u64 = self.kept.iter().map(|kept| kept.size).sum();
        let is_full = self.kept.len() >= self.retention.files
            || size.saturating_add(self.last_size) > self.retention.bytes;
        let has_spare = self.kept.iter().any(|kept| kept.is_spare);
        self.kept.iter().map(|kept| kept.rank).min().filter(|_| is_full && !has_spare)
    }

    /// Gives `draft` its name, unless the folder is full of worse ones.
    pub fn place(&mut self, draft: NamedTempFile) -> Result<Option<PathBuf>> {
        let rank = incident_in(draft.path()).context("its file is not whole")?.rank();
        let size = draft.as_file().metadata()?.len();
        if size > self.retention.bytes {
            let size = HumanBytes(size);
            return Err(Error::Refused(format!("it takes {size}\n  raise --max-size")));
        }
        self.last_size = size;
        // The user may have taken some away.
        self.kept.retain(|kept| kept.path.exists());
        let number = self.last_number + 1;
        let path = self.path.join(format!("incident-{number:04}.dat"));
        self.kept.push(Kept { path: path.clone(), number, rank, size, is_spare: false });
        let fitting = self.sort();
        let saved = match self.kept[..fitting].iter().any(|kept| kept.number == number) {
            true => self.commit(draft, &path).map(|()| true),
            false => Ok(false),
        };
        if !matches!(saved, Ok(true)) {
            self.kept.retain(|kept| kept.number != number);
            return saved.map(|_| None).with_context(|| format!("cannot write {}", path.display()));
        }
        self.kept.drain(fitting..).for_each(|evicted| drop(fs::remove_file(evicted.path)));
        Ok(Some(path))
    }

    /// Puts the worst first, and gives how many fit.
    fn sort(&mut self) -> usize {
        // Of equal breaches the first is kept, and of crashes and requests the last.
        let age = |it: &Kept| if it.rank == u64::MAX { !it.number } else { it.number };
        self.kept.sort_by_key(|kept| (Reverse(kept.rank), age(kept)));
        // A worker that crashes all night must leave room for the breaches.
        let (Retention { files, bytes }, mut total) = (self.retention, 0);
        for (index, kept) in self.kept.iter_mut().take_while(|it| it.rank == u64::MAX).enumerate() {
            total += kept.size;
            kept.is_spare = index > 0 && (index >= files / 2 || total > bytes / 2);
        }
        self.kept.sort_by_key(|kept| kept.is_spare);
        let totals = self.kept.iter().scan(0, |total, kept| {
            *total += kept.size;
            Some(*total)
        });
        totals.take(self.retention.files).take_while(|&total| total <= self.retention.bytes).count()
    }

    fn commit(&mut self, draft: NamedTempFile, path: &Path) -> io::Result<()> {
        self.last_number += 1;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path)?;
        // 9p and FAT refuse.
        let _ = self.handle.sync_all();
        Ok(())
    }

    /// Adds this run's counts so far to those of the earlier ones.
    pub fn write_tally(&self, tally: Tally) -> io::Result<()> {
        let mut all = self.earlier.clone();
        let own = all.entry(self.title.clone()).or_default();
        *own = *own + tally;
        let mut draft = draft_in(&self.path)?;
        draft.write_all(&serde_json::to_vec(&all)?)?;
        draft.persist(self.path.join(TALLY))?;
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new {
            // This succeeds only if it has stayed empty.
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// A file that is removed unless it is given a name.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(DRAFT).make_in(folder, |path| File::create_new(path))
}

/// Removes what a watch that died had left unfinished.
pub(crate) fn remove_drafts(folder: &Path) {
    if File::open(folder).is_ok_and(|handle| handle.try_lock().is_ok()) {
        remove_unlocked_drafts(folder);
    }
}

fn remove_unlocked_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

/// The files in `folder` that are named as incidents, oldest first.
pub fn incidents_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(numbered_files(folder)?.into_iter().map(|(_, path)| path).collect())
}

fn numbered_files(folder: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let number = name.to_str()?.strip_prefix("incident-")?.strip_suffix(".dat")?;
        Some((number.parse::<u32>().ok()?.into(), entry.path()))
    }));
    files.sort();
    Ok(files)
}

/// The counts of all the runs that used `folder`.
pub fn tally_in(folder: &Path) -> Tally {
    tallies_in(folder).into_values().fold(Tally::default(), |sum, tally| sum + tally)
}

fn tallies_in(folder: &Path) -> BTreeMap<String, Tally> {
    serde_json::from_slice(&fs::read(folder.join(TALLY)).unwrap_or_default()).unwrap_or_default()
}

fn incident_in(file: &Path) -> Option<Incident> {
    Incident::of(Trace::open(file).ok()?.metadata())
}
