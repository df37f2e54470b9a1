//! The PC's end of one recording: spools what arrives, trusting none of it, and makes the file.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use trace_format::write::{Addition, CpuSpool, Head, Piece, Space, Spool};
use trace_record::atomic_file::{AtomicFile, folder_of};
use trace_record::disk_space::free_bytes;
use trace_record::local::assemble_file;
use trace_record::spool_folder::{Mark, SpoolFolder};
use trace_record::{Context, Error, Result, describe};

use crate::frame::{Frame, Kind, MAX_PAYLOAD};
use crate::notice::for_spool;
use crate::{Notice, Notifier};

const SYNC_PERIOD: Duration = Duration::from_secs(1);
/// Each has a file open.
pub const MOST_CPU_STREAMS: usize = 1024;
/// Task names, symbols and formats are held in memory while the file is made.
const MOST_TABLE_BYTES: usize = 64 << 20;
/// The kernel's statistics of one CPU are a few lines.
const MOST_STATS_BYTES: usize = 4096;
/// Reception stops while the disk still has this much, to finish the file in.
const DISK_RESERVE: u64 = 16 << 20;

/// What to do about a file that has the name already.
#[derive(Clone, Copy)]
pub enum Existing {
    /// It becomes `FILE.old`.
    SetAside,
    /// Fail, and keep the spool.
    Refuse,
}

pub struct Reception {
    path: PathBuf,
    existing: Existing,
    folder: SpoolFolder,
    /// `None` until the head has come.
    spool: Option<Spool>,
    cpus: BTreeMap<(usize, u32), CpuSpool>,
    table_bytes: usize,
    cpus_with_stats: BTreeSet<(usize, u32)>,
    synced: Instant,
    notifier: Notifier,
}

/// What a frame led to.
pub enum Step {
    /// Go on, after sending these bytes, if there are any.
    Reply(Bytes),
    /// The board has sent all: call [`Reception::finish`].
    Complete,
    /// The recording never started, and has left nothing.
    Abandoned,
}

impl Reception {
    pub fn new(path: &Path, existing: Existing, notifier: &Notifier) -> Result<Self> {
        Ok(Self::in_folder(
            path,
            existing,
            SpoolFolder::create(path, None, &for_spool(notifier))?,
            notifier,
        ))
    }

    /// Takes up what a listener left when it was killed.
    #[cfg(feature = "listen")]
    pub fn reopen(path: &Path, notifier: &Notifier) -> Result<Option<Self>> {
        let Some(folder) = SpoolFolder::open(path)?.filter(|folder| folder.data().exists()) else {
            return Ok(None);
        };
        let spool = Some(Spool::open(&folder.data())?.with_trim_marks());
        Ok(Some(Self { spool, ..Self::in_folder(path, Existing::Refuse, folder, notifier) }))
    }

    fn in_folder(
        path: &Path,
        existing: Existing,
        folder: SpoolFolder,
        notifier: &Notifier,
    ) -> Self {
        Self {
            path: path.to_owned(),
            existing,
            folder,
            spool: None,
            cpus: BTreeMap::new(),
            table_bytes: 0,
            cpus_with_stats: BTreeSet::new(),
            synced: Instant::now(),
            notifier: notifier.clone(),
        }
    }

    pub fn take(&mut self, frame: &Frame) -> Result<Step> {
        let reply = match frame.kind {
            Kind::Piece => self.take_piece(&frame.payload)?,
            Kind::PackedPiece => {
                self.take_piece(&zstd::bulk::decompress(&frame.payload, MAX_PAYLOAD)?)?
            }
            Kind::Heartbeat => Some(Kind::Heartbeat),
            Kind::Finish => return self.mark_complete().map(|()| Step::Complete),
            Kind::Abandon => {
                self.discard();
                return Ok(Step::Abandoned);
            }
            kind => bail!("a {kind:?} frame has no place in a recording"),
        };
        // Over a slow link the board's beat waits behind its data, so data gets an answer too.
        let reply = reply.or(self.sync_if_due()?.then_some(Kind::Heartbeat));
        Ok(Step::Reply(reply.map(|kind| kind.with(&[])).unwrap_or_default()))
    }

    fn take_piece(&mut self, bytes: &[u8]) -> Result<Option<Kind>> {
        match Piece::decode(bytes)? {
            Piece::Head(head) => return self.begin(&head).map(|()| Some(Kind::Ready)),
            Piece::Chunk { buffer, cpu, chunk } => self.cpu(buffer, cpu)?.write_chunk(&chunk)?,
            Piece::Addition(addition) => {
                self.admit(&addition, bytes.len())?;
                self.spool.as_ref().context(HEADLESS)?.add(&addition)?;
            }
            _ => bail!("it holds a piece that this tcmd does not know"),
        }
        Ok(None)
    }

