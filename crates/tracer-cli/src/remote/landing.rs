//! The PC's file of a run over `--ssh`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::frame::{Frame, Kind};
use super::job::Job;
use super::reception::{Existing, Reception, Step, receipt};
use crate::output_file::OutputFile;
use crate::units::format_bytes;

/// It comes as a recording in pieces, or as a finished file.
pub struct Landing {
    path: PathBuf,
    recording: Option<Reception>,
    file: Option<OutputFile>,
    pub has_begun: bool,
    /// The board's folder that holds the file, until it is here.
    place: Option<String>,
}

impl Landing {
    pub fn new(job: &Job) -> Result<Self> {
        let path = job.output.clone();
        let file = Some(OutputFile::create(&path)?);
        let recording =
            job.streams.then(|| Reception::new(&path, Existing::SetAside)).transpose()?;
        Ok(Self {
            path,
            recording,
            file: file.filter(|_| !job.streams),
            has_begun: false,
            place: None,
        })
    }

    /// Gives the reply to send.
    pub fn take(&mut self, frame: &Frame) -> Result<Vec<u8>> {
        match frame.kind {
            Kind::FilePart => return self.take_file_part(&frame.payload),
            Kind::Place => self.place = Some(String::from_utf8_lossy(&frame.payload).into_owned()),
            Kind::Beat if self.recording.is_none() => {}
            _ => return self.take_recording(frame),
        }
        Ok(Vec::new())
    }

    fn take_recording(&mut self, frame: &Frame) -> Result<Vec<u8>> {
        let recording = self
            .recording
            .as_mut()
            .context("the board sends a recording that was not asked for")?;
        Ok(match recording.take(frame)? {
            Step::Reply(reply) => reply,
            Step::Abandoned => Vec::new(),
            Step::Complete => {
                receipt(&self.path, recording.finish()?.context("the recording is empty")?)
            }
        })
    }

    fn take_file_part(&mut self, part: &[u8]) -> Result<Vec<u8>> {
        let mut file = self.file.take().context("the board sends a file that was not asked for")?;
        file.file()
            .write_all(part)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        if !part.is_empty() {
            self.file = Some(file);
            return Ok(Vec::new());
        }
        let size = file.file().metadata()?.len();
        file.commit()?;
        self.place = None;
        note!("the file has moved here, as {}", self.path.display());
        Ok(receipt(&self.path, size))
    }

    /// After a run that broke off.
    pub fn keep_what_arrived(&mut self) -> Result<()> {
        if let Some(place) = &self.place {
            warn!("what was recorded stays on the board, in {place}");
        }
        self.close()
    }

    pub fn close(&mut self) -> Result<()> {
        if let Some(size) = self.recording.as_mut().map(Reception::finish).transpose()?.flatten() {
            warn!("{} holds only what had arrived: {}", self.path.display(), format_bytes(size));
        }
        Ok(())
    }
}
