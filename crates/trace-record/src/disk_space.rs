//! Stops a recording while the disk still has room to finish its file.
//!
//! Free space is looked at more often as it runs out. Against a disk that someone else fills, a
//! reserve is allocated at the start and given back when it is needed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statvfs::statvfs;
use trace_format::write::{Space, Spool};

use crate::StopHandle;

const MIB: u64 = 1024 * 1024;

/// For the chunks that are in hand, the task names and the statistics.
const SLACK: u64 = 128 * 1024;
const LARGEST_MARGIN: u64 = 8 * MIB;
const LARGEST_ALLOWANCE: u64 = 64 * MIB;

pub(crate) struct DiskSpace {
    spool_home: PathBuf,
    /// The output's folder, if that is on another disk.
    other_disk: Option<PathBuf>,
    reserve: PathBuf,
    /// Locked while the reserve goes, when it counts as neither reserved nor free.
    reserved: Mutex<u64>,
    /// Kept free for what the kernel holds when tracing stops.
    for_draining: u64,
    /// The bytes that may be written before the next look.
    allowance: AtomicI64,
    ran_out: AtomicBool,
    recording: StopHandle,
}

impl DiskSpace {
    pub fn new(
        spool_home: &Path,
        output_folder: &Path,
        kernel_capacity: u64,
        recording: StopHandle,
    ) -> Self {
        let disk = |path: &Path| path.metadata().map(|found| found.dev()).ok();
        let elsewhere = disk(spool_home) != disk(output_folder);
        Self {
            spool_home: spool_home.to_owned(),
            other_disk: elsewhere.then(|| output_folder.to_owned()),
            reserve: spool_home.join("reserve"),
            reserved: Mutex::new(0),
            for_draining: kernel_capacity.min(free_bytes(spool_home) / 8),
            allowance: AtomicI64::new(0),
            ran_out: AtomicBool::new(false),
            recording,
        }
    }

    /// Allocates the reserve, where the file system can do so without writing it. Fails if there
    /// is no room even to begin.
    pub fn set_aside(&self, spool: &Spool) -> io::Result<()> {
        let free = free_bytes(&self.spool_home);
        let to_finish = match self.other_disk {
            None => spool.room_to_finish(Space::Reclaim)? + SLACK,
            Some(_) => SLACK,
        };
        if self.spare(spool)? <= self.for_draining + SLACK {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let size = to_finish + (free / 8).clamp(2 * SLACK, LARGEST_MARGIN);
        let file = File::create(&self.reserve)?;
        match fallocate(&file, FallocateFlags::empty(), 0, size as libc::off_t) {
            Ok(()) => *self.reserved() = size,
            Err(_) => self.give_back(),
        }
        Ok(())
    }

    pub fn give_back(&self) {
        let mut reserved = self.reserved();
        let _ = fs::remove_file(&self.reserve);
        *reserved = 0;
    }

    fn reserved(&self) -> MutexGuard<'_, u64> {
        self.reserved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the recording was stopped for lack of room.
    pub fn ran_out(&self) -> bool {
        self.ran_out.load(Relaxed)
    }

    /// Allows a write of at most `bytes`, unless the file could then not be finished.
    pub fn admit(&self, bytes: usize, spool: &Spool) -> io::Result<()> {
        if self.allowance.fetch_sub(bytes as i64, Relaxed) > bytes as i64 {
            return Ok(());
        }
        if self.look(spool)? < bytes as u64 {
            self.stop();
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    /// Returns the bytes to spare, and stops the recording if they are few.
    pub fn look(&self, spool: &Spool) -> io::Result<u64> {
        let spare = self.spare(spool)?;
        let before_stop = spare.saturating_sub(self.for_draining);
        if before_stop == 0 {
            self.stop();
        }
        self.allowance.store((before_stop / 2).min(LARGEST_ALLOWANCE) as i64, Relaxed);
        Ok(spare)
    }

    /// If `result` says that the disk is full, stops the recording and tries again with the reserve.
    pub fn or_retry(
        &self,
        result: io::Result<()>,
        again: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        if !result.as_ref().is_err_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded))
        {
            return result;
        }
        self.stop();
        again()
    }

    /// Whether the spool can stay whole until the file is.
    pub fn space_for_assembly(&self, spool: &Spool) -> io::Result<Space> {
        let needed = spool.room_to_finish(Space::Keep)? + SLACK;
        let roomy = self.other_disk.is_some() || free_bytes(&self.spool_home) >= needed;
        Ok(if roomy { Space::Keep } else { Space::Reclaim })
    }

    /// The bytes that are free beyond what finishing takes.
    fn spare(&self, spool: &Spool) -> io::Result<u64> {
        let free = self.reserved().saturating_add(free_bytes(&self.spool_home));
        let spare = match &self.other_disk {
            None => free.saturating_sub(spool.room_to_finish(Space::Reclaim)?),
            Some(folder) => {
                free.min(free_bytes(folder).saturating_sub(spool.room_to_finish(Space::Keep)?))
            }
        };
        Ok(spare.saturating_sub(SLACK))
    }

    fn stop(&self) {
        self.ran_out.store(true, Relaxed);
        self.allowance.store(0, Relaxed);
        self.give_back();
        self.recording.stop();
    }
}

/// The space that an ordinary user has at `path`; unlimited where the file system does not say.
#[allow(clippy::useless_conversion, reason = "these are 32 bits wide on some targets")]
pub fn free_bytes(path: &Path) -> u64 {
    match statvfs(path) {
        Ok(disk) if disk.blocks() > 0 => {
            u64::from(disk.blocks_available()).saturating_mul(u64::from(disk.fragment_size()))
        }
        _ => u64::MAX,
    }
}
