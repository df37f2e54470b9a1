//! The PC's file of a run over `--ssh`.

use std::io::Write;
use std::path::PathBuf;

use bytes::Bytes;
use trace_record::atomic_file::AtomicFile;
use trace_record::{Context, Result};

use crate::frame::{Frame, Kind};
use crate::incidents::Receiving;
use crate::reception::{Existing, Reception, Step, receipt};
use crate::ssh::Delivery;
use crate::{Notice, Notifier};

/// It comes as a recording in pieces, as a finished file, or as a watch's incidents.
pub struct Download<'a> {
    path: PathBuf,
    incidents: Option<Receiving<'a>>,
    recording: Option<Reception>,
    file: Option<AtomicFile>,
    pub has_begun: bool,
    /// The board's folder that holds the file, until it is here.
    board_folder: Option<String>,
    notifier: Notifier,
}

impl<'a> Download<'a> {
    pub fn new(result: Delivery<'a>, notifier: &Notifier) -> Result<Self> {
        let mut download = Self {
            path: PathBuf::new(),
            incidents: None,
            recording: None,
            file: None,
            has_begun: false,
            board_folder: None,
            notifier: notifier.clone(),
        };
        match result {
            Delivery::Incidents { keeper, .. } => {
                download.incidents = Some(Receiving::new(keeper, notifier));
            }
            Delivery::File { path, streams } => {
                let file = AtomicFile::create(path)?;
                let recording = streams.then(|| Reception::new(path, Existing::SetAside, notifier));
                download.recording = recording.transpose()?;
                download.file = (!streams).then_some(file);
                download.path = path.to_owned();
            }
        }
        Ok(download)
    }

    /// Gives the reply to send.
    pub fn take(&mut self, frame: &Frame) -> Result<Bytes> {
        match (frame.kind, &mut self.incidents) {
            (Kind::FilePart, Some(incidents)) => return Ok(incidents.take_part(&frame.payload)),
            (Kind::Tally, Some(incidents)) => incidents.take_tally(&frame.payload)?,
            (Kind::FilePart, None) => return self.take_file_part(&frame.payload),
            (Kind::Folder, _) => {
                self.board_folder = Some(String::from_utf8_lossy(&frame.payload).into_owned())
            }
            (Kind::Heartbeat, _) if self.recording.is_none() => {}
            _ => return self.take_recording(frame),
        }
        Ok(Bytes::new())
    }

    fn take_recording(&mut self, frame: &Frame) -> Result<Bytes> {
        let recording = self
            .recording
            .as_mut()
            .context("the board sends a recording that was not asked for")?;
        Ok(match recording.take(frame)? {
            Step::Reply(reply) => reply,
            Step::Abandoned => Bytes::new(),
            Step::Complete => {
                receipt(&self.path, recording.finish()?.context("the recording is empty")?)
            }
        })
    }

    fn take_file_part(&mut self, part: &[u8]) -> Result<Bytes> {
        let mut file = self.file.take().context("the board sends a file that was not asked for")?;
        file.file()
            .write_all(part)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        if !part.is_empty() {
            self.file = Some(file);
            return Ok(Bytes::new());
        }
        let size = file.file().metadata()?.len();
        file.commit()?;
        self.board_folder = None;
        self.notifier.tell(Notice::Downloaded(self.path.clone()));
        Ok(receipt(&self.path, size))
    }

    /// After a run that broke off.
    pub fn keep_what_arrived(&mut self) -> Result<()> {
        if let Some(place) = &self.board_folder {
            self.notifier.tell(Notice::LeftOnBoard(place.clone()));
        }
        self.close()
    }

    pub fn close(&mut self) -> Result<()> {
        if let Some(size) = self.recording.as_mut().map(Reception::finish).transpose()?.flatten() {
            self.notifier.tell(Notice::ReceivedInPart { path: self.path.clone(), size });
        }
        Ok(())
    }
}
