//! The board's end of a connection to another tcmd. When it fails, the recording stops.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use nix::sys::signal::{Signal, raise};
use trace_record::{Error, Result, StopHandle, patient_write};

use crate::frame::{Frame, Kind, MOST_UNPRINTED, check_length};
use crate::{PATIENCE, TICK, URGENT_PATIENCE};

pub struct Link {
    /// The other end, for messages.
    pub(crate) peer: String,
    output: Mutex<File>,
    inbox: Mutex<Inbox>,
    news: Condvar,
    sent: AtomicU64,
    recording: StopHandle,
}

#[derive(Default)]
struct Inbox {
    /// The latest frame that someone may be waiting for.
    answer: Option<Frame>,
    /// When the oldest beat that has no answer was sent.
    unanswered_since: Option<Instant>,
    frames: u64,
    /// The parts of stdout that the PC has yet to print.
    unprinted: usize,
    failure: Option<String>,
    /// The signal that a request from the PC stands for.
    on_request: Option<Signal>,
}

impl Link {
    pub(crate) fn new(
        peer: &str,
        input: impl Read + Send + 'static,
        output: OwnedFd,
        recording: &StopHandle,
    ) -> io::Result<Arc<Self>> {
        let link = Arc::new(Self {
            peer: peer.to_owned(),
            output: Mutex::new(output.into()),
            inbox: Mutex::default(),
            news: Condvar::new(),
            sent: AtomicU64::new(0),
            recording: recording.clone(),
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
            let mut inbox = self.inbox();
            inbox.unanswered_since = None;
            inbox.frames += 1;
            match frame.kind {
                Kind::Heartbeat => {}
                Kind::Stop => self.recording.stop(),
                Kind::Request => _ = inbox.on_request.map(raise),
                Kind::Output => inbox.unprinted = inbox.unprinted.saturating_sub(1),
                Kind::Refused => break String::from_utf8_lossy(&frame.payload).into_owned(),
                _ => inbox.answer = Some(frame),
            }
            self.news.notify_all();
        };
        self.fail(reason);
    }

    /// From now on, a request from the PC raises `signal` here.
    pub fn raise_on_request(&self, signal: Signal) {
        self.inbox().on_request = Some(signal);
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first failure is the one that is told.
    fn fail(&self, reason: String) -> io::Error {
        let reason = self.inbox().failure.get_or_insert(reason).clone();
        self.news.notify_all();
        self.recording.stop();
        io::Error::other(reason)
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.inbox().failure.clone()
    }

    pub(crate) fn bytes_sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    pub(crate) fn send(&self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        check_length(payload.len())?;
        let output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = self.failure() {
            return Err(io::Error::other(failure));
        }
        let give_up = |stalled| give_up(stalled, PATIENCE, &self.recording);
        patient_write::write_all(output.as_fd(), &kind.with(payload), give_up)
            .map_err(|error| self.fail(error.to_string()))?;
        self.sent.fetch_add(payload.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Notices a peer that has gone without a word, as when a cable is pulled.
    pub(crate) fn beat(&self) -> io::Result<()> {
        let since = *self.inbox().unanswered_since.get_or_insert_with(Instant::now);
        if since.elapsed() > PATIENCE {
            return Err(self.fail(silence(PATIENCE)));
        }
        self.send(Kind::Heartbeat, &[])
    }

    /// Sends part of stdout. It waits for the PC's reader here, where that holds up nothing else.
    pub(crate) fn print(&self, part: &[u8]) -> io::Result<()> {
        let is_ahead =
            |inbox: &mut Inbox| inbox.failure.is_none() && inbox.unprinted >= MOST_UNPRINTED;
        let waited = self.news.wait_while(self.inbox(), is_ahead);
        waited.unwrap_or_else(PoisonError::into_inner).unprinted += 1;
        self.send(Kind::Output, part)
    }

    /// The payload of the next frame of `kind`. Any other frame renews the patience.
    pub(crate) fn await_answer(&self, kind: Kind, patience: Duration) -> io::Result<Bytes> {
        let (mut inbox, mut silent_for) = (self.inbox(), Duration::ZERO);
        loop {
            if let Some(frame) = inbox.answer.take_if(|frame| frame.kind == kind) {
                return Ok(frame.payload);
            }
            let frames = inbox.frames;
            let is_silent = |inbox: &mut Inbox| inbox.failure.is_none() && inbox.frames == frames;
            let waited = self.news.wait_timeout_while(inbox, TICK, is_silent);
            inbox = waited.unwrap_or_else(PoisonError::into_inner).0;
            silent_for = if inbox.frames == frames { silent_for + TICK } else { Duration::ZERO };
            if inbox.frames == frames
                && let Some(reason) = inbox
                    .failure
                    .clone()
                    .or_else(|| Some(give_up(silent_for, patience, &self.recording)?.to_string()))
            {
                drop(inbox);
                return Err(self.fail(reason));
            }
        }
    }

    pub(crate) fn await_ready(&self) -> Result<()> {
        let ready = self.await_answer(Kind::Ready, PATIENCE);
        ready
            .map(drop)
            .map_err(|error| Error::Peer(format!("{} refuses the recording: {error}", self.peer)))
    }
}

/// The error that ends a wait for a peer that has been silent for so long, if it is time for one.
pub(crate) fn give_up(
    silent_for: Duration,
    patience: Duration,
    stop: &StopHandle,
) -> Option<io::Error> {
    let patience = if stop.is_urgent() { URGENT_PATIENCE } else { patience };
    (silent_for >= patience).then(|| io::Error::other(silence(silent_for)))
}

fn silence(length: Duration) -> String {
    format!("it has not answered for {} s", length.as_secs())
}
