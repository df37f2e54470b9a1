//! Copies a recording's sub-buffers from the pumps to the watcher's thread.
//!
//! While tracing is on, a pump never waits for the watcher, or the file would lose events too.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;

use super::{LiveView, ROUND};
use crate::Result;
use crate::pump::CpuStream;

/// How many batches may wait, besides a few for each CPU.
const BACKLOG: usize = 64;

enum Message {
    SubBuffers { bytes: Bytes, subbuf_size: usize, after_gap: bool },
    Complete { horizon: u64 },
}

/// A pump's end.
pub struct Tap {
    stream: usize,
    subbuf_size: usize,
    sender: SyncSender<(usize, Message)>,
    horizon: Arc<Mutex<u64>>,
    /// A batch has found no room since the last one that was sent.
    has_gap: bool,
    may_wait: bool,
}

/// The watcher's end.
pub struct Tapped<'w> {
    view: LiveView<'w>,
    receiver: Receiver<(usize, Message)>,
    capacity: usize,
    horizon: Arc<Mutex<u64>>,
}

/// Taps `streams`, which holds each buffer's stream for each CPU.
pub fn tap<'w>(view: LiveView<'w>, streams: &mut [Vec<CpuStream>]) -> Tapped<'w> {
    let (cpus, capacity) = (streams.len(), BACKLOG + 16 * view.streams.len());
    let (sender, receiver) = sync_channel(capacity);
    let horizon = Arc::default();
    for (cpu, streams) in streams.iter_mut().enumerate() {
        for (buffer, stream) in streams.iter_mut().enumerate() {
            stream.tap = Some(Tap {
                stream: buffer * cpus + cpu,
                subbuf_size: stream.subbuf_size(),
                sender: sender.clone(),
                horizon: Arc::clone(&horizon),
                has_gap: false,
                may_wait: false,
            });
        }
    }
    Tapped { view, receiver, capacity, horizon }
}

impl Tap {
    pub fn send(&mut self, sub_buffers: &[u8]) {
        self.has_gap = !self.post(Message::SubBuffers {
            bytes: Bytes::copy_from_slice(sub_buffers),
            subbuf_size: self.subbuf_size,
            after_gap: self.has_gap,
        });
    }

    /// The latest time that the watcher's side has seen.
    pub fn horizon(&self) -> u64 {
        *self.horizon.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says that a read which began at `horizon` has found the buffer empty.
    pub fn complete(&mut self, horizon: u64) {
        self.post(Message::Complete { horizon });
    }

    /// Drops nothing from now on. It is for when tracing is off.
    pub fn wait_for_watcher(&mut self) {
        self.may_wait = true;
    }

    fn post(&self, message: Message) -> bool {
        let message = (self.stream, message);
        if self.may_wait {
            self.sender.send(message).is_ok()
        } else {
            self.sender.try_send(message).is_ok()
        }
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if self.has_gap {
            self.send(&[]);
        }
        self.complete(u64::MAX);
    }
}

impl Tapped<'_> {
    /// Shows what is due, and returns how long the next round can wait.
    pub fn round(&mut self) -> Result<Duration> {
        let mut taken = 0;
        while taken < self.capacity
            && let Ok(message) = self.receiver.try_recv()
        {
            self.take(message)?;
            taken += 1;
        }
        *self.horizon.lock().unwrap_or_else(PoisonError::into_inner) = self.view.merge.horizon();
        self.view.show_due(u64::MAX)?;
        Ok(if taken * 2 > self.capacity { Duration::ZERO } else { ROUND })
    }

    /// Shows the rest, until every pump has ended.
    pub fn finish(mut self) -> Result<()> {
        while let Ok(message) = self.receiver.recv() {
            self.take(message)?;
            self.view.show_due(u64::MAX)?;
        }
        self.view.show_rest()
    }

    fn take(&mut self, (stream, message): (usize, Message)) -> Result<()> {
        let merge = &mut self.view.merge;
        match message {
            Message::Complete { horizon } => merge.complete(stream, horizon),
            Message::SubBuffers { bytes, subbuf_size, after_gap } => {
                if after_gap {
                    merge.push_gap(stream);
                }
                bytes.chunks(subbuf_size).try_for_each(|page| merge.push(stream, page))?;
            }
        }
        Ok(())
    }
}
