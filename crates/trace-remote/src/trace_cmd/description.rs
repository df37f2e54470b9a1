//! Sends `trace-cmd listen` the start of its file as late as it can, when the tasks' names are known.
//!
//! The listener gives up after five silent seconds, and takes an empty part for the last one. So the
//! first bytes, which nothing changes, go one at a time while the recording lasts.

use std::io::{Read, Seek};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::Arc;

use trace_format::write::{Space, Spool};
use trace_record::{Context, Result, StopHandle, patient_write};

use super::{FLYRECORD, HEADER_SIZE, MAX_MESSAGE, command, encode};
use crate::PATIENCE;
use crate::link::give_up;

/// The layouts of pages and the tracers' formats take more than this.
const FIXED_BYTES: usize = 4096;

pub struct Description {
    pub control: TcpStream,
    tables: Arc<Spool>,
    fixed: Vec<u8>,
    pub sent: usize,
    is_complete: bool,
    recording: StopHandle,
}

impl Description {
    pub fn new(control: TcpStream, tables: Arc<Spool>, recording: StopHandle) -> Result<Self> {
        let mut fixed = bytes_of(&tables)?;
        fixed.truncate(FIXED_BYTES);
        Ok(Self { control, tables, fixed, sent: 0, is_complete: false, recording })
    }

    pub fn keep_alive(&mut self) -> Result<()> {
        let Some(&byte) = self.fixed.get(self.sent) else {
            return if self.is_complete { Ok(()) } else { self.complete(&bytes_of(&self.tables)?) };
        };
        self.sent += 1;
        self.send(command::DATA, &[byte])
    }

    /// Sends the rest of `all`. From then on the listener waits without a limit.
    pub fn complete(&mut self, all: &[u8]) -> Result<()> {
        if std::mem::replace(&mut self.is_complete, true) {
            return Ok(());
        }
        ensure!(all.starts_with(&self.fixed[..self.sent]), "the tracers' formats have changed");
        for part in all[self.sent..].chunks(MAX_MESSAGE - HEADER_SIZE) {
            self.send(command::DATA, part)?;
        }
        self.sent = all.len();
        self.send(command::DATA_END, &[])
    }

    fn send(&self, command: u32, bytes: &[u8]) -> Result<()> {
        let give_up = |stalled| give_up(stalled, PATIENCE, &self.recording);
        Ok(patient_write::write_all(self.control.as_fd(), &encode(command, &[], bytes), give_up)?)
    }
}

/// A version 6 file, up to its table of CPU data.
pub fn bytes_of(tables: &Spool) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile()?;
    tables.assemble(&mut file, Space::Keep)?;
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    bytes.truncate(memchr::memmem::rfind(&bytes, FLYRECORD).context("the description has no end")?);
    Ok(bytes)
}
