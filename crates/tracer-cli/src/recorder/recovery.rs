//! Finishes a recording whose recorder died.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use trace_format::Trace;
use tracefs::{DeadRecording, Instance, Tracefs};

use super::catalog::Catalog;
use super::destination::Store;
use super::drain::drain_all;
use super::keeper::Keeper;
use super::latency;
use super::local::{LocalStore, absolute};
use super::losses::Losses;
use super::pump::Crew;
use super::sources::Sources;
use super::spool_folder::SpoolFolder;
use super::symbols::{Symbols, store_lines};
use super::tally::{Lens, Tally};
use crate::units::format_bytes;

/// Recovers the recording to `file`; without one, every dead recording, or else `default`.
pub fn recover(file: Option<&Path>, default: &Path) -> Result<()> {
    crate::workload::catch_stop_signals()?;
    if let Some(file) = file {
        return recover_file(file);
    }
    let dead = tracefs::dead_recordings();
    let mut files: Vec<_> =
        dead.iter().filter_map(|dead| dead.output().map(Path::to_owned)).collect();
    files.sort();
    files.dedup();
    if dead.is_empty() {
        files.push(default.to_owned());
    }
    drop(dead);
    files.iter().try_for_each(|file| recover_file(file))?;
    restore(tracefs::dead_recordings())
}

fn recover_file(file: &Path) -> Result<()> {
    let path = absolute(&SpoolFolder::output_of(file));
    let folder = SpoolFolder::open(&path)?;
    let journals = journals_of(&path);
    let Some(folder) = folder.filter(|folder| folder.data().exists()) else {
        if journals.is_empty() {
            let shown = file.display();
            bail!(
                "there is no unfinished recording to {shown}\n  name the file that `record -o` got"
            );
        }
        warn!("the recording to {} has left no data", file.display());
        return restore(journals);
    };
    let partial = path.with_added_extension("partial");
    if partial.exists() {
        warn!(
            "part of the recording had already moved to {}\n  give report both files, each with -i",
            partial.display()
        );
    }
    let store = LocalStore::reopen(&path, folder)?;
    let buffers: Vec<_> = journals.iter().flat_map(DeadRecording::buffers).collect();
    let mut failures = Vec::new();
    let contents = if buffers.is_empty() {
        note!("the kernel holds no more of this recording, so its last seconds may be missing");
        store.preview().map(Contents::of)
    } else {
        add_from_kernel(&store, buffers).map_err(|error| failures.push(error)).ok().flatten()
    };
    // The kernel's buffers are given up only once the file is safe.
    let delivered = Box::new(store).finish()?;
    let events = contents.map(|found| format!(", {} events", found.tally.events));
    note!("{}: {}{}", delivered.place, format_bytes(delivered.size), events.unwrap_or_default());
    failures.extend(restore(journals).err());
    super::conclude(failures, false, 0)
}

/// The dead recording's journal, and that of its temporary probes.
fn journals_of(path: &Path) -> Vec<DeadRecording> {
    let mut dead = tracefs::dead_recordings();
    let owners = dead.iter().filter(|dead| dead.output() == Some(path));
    let pids: Vec<_> = owners.map(DeadRecording::pid).collect();
    dead.retain(|dead| pids.contains(&dead.pid()));
    dead
}

fn restore(mut journals: Vec<DeadRecording>) -> Result<()> {
    if journals.is_empty() {
        return Ok(());
    }
    // A probe cannot be removed while a buffer has it enabled.
    journals.sort_by_key(|journal| journal.buffers().is_empty());
    journals.into_iter().try_for_each(DeadRecording::undo)?;
    note!("the tracing settings are as they were before the recording");
    Ok(())
}

/// Adds what the kernel still holds, and returns what the file then has.
fn add_from_kernel(
    store: &LocalStore,
    buffers: Vec<(String, Instance)>,
) -> Result<Option<Contents>> {
    let tracefs = Tracefs::locate()?;
    let sources = Sources::new(buffers)?;
    sources.instances().try_for_each(|buffer| buffer.set_on(false))?;
    let spooled = store.head().buffers().iter().map(|spec| (&spec.name, spec.page_size as usize));
    if !spooled.eq(sources.binary.iter().map(|source| (&source.name, source.subbuf_size))) {
        bail!("the kernel's buffers have been changed since, so their events were not added");
    }
    let lens = Lens::new(&super::describe(&tracefs, &sources, tracefs.formats(&[])?)?, &tracefs);
    let crew = Crew::new()?;
    for lane in drain_all(&sources, Instance::reader, store, &lens, &crew)? {
        lane.result?;
    }
    Keeper::new(&tracefs, &sources, store).save_names(&crew)?;

    let mut contents = store.preview().map(Contents::of);
    if let Some(buffer) = &sources.latency
        && !contents.as_ref().is_some_and(|found| found.has_latency_text)
    {
        latency::save(buffer, store)?;
    }
    let mut losses = Losses::default();
    if let Some(found) = &mut contents {
        found.catalog.complete(&tracefs, std::slice::from_ref(&found.tally), store)?;
        for (buffer, cpu) in sources.lanes().filter(|_| !store.is_trimmed()) {
            let key = (sources.binary[buffer].name.clone(), cpu);
            losses.saved(buffer, cpu, found.events.get(&key).copied().unwrap_or(0));
        }
    }
    losses.settle(&sources, store)?;
    for (_, cpu, account) in losses.losing() {
        warn!(
            "CPU {cpu} lost {} events, {} of them with the recorder",
            account.lost(),
            account.unsaved
        );
    }
    let mut symbols = Symbols::new();
    if contents.as_ref().is_some_and(|found| found.has_symbols) {
        symbols.skip_kernel();
    }
    store_lines(&symbols.into_text(), store)?;
    Ok(contents)
}

/// What a spool holds.
struct Contents {
    /// By buffer and CPU.
    events: BTreeMap<(String, u32), u64>,
    tally: Tally,
    catalog: Catalog,
    has_latency_text: bool,
    has_symbols: bool,
}

impl Contents {
    fn of(trace: Trace) -> Self {
        let mut records = trace.records();
        let mut counts = vec![0; records.streams().len()];
        let mut tally = Tally::default();
        while let Some(event) = records.next_event() {
            counts[event.stream().index] += 1;
            tally.count_one(event.id());
        }
        let lanes = records.streams().iter().map(|stream| (stream.instance.clone(), stream.cpu));
        Self {
            events: lanes.zip(counts).collect(),
            tally,
            catalog: Catalog::of(trace.metadata()),
            has_latency_text: trace.has_latency_text(),
            has_symbols: !trace.metadata().symbols().text().is_empty(),
        }
    }
}
