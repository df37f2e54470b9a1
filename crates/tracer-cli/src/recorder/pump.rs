//! One CPU's thread: moves sub-buffers from the kernel to the sinks.
//!
//! What has left the kernel exists nowhere else, so a pump never sleeps on data that it has not
//! flushed. After `kill -9` the spool and the kernel then hold everything between them, but for a
//! batch that was in hand at that instant.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};
use tracefs::CpuReader;

use super::CHECKPOINT_PERIOD;
use super::destination::CpuSink;
use super::sources::Source;
use super::tally::{Lens, SeenTasks, Tally};

/// The most that one read takes from the kernel.
const BATCH: usize = 256 * 1024;

/// How often a pump that does not wait for the kernel goes on with a sub-buffer that it has begun.
const RETRY_PERIOD: Duration = Duration::from_millis(100);

/// How long to rest when the kernel calls a buffer ready and has nothing, as for an offline CPU.
const FALSE_ALARM_REST: Duration = Duration::from_millis(50);

/// When and at what priority the pumps run. By default the kernel wakes them.
#[derive(Default, Clone, Copy)]
pub struct Pacing {
    /// Looks this often instead; zero never sleeps.
    pub interval: Option<Duration>,
    /// A `SCHED_FIFO` priority.
    pub priority: Option<u8>,
}

/// What the recorder's threads share.
pub struct Crew {
    finishing: AtomicBool,
    whistle: (PipeReader, PipeWriter),
    /// The tasks that have appeared in events since they were last taken.
    tasks: Mutex<SeenTasks>,
}

impl Crew {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            finishing: AtomicBool::new(false),
            whistle: io::pipe()?,
            tasks: Mutex::default(),
        })
    }

    /// Tells every thread that tracing is off.
    pub fn finish(&self) {
        if !self.finishing.swap(true, Ordering::SeqCst) {
            // Nobody reads the byte, so it wakes them all.
            let _ = (&self.whistle.1).write(&[0]);
        }
    }

    pub fn is_finishing(&self) -> bool {
        self.finishing.load(Ordering::SeqCst)
    }

    /// Sleeps until the finish, the timeout or data on one of `files`; true for the last.
    pub fn wait<'a>(
        &'a self,
        files: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> bool {
        let files = [self.whistle.0.as_fd()].into_iter().chain(files);
        let mut watched: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut watched, Some(timeout.into()), None);
        watched[1..].iter().any(|file| file.any() == Some(true))
    }

    pub fn take_tasks(&self) -> SeenTasks {
        std::mem::take(&mut self.tasks.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn add_tasks(&self, tasks: &mut SeenTasks) {
        if !tasks.is_empty() {
            let mut all = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
            for (pid, sighting) in tasks.drain() {
                let latest = all.entry(pid).or_default();
                *latest = sighting.max(*latest);
            }
        }
    }
}

/// The way from one CPU of one buffer to its sink.
pub struct Lane {
    reader: CpuReader,
    sink: Box<dyn CpuSink>,
    lens: Lens,
    drain_limit: u64,
    tasks: SeenTasks,
    /// The last read took part of a sub-buffer. Older kernels refuse to `splice` the rest.
    mid_page: bool,
    pub tally: Tally,
}

impl Lane {
    pub fn new(source: &Source, reader: CpuReader, sink: Box<dyn CpuSink>, lens: Lens) -> Self {
        let (tasks, tally) = Default::default();
        Self {
            reader,
            sink,
            lens,
            drain_limit: source.drain_limit(),
            tasks,
            mid_page: false,
            tally,
        }
    }

    /// Moves a batch of full sub-buffers, and returns its size.
    fn move_full(&mut self, batch: &mut Vec<u8>) -> Result<usize> {
        self.sink.make_room(BATCH).context(CANNOT_STORE)?;
        let moved = if let Some(file) = self.sink.raw_file() {
            self.reader.splice_to(file, BATCH)?
        } else {
            self.reader.read_full(batch, BATCH)?;
            self.store(batch)?
        };
        self.mid_page &= moved == 0;
        Ok(moved)
    }

    /// Moves the sub-buffer that is being written, and returns its size.
    fn move_partial(&mut self, batch: &mut Vec<u8>) -> Result<usize> {
        self.mid_page |= self.reader.read_partial(batch)? > 0;
        self.store(batch)
    }

    fn store(&mut self, batch: &mut Vec<u8>) -> Result<usize> {
        let size = batch.len();
        let stored = if size == 0 { Ok(()) } else { self.write(batch) };
        batch.clear();
        stored.map(|()| size).context(CANNOT_STORE)
    }

    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        self.sink.write(batch)?;
        if self.sink.raw_file().is_none() {
            self.tally.count(batch, self.reader.subbuf_size(), &self.lens, &mut self.tasks);
        }
        Ok(())
    }

    fn flush(&mut self, crew: &Crew) -> Result<()> {
        crew.add_tasks(&mut self.tasks);
        self.sink.flush().context(CANNOT_STORE)
    }

    /// Moves all that a stopped buffer holds.
    pub fn drain(&mut self, batch: &mut Vec<u8>, crew: &Crew) -> Result<()> {
        let mut move_all = || {
            let mut total = 0;
            while total < self.drain_limit {
                let moved = match self.move_full(batch)? {
                    0 => self.move_partial(batch)?,
                    moved => moved,
                };
                if moved == 0 {
                    break;
                }
                total += moved as u64;
            }
            Ok(())
        };
        let moved = move_all();
        moved.and(self.close(batch, crew))
    }

    fn close(&mut self, batch: &mut Vec<u8>, crew: &Crew) -> Result<()> {
        let counted = self.count_raw_file(batch).context("cannot read the spool back");
        self.flush(crew).and(counted)
    }

    /// Data that was spliced straight to a file has not been looked at yet.
    fn count_raw_file(&mut self, batch: &mut Vec<u8>) -> io::Result<()> {
        let Some(file) = self.sink.raw_file() else { return Ok(()) };
        let subbuf_size = self.reader.subbuf_size();
        let length = file.metadata()?.len();
        let step = BATCH.max(subbuf_size);
        for offset in (0..length).step_by(step) {
            let size = (length - offset).min(step as u64) as usize;
            batch.resize(size - size % subbuf_size, 0);
            file.read_exact_at(batch, offset)?;
            self.tally.count(batch, subbuf_size, &self.lens, &mut self.tasks);
        }
        batch.clear();
        Ok(())
    }
}

