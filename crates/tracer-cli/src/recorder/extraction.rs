//! Saves what the kernel's buffers already hold.

use anyhow::{Context, Result, bail};
use trace_format::write::Head;
use trace_format::{Compression, Description, FileOption};
use tracefs::{Instance, Tracefs};

use super::catalog::{Catalog, describe};
use super::destination::{Destination, Store};
use super::drain::{Opener, drain_all};
use super::keeper::Keeper;
use super::last_boot::Shift;
use super::latency;
use super::losses::Losses;
use super::pump::Crew;
use super::sources::{Source, Sources};
use super::summary::Summary;
use super::symbols::Symbols;
use super::tally::{Lens, Tally};
use crate::units::format_bytes;

const USUAL_COMPRESSION: u64 = 8;

/// Which buffers to save, and how.
pub struct Extraction {
    pub buffers: Vec<Instance>,
    /// Reads each buffer's snapshot instead of the buffer.
    pub snapshot: bool,
    /// Trace options, as `-O` takes them, that hold while a latency trace is read.
    pub options: Vec<String>,
    pub date: bool,
    pub quiet: bool,
}

/// Saves the buffers, which empties them. Nothing is read until the destination has the metadata.
pub fn extract(
    tracefs: &Tracefs,
    job: &Extraction,
    destination: Box<dyn Destination>,
) -> Result<()> {
    crate::workload::catch_stop_signals()?;
    let sources = job.sources()?;
    let _borrowed = job.borrow_settings()?;
    if !job.snapshot {
        check_room(&sources, &*destination)?;
    }
    let formats = formats_in_use(tracefs, &sources)?;
    let mut catalog = Catalog::new(&formats);
    let mut description = describe(tracefs, &sources, formats)?;
    description.options.extend(job.date_option(&sources)?);
    description.extras.probes = crate::probing::notes();
    description.kallsyms = Symbols::new().into_text();
    match_last_boot(&sources, &mut description);
    let head = Head::new(&description, sources.specs(), destination.encoding())?;
    let lens = Lens::new(&description, tracefs);

    let store = destination.open(head, 0)?;
    let (latency, mut losses, crew) = match job.prepare(&sources, &*store) {
        Ok(prepared) => prepared,
        Err(error) => {
            store.discard();
            return Err(error);
        }
    };

    let open: Opener = if job.snapshot { Instance::snapshot_reader } else { Instance::reader };
    let mut tallies = vec![Tally::default(); sources.binary.len()];
    let mut failures = Vec::new();
    for lane in drain_all(&sources, open, &*store, &lens, &crew)? {
        losses.saved(lane.buffer, lane.cpu, lane.tally.events);
        losses.marked(lane.buffer, lane.cpu, &lane.tally);
        tallies[lane.buffer].merge(&lane.tally);
        failures.extend(lane.result.err());
    }
    // The kernel's statistics are those of the live buffer, never of its snapshot.
    let stored = if job.snapshot {
        losses.store(&sources, &*store)
    } else {
        losses.settle(&sources, &*store)
    };
    failures.extend(stored.err());
    failures.extend(Keeper::new(tracefs, &sources, &*store).save_names(&crew).err());
    failures.extend(catalog.complete(tracefs, &tallies, &*store).err());
    let delivered = store.finish()?;
    let summary = Summary {
        delivered: &delivered,
        sources: &sources,
        catalog: &catalog,
        tallies: &tallies,
        losses: &losses,
        latency: latency.as_ref(),
        elapsed: None,
    };
    if !job.quiet {
        summary.print(&[]);
        if latency.is_none() && tallies.iter().all(|tally| tally.events == 0) {
            warn!("there were no events to extract\n  `tcmd stat` shows what is being traced");
        }
    }
    summary.warn_of_losses();
    if let left @ 1.. = losses.left_in_kernel() {
        warn!("{left} of those events are still in the buffer\n  extract again, to another file");
    }
    super::conclude(failures, false, 0)
}

impl Extraction {
    fn sources(&self) -> Result<Sources> {
        let named = |buffer: &Instance| (buffer.name().unwrap_or_default().into(), buffer.clone());
        let sources = Sources::new(self.buffers.iter().map(named))?;
        if !self.snapshot {
            return Ok(sources);
        }
        // A latency tracer keeps its section in the snapshot, so it has no other.
        if sources.latency.is_some() {
            bail!("a latency tracer has no snapshot\n  leave out -s");
        }
        sources.binary.iter().try_for_each(check_snapshot)?;
        Ok(sources)
    }