    fn admit(&mut self, addition: &Addition, size: usize) -> Result<()> {
        match addition {
            Addition::LatencyText(_) => self.check_disk()?,
            Addition::CpuStats { buffer, cpu, .. } => {
                self.cpus_with_stats.insert((*buffer, *cpu));
                ensure!(
                    size <= MOST_STATS_BYTES && self.cpus_with_stats.len() <= MOST_CPU_STREAMS,
                    "its statistics are not those of up to {MOST_CPU_STREAMS} CPU buffers"
                );
                self.check_disk()?;
            }
            _ => self.table_bytes += size,
        }
        let limit = MOST_TABLE_BYTES >> 20;
        ensure!(self.table_bytes <= MOST_TABLE_BYTES, "its names and symbols are over {limit} MiB");
        Ok(())
    }

    pub fn begin(&mut self, head: &Head) -> Result<()> {
        ensure!(self.spool.is_none(), "the recording begins twice");
        self.check_disk()?;
        self.spool = Some(Spool::create(&self.folder.data(), head).context("cannot make a spool")?);
        self.folder.sync();
        Ok(())
    }

    pub fn cpu(&mut self, buffer: usize, cpu: u32) -> Result<&mut CpuSpool> {
        self.check_disk()?;
        let is_full = self.cpus.len() >= MOST_CPU_STREAMS;
        match self.cpus.entry((buffer, cpu)) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(_) if is_full => bail!("it has over {MOST_CPU_STREAMS} CPU buffers"),
            Entry::Vacant(new) => {
                Ok(new.insert(self.spool.as_ref().context(HEADLESS)?.cpu(buffer, cpu)?))
            }
        }
    }

    fn check_disk(&self) -> Result<()> {
        ensure!(free_bytes(self.folder.home()) > DISK_RESERVE, "the receiving disk is full");
        Ok(())
    }

    /// Makes what has come survive a power cut, about once a second.
    pub fn sync_if_due(&mut self) -> io::Result<bool> {
        if self.synced.elapsed() < SYNC_PERIOD {
            return Ok(false);
        }
        self.cpus.values_mut().try_for_each(CpuSpool::sync)?;
        self.spool.iter().try_for_each(Spool::sync)?;
        self.synced = Instant::now();
        Ok(true)
    }

    /// Notes that the recorder has sent its all. Without this, the file says that its end is missing.
    pub fn mark_complete(&mut self) -> Result<()> {
        self.cpus.values_mut().try_for_each(CpuSpool::flush)?;
        Ok(self.folder.mark(Mark::Complete)?)
    }

    /// Makes the file from all that has come, and gives its size; `None` if nothing has.
    pub fn finish(&mut self) -> Result<Option<u64>> {
        let size = self.assemble().with_context(|| {
            format!("cannot finish {}\n  {}", self.path.display(), self.folder.advice(&self.path))
        })?;
        self.discard();
        Ok(size)
    }

    fn assemble(&mut self) -> Result<Option<u64>> {
        std::mem::take(&mut self.cpus).values_mut().try_for_each(CpuSpool::flush)?;
        let Some(spool) = &self.spool else { return Ok(None) };
        self.folder.missing_end().map_or(Ok(()), |mark| spool.add(&mark))?;
        let has_room = free_bytes(folder_of(&self.path)) > spool.room_to_finish(Space::Keep)?;
        let space = if has_room { Space::Keep } else { Space::Reclaim };
        let commit = match self.existing {
            Existing::SetAside => AtomicFile::commit,
            Existing::Refuse => AtomicFile::commit_new,
        };
        let assembled =
            assemble_file(spool, &self.path, space, commit, &for_spool(&self.notifier))?;
        for warning in &assembled.warnings {
            self.notifier
                .tell(Notice::Damaged { path: self.path.clone(), damage: warning.to_string() });
        }
        Ok(Some(assembled.size))
    }

    fn discard(&mut self) {
        self.cpus.clear();
        self.spool = None;
        self.folder.remove();
    }
}

const HEADLESS: &str = "data came before the recording's description";

/// The frame that tells the board that its file is whole.
pub fn receipt(name: &Path, size: u64) -> Bytes {
    Kind::Stored.with(&[&size.to_be_bytes(), name.as_os_str().as_encoded_bytes()].concat())
}

/// The frame that tells the board why the PC takes no more.
pub fn refusal(error: &Error) -> Bytes {
    let text = describe(error);
    Kind::Refused.with(text.lines().next().unwrap_or_default().as_bytes())
}
