//! Turns sampling on and off at set times. It has a thread of its own, since the reader of the
//! buffers can be busy for longer than a window lasts.

use std::io;
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::sys::Descriptor;

pub(super) struct WindowTimer {
    /// The thread ends when this is dropped.
    stop: Sender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl WindowTimer {
    /// The `windows` count from now.
    pub(super) fn start(windows: &[Range<Duration>], events: &[Descriptor]) -> io::Result<Self> {
        let events = events.iter().map(Descriptor::try_clone).collect::<io::Result<Vec<_>>>()?;
        let edges =
            Vec::from_iter(windows.iter().flat_map(|it| [(it.start, true), (it.end, false)]));
        let (started, (stop, stopped)) = (Instant::now(), mpsc::channel());
        let run = move || {
            for (due, enabled) in edges {
                let left = due.saturating_sub(started.elapsed());
                if stopped.recv_timeout(left) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                events.iter().try_for_each(|event| event.set_enabled(enabled))?;
            }
            Ok(())
        };
        Ok(Self {
            stop,
            thread: thread::Builder::new().name("tcmd-windows".to_owned()).spawn(run)?,
        })
    }

    pub(super) fn stop(self) -> io::Result<()> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
