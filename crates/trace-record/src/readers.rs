//! What the threads that read the kernel's buffers share.

use std::io;
use std::sync::{Mutex, PoisonError};

use crate::StopHandle;
use crate::counts::SeenTasks;

pub struct Readers {
    /// Stopped once tracing is off, which is later than the recording's own stop.
    pub stop: StopHandle,
    /// The tasks that have appeared in events since they were last taken.
    tasks: Mutex<SeenTasks>,
}

impl Readers {
    pub fn new() -> io::Result<Self> {
        Ok(Self { stop: StopHandle::new()?, tasks: Mutex::default() })
    }

    pub fn take_tasks(&self) -> SeenTasks {
        std::mem::take(&mut self.tasks.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn add_tasks(&self, tasks: &mut SeenTasks) {
        if !tasks.is_empty() {
            let mut all = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
            for (pid, sighting) in tasks.drain() {
                let latest = all.entry(pid).or_default();
                *latest = sighting.max(*latest);
            }
        }
    }
}