const CANNOT_STORE: &str = "cannot store the trace";

/// Runs one CPU's lanes until the crew finishes and they are empty.
pub fn run(lanes: &mut [Lane], pacing: Pacing, crew: &Crew) -> Result<()> {
    let mut batch = Vec::new();
    if let Err(error) = follow(lanes, &mut batch, pacing, crew) {
        batch.clear();
        for lane in lanes {
            let _ = lane.close(&mut batch, crew);
        }
        return Err(error);
    }
    let drained: Vec<_> = lanes.iter_mut().map(|lane| lane.drain(&mut batch, crew)).collect();
    drained.into_iter().collect()
}

fn follow(lanes: &mut [Lane], batch: &mut Vec<u8>, pacing: Pacing, crew: &Crew) -> Result<()> {
    let mut next_sweep = Instant::now() + CHECKPOINT_PERIOD;
    let mut retried = Instant::now();
    let mut behind = false;
    loop {
        let until_sweep = next_sweep.saturating_duration_since(Instant::now());
        let called = !behind && rest(lanes, pacing, until_sweep, crew);
        if crew.is_finishing() {
            return Ok(());
        }
        let now = Instant::now();
        let sweep = now >= next_sweep;
        let retries = pacing.interval.is_some_and(|pause| now + pause >= retried + RETRY_PERIOD);
        let mut most = 0;
        for lane in &mut *lanes {
            let mut moved = lane.move_full(batch)?;
            let stuck = moved == 0 && lane.mid_page && (called || retries);
            if stuck || (sweep && moved < BATCH) {
                // The first read may only finish a sub-buffer that the last sweep began.
                moved += lane.move_partial(batch)? + lane.move_partial(batch)?;
            }
            most = most.max(moved);
        }
        behind = most >= BATCH;
        if sweep || !behind {
            lanes.iter_mut().try_for_each(|lane| lane.flush(crew))?;
        }
        if retries {
            retried = now;
        }
        if sweep {
            next_sweep = now + CHECKPOINT_PERIOD;
        }
        if called && most == 0 {
            crew.wait([], FALSE_ALARM_REST);
        }
    }
}

/// Sleeps as the pacing says; true if the kernel called.
fn rest(lanes: &[Lane], pacing: Pacing, at_most: Duration, crew: &Crew) -> bool {
    match pacing.interval {
        None => crew.wait(lanes.iter().map(|lane| lane.reader.as_fd()), at_most),
        Some(Duration::ZERO) => false,
        Some(interval) => crew.wait([], interval.min(at_most)),
    }
}
