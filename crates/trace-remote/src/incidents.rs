//! A watch over `--ssh`: the board sends each incident as it comes, and the PC keeps the worst.

use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tempfile::{NamedTempFile, TempDir};
use trace_record::watch::{Keeper, Tally, draft_in};
use trace_record::{Context, Result};

use crate::board::send_file;
use crate::frame::Kind;
use crate::link::Link;
use crate::{Notice, Notifier};

/// The board's end. It holds one file at a time.
pub struct Sending {
    link: Arc<Link>,
    folder: TempDir,
    floor: Option<u64>,
}

impl Sending {
    pub fn new(link: &Arc<Link>) -> Result<Self> {
        let folder = tempfile::tempdir()
            .context("cannot make a folder for the incidents\n  set TMPDIR on the board")?;
        Ok(Self { link: Arc::clone(link), folder, floor: None })
    }
}

impl Keeper for Sending {
    fn drafts(&self) -> &Path {
        self.folder.path()
    }

    fn keep(&mut self, mut draft: NamedTempFile) -> Result<()> {
        draft.rewind()?;
        let receipt = send_file(&self.link, draft.as_file_mut()).context("cannot send it")?;
        self.floor = receipt.first_chunk().copied().map(u64::from_be_bytes);
        Ok(())
    }

    fn floor(&self) -> Option<u64> {
        self.floor
    }

    fn count(&mut self, tally: Tally) {
        // A link that has failed stops the watch by itself.
        let counts = [tally.breaches, tally.blind_spells].map(u64::to_be_bytes);
        let _ = self.link.send(Kind::Tally, counts.as_flattened());
    }
}

/// The PC's end.
pub(crate) struct Receiving<'a> {
    keeper: &'a mut dyn Keeper,
    /// The file that is on its way, or why it cannot be kept.
    draft: Option<std::io::Result<NamedTempFile>>,
    notifier: Notifier,
}

impl<'a> Receiving<'a> {
    pub fn new(keeper: &'a mut dyn Keeper, notifier: &Notifier) -> Self {
        Self { keeper, draft: None, notifier: notifier.clone() }
    }

    /// Gives the reply to send. A full disk costs this incident, and not the watch.
    pub fn take_part(&mut self, part: &[u8]) -> Bytes {
        let draft = self.draft.take().unwrap_or_else(|| draft_in(self.keeper.drafts()));
        let draft = draft.and_then(|mut draft| draft.write_all(part).map(|()| draft));
        if !part.is_empty() {
            self.draft = Some(draft);
            return Bytes::new();
        }
        let folder = self.keeper.drafts();
        let draft = draft.with_context(|| format!("cannot write in {}", folder.display()));
        if let Err(error) = draft.and_then(|draft| self.keeper.keep(draft)) {
            self.notifier.tell(Notice::Spool(trace_record::Notice::IncidentNotSaved(error)));
        }
        let floor = self.keeper.floor().map(u64::to_be_bytes);
        Kind::Stored.with(floor.as_slice().as_flattened())
    }

    pub fn take_tally(&mut self, payload: &[u8]) -> Result<()> {
        let ([breaches, blind_spells, ..], _) = payload.as_chunks() else {
            bail!("the board's count of breaches is cut short");
        };
        let [breaches, blind_spells] = [*breaches, *blind_spells].map(u64::from_be_bytes);
        self.keeper.count(Tally { breaches, blind_spells });
        Ok(())
    }
}