    fn date_option(&self, sources: &Sources) -> Result<Option<FileOption>> {
        self.date.then(|| sources.date_option()).transpose()
    }

    /// Sets the options, and pauses live buffers: tcmd's own work would overwrite their events.
    fn borrow_settings(&self) -> Result<Borrowed> {
        let mut borrowed = Borrowed(Vec::new());
        for buffer in &self.buffers {
            for option in &self.options {
                let (file, value) = option_setting(buffer, option)?;
                borrowed.set(buffer, file, value)?;
            }
            if !self.snapshot {
                borrowed.set(buffer, "tracing_on".to_owned(), "0")?;
            }
        }
        Ok(borrowed)
    }

    /// The steps that take nothing out of the kernel.
    fn prepare(
        &self,
        sources: &Sources,
        store: &dyn Store,
    ) -> Result<(Option<latency::Section>, Losses, Crew)> {
        let section = sources.latency.as_ref().map(|buffer| latency::save(buffer, store));
        Ok((section.transpose()?, Losses::before(sources)?, Crew::new()?))
    }
}

/// Refuses a disk that is clearly too small, while the buffers are still whole.
fn check_room(sources: &Sources, destination: &dyn Destination) -> Result<()> {
    let sizes =
        sources.lanes().map(|(buffer, cpu)| Ok(sources.binary[buffer].instance.stats(cpu)?.bytes));
    let held = sizes.sum::<Result<u64>>()?;
    let is_plain = destination.encoding().compression == Compression::None;
    let (needed, free) =
        (if is_plain { held } else { held / USUAL_COMPRESSION }, destination.free_bytes());
    if free < needed {
        let [held, free] = [held, free].map(format_bytes);
        bail!(
            "the buffers hold {held}, and the disk has only {free} free\n  free some space, or use -o"
        );
    }
    Ok(())
}

fn check_snapshot(source: &Source) -> Result<()> {
    source.instance.check_snapshot()?;
    if !source.instance.has_snapshot() {
        bail!("no snapshot has been taken\n  take one with `tcmd snapshot -s`");
    }
    Ok(())
}

fn option_setting(buffer: &Instance, option: &str) -> Result<(String, &'static str)> {
    let off = option.strip_prefix("no").map(|name| (name, "0"));
    let settings = [(option, "1")].into_iter().chain(off);
    let mut files = settings.map(|(name, value)| (format!("options/{name}"), value));
    files
        .find(|(file, _)| !option.contains('/') && buffer.has(file))
        .with_context(|| format!("there is no trace option {option}\n  `tcmd list -o` shows them"))
}

/// The formats of the enabled events. Those of any others that turn up are added afterwards.
fn formats_in_use(tracefs: &Tracefs, sources: &Sources) -> Result<tracefs::Formats> {
    let mut events = Vec::new();
    for source in &sources.binary {
        events.extend(source.instance.enabled_events()?);
    }
    events.sort();
    events.dedup();
    Ok(tracefs.formats(&events)?)
}

/// A file has one table of symbols, so the last boot's is used only if all its buffers want it.
fn match_last_boot(sources: &Sources, description: &mut Description) {
    let kallsyms = &description.kallsyms;
    let shifts: Vec<_> = sources.instances().map(|buffer| Shift::of(buffer, kallsyms)).collect();
    match shifts.iter().flatten().next() {
        Some(shift) if shifts.iter().all(|other| other.as_ref() == Some(shift)) => {
            description.printk_formats = shift.printk_formats(&description.printk_formats);
            description.kallsyms = shift.symbols(kallsyms);
        }
        Some(_) => warn!(
            "a buffer is from the last boot, so its functions will get wrong names\n  \
             extract such a buffer by itself, with -B"
        ),
        None => {}
    }
}

/// Settings with their old values, which are put back on drop.
struct Borrowed(Vec<(Instance, String, String)>);

impl Borrowed {
    fn set(&mut self, buffer: &Instance, file: String, value: &str) -> Result<()> {
        let old = buffer.read(&file)?.trim().to_owned();
        if old != value {
            buffer.write(&file, value)?;
            self.0.push((buffer.clone(), file, old));
        }
        Ok(())
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        for (buffer, file, old) in self.0.iter().rev() {
            if let Err(error) = buffer.write(file, old) {
                warn!("{error}");
            }
        }
    }
}
