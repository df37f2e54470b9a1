//! The board's end of a connection to another tcmd. When it fails, the recording stops.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::PATIENCE;
use super::frame::{Frame, Kind, check_length};
use crate::workload::request_stop;

/// A pipe that polls as writable takes this much without blocking.
const PIPE_BUF: usize = 4096;

pub struct Link {
    /// The other end, for messages.
    pub peer: String,
    output: Mutex<File>,
    heard: Mutex<Heard>,
    news: Condvar,
    sent: AtomicU64,
}

#[derive(Default)]
struct Heard {
    /// The latest frame that someone may be waiting for.
    answer: Option<Frame>,
    /// When the oldest beat that has no answer was sent.
    unanswered_since: Option<Instant>,
    failure: Option<String>,
}

impl Link {
    pub fn new(
        peer: &str,
        input: impl Read + Send + 'static,
        output: OwnedFd,
    ) -> io::Result<Arc<Self>> {
        let link = Arc::new(Self {
            peer: peer.to_owned(),
            output: Mutex::new(output.into()),
            heard: Mutex::default(),
            news: Condvar::new(),
            sent: AtomicU64::new(0),
        });
        let listening = Arc::clone(&link);
        std::thread::Builder::new()
            .name("tcmd-link".into())
            .spawn(move || listening.listen(input))?;
        Ok(link)
    }

    fn listen(&self, mut input: impl Read) {
        let reason = loop {
            let frame = match Frame::read(&mut input) {
                Ok(frame) => frame,
                Err(error) => break error.to_string(),
            };
            self.heard().unanswered_since = None;
            match frame.kind {
                Kind::Beat => {}
                Kind::Stop => request_stop(),
                Kind::Refused => break String::from_utf8_lossy(&frame.payload).into_owned(),
                _ => self.heard().answer = Some(frame),
            }
            self.news.notify_all();
        };
        self.fail(reason);
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first failure is the one that is told.
    fn fail(&self, reason: String) -> io::Error {
        let reason = self.heard().failure.get_or_insert(reason).clone();
        self.news.notify_all();
        request_stop();
        io::Error::other(reason)
    }

    pub fn failure(&self) -> Option<String> {
        self.heard().failure.clone()
    }

    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    pub fn send(&self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        check_length(payload.len())?;
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = self.failure() {
            return Err(io::Error::other(failure));
        }
        write_patiently(&mut output, &kind.with(payload))
            .map_err(|error| self.fail(error.to_string()))?;
        self.sent.fetch_add(payload.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Notices a peer that has gone without a word, as when a cable is pulled.
    pub fn beat(&self) -> io::Result<()> {
        let since = *self.heard().unanswered_since.get_or_insert_with(Instant::now);
        if since.elapsed() > PATIENCE {
            return Err(self.fail(silence(PATIENCE)));
        }
        self.send(Kind::Beat, &[])
    }

    /// The payload of the next frame of `kind`.
    pub fn await_answer(&self, kind: Kind, patience: Duration) -> io::Result<Vec<u8>> {
        let is_wanted = |frame: &Frame| frame.kind == kind;
        let is_pending = |heard: &mut Heard| {
            heard.failure.is_none() && !heard.answer.as_ref().is_some_and(is_wanted)
        };
        let waited = self.news.wait_timeout_while(self.heard(), patience, is_pending);
        let answer = waited.unwrap_or_else(PoisonError::into_inner).0.answer.take();
        answer
            .filter(is_wanted)
            .map(|frame| frame.payload)
            .ok_or_else(|| self.fail(silence(patience)))
    }

    pub fn await_ready(&self) -> Result<()> {
        let ready = self.await_answer(Kind::Ready, PATIENCE);
        ready.map(drop).map_err(|error| anyhow!("{} refuses the recording: {error}", self.peer))
    }
}

fn silence(length: Duration) -> String {
    format!("it has not answered for {} s", length.as_secs())
}

fn write_patiently(output: &mut File, bytes: &[u8]) -> io::Result<()> {
    let timeout = PollTimeout::try_from(PATIENCE).unwrap_or(PollTimeout::MAX);
    for part in bytes.chunks(PIPE_BUF) {
        loop {
            match poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLOUT)], timeout) {
                Ok(0) => return Err(io::Error::other(silence(PATIENCE))),
                Ok(_) => break output.write_all(part)?,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}
