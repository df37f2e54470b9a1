//! What becomes of an incident on the machine that keeps it: its place, and the summary.

use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;
use trace_print::answers::watch::View;
use trace_print::words::counted;
use trace_record::watch::{Folder, Keeper, Retention, Tally};

use super::args::{Options, Subject};
use super::herald::Herald;
use super::hook::Hook;
use super::subject;
use crate::answers::flags::print_as;
use crate::console::{self, Format};
use crate::exit::Outcome;
use crate::units::format_nanos;

pub struct Shelf {
    folder: Folder,
    herald: Herald,
    tally: Tally,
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
        warn_if_full(&folder);
        let hook = options.exec.clone().map(Hook::start).transpose()?;
        let herald = Herald::start(hook, options.format)?;
        Ok(Self { folder, herald, tally: Tally::default(), format: options.format })
    }

    /// Prints the summary, unless the watch failed before it had found anything.
    pub fn finish(self, outcome: Result<Outcome>) -> Result<Outcome> {
        let Self { folder, herald, tally, format } = self;
        let mut incidents = herald.finish();
        let has_found = tally != Tally::default() || !incidents.is_empty();
        // A board's tcmd has told of its own failure.
        if !has_found && matches!(outcome, Err(_) | Ok(Outcome::Failed | Outcome::Usage)) {
            return outcome;
        }
        if has_found {
            let _ = folder.write_tally(tally);
        }
        incidents.sort_by_key(|incident| incident.ts);
        let view = View::new(&incidents, tally.breaches, tally.blind_spells);
        match print_as(format, || &view, |out| view.write(out)) {
            // A reader that has gone does not undo a breach.
            Err(error) if !console::stdout_is_closed() => outcome.and(Err(error)),
            _ => outcome,
        }
    }
}

/// Such a watch would otherwise look like one that finds nothing.
fn warn_if_full(folder: &Folder) {
    let unsaved = match folder.floor() {
        None => return,
        Some(0 | u64::MAX) => "breaches".to_owned(),
        Some(floor_ns) => format!("breaches of up to {}", format_nanos(floor_ns)),
    };
    warn!(
        "{} is full, so {unsaved} are only counted\n  raise --keep or --max-size, or name another folder with -o",
        folder.path().display()
    );
}

impl Keeper for Shelf {
    fn drafts(&self) -> &Path {
        self.folder.path()
    }

    fn keep(&mut self, draft: NamedTempFile) -> trace_record::Result<()> {
        if let Some(file) = self.folder.place(draft)? {
            self.herald.tell(file);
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
