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
use super::frame::{Frame, Kind, MOST_UNPRINTED, check_length};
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
    frames: u64,
    /// The parts of stdout that the PC has yet to print.
    unprinted: usize,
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
            let mut heard = self.heard();
            heard.unanswered_since = None;
            heard.frames += 1;
            match frame.kind {
                Kind::Beat => {}
                Kind::Stop => request_stop(),
                Kind::Output => heard.unprinted = heard.unprinted.saturating_sub(1),
                Kind::Refused => break String::from_utf8_lossy(&frame.payload).into_owned(),
                _ => heard.answer = Some(frame),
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

    /// Sends part of stdout. It waits for the PC's reader here, where that holds up nothing else.
    pub fn print(&self, part: &[u8]) -> io::Result<()> {
        let is_ahead =
            |heard: &mut Heard| heard.failure.is_none() && heard.unprinted >= MOST_UNPRINTED;
        let waited = self.news.wait_while(self.heard(), is_ahead);
        waited.unwrap_or_else(PoisonError::into_inner).unprinted += 1;
        self.send(Kind::Output, part)
    }

    /// The payload of the next frame of `kind`. Any other frame renews the patience.
    pub fn await_answer(&self, kind: Kind, patience: Duration) -> io::Result<Vec<u8>> {
        let mut heard = self.heard();
        loop {
            if let Some(frame) = heard.answer.take_if(|frame| frame.kind == kind) {
                return Ok(frame.payload);
            }
            let frames = heard.frames;
            let is_silent = |heard: &mut Heard| heard.failure.is_none() && heard.frames == frames;
            let waited = self.news.wait_timeout_while(heard, patience, is_silent);
            heard = waited.unwrap_or_else(PoisonError::into_inner).0;
            if heard.frames == frames {
                drop(heard);
                return Err(self.fail(silence(patience)));
            }
        }
    }

    pub fn await_ready(&self) -> Result<()> {
        let ready = self.await_answer(Kind::Ready, PATIENCE);
        ready.map(drop).map_err(|error| anyhow!("{} refuses the recording: {error}", self.peer))
    }
}

pub fn silence(length: Duration) -> String {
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
