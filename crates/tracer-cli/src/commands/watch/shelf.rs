//! What becomes of an incident on the machine that keeps it: its place, its line and `--exec`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;
use trace_print::answers::watch::{IncidentView, View};
use trace_print::words::counted;
use trace_record::watch::{Folder, Keeper, Placed, Retention, Tally};

use super::args::{Options, Subject};
use super::hook::Hook;
use super::{explain, subject};
use crate::answers::flags::print_as;
use crate::console::Format;
use crate::exit::{Outcome, describe};
use crate::workload;

pub struct Shelf {
    folder: Folder,
    /// Those of this run that are still kept.
    incidents: Vec<IncidentView>,
    tally: Tally,
    hook: Option<Hook>,
    format: Format,
}

impl Shelf {
    pub fn open(subject: &Subject, options: &Options) -> Result<Self> {
        let retention = Retention { files: options.keep.get(), bytes: options.max_size };
        let folder = Folder::open(&options.output, &subject::named(subject).title(), retention)?;
        if folder.count() > 0 {
            let earlier = counted(folder.count() as u64, "earlier incident");
            note!("--keep and --max-size also count the {earlier} in {}", options.output.display());
        }
        let hook = options.exec.clone().map(Hook::start).transpose()?;
        let (incidents, tally) = Default::default();
        Ok(Self { folder, incidents, tally, hook, format: options.format })
    }

    /// Prints the summary, unless the watch failed before it had found anything.
    pub fn finish(mut self, outcome: Result<Outcome>) -> Result<Outcome> {
        self.hook.take().into_iter().for_each(Hook::finish);
        let has_found = self.tally != Tally::default() || !self.incidents.is_empty();
        // A board's tcmd has told of its own failure.
        if !has_found && matches!(outcome, Err(_) | Ok(Outcome::Failed | Outcome::Usage)) {
            return outcome;
        }
        if has_found {
            self.count(self.tally);
        }
        self.incidents.sort_by_key(|incident| incident.ts);
        let view = View::new(&self.incidents, self.tally.breaches, self.tally.blind_spells);
        let printed = print_as(self.format, || &view, |out| view.write(out));
        // A reader that has gone does not undo a breach.
        let printed = printed
            .or_else(|error| if crate::console::stdout_is_closed() { Ok(()) } else { Err(error) });
        outcome.and_then(|outcome| printed.map(|()| outcome))
    }

    fn announce(&self, incident: &IncidentView) {
        if self.format == Format::Json {
            return note!("{}", incident.line());
        }
        let written = writeln!(io::stdout(), "{}", incident.line());
        if written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            workload::stop_handle().iter().for_each(|stop| stop.stop());
        }
    }
}

impl Keeper for Shelf {
    fn drafts(&self) -> &Path {
        self.folder.path()
    }

    fn keep(&mut self, draft: NamedTempFile) -> trace_record::Result<()> {
        let Some(Placed { path, evicted }) = self.folder.place(draft)? else { return Ok(()) };
        self.incidents
            .retain(|it| evicted.iter().all(|gone| gone.display().to_string() != it.file));
        match explain::explain(&path) {
            Ok((incident, _)) => {
                self.announce(&incident);
                self.hook.iter().for_each(|hook| hook.tell(&path, &incident));
                self.incidents.push(incident);
            }
            Err(error) => {
                warn!("{} is saved, but not explained: {}", path.display(), describe(&error))
            }
        }
        Ok(())
    }

    fn floor(&self) -> Option<u64> {
        self.folder.floor()
    }

    fn count(&mut self, tally: Tally) {
        self.tally = tally;
        // On a full disk the older count stays, and the summary still has this one.
        let _ = self.folder.write_tally(tally);
    }
}
