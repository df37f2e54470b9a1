//! Exports the samples of perf.data files to SQLite.

use std::path::Path;

use anyhow::{Context, Result};
use trace_export::formats::profile;
use trace_input::perf::{Opened, SampleFilter, SymbolPaths, profile_of};
use trace_input::request::{Request, Select};
use trace_perf::Profile;
use trace_print::words::counted;

use crate::commands::perf::input::conclude;
use crate::exit::{Outcome, UsageError};
use crate::input::usage_if_selection;

pub fn export(
    opened: Vec<Opened>,
    request: &Request,
    symbols: &SymbolPaths,
    output: &Path,
) -> Result<Outcome> {
    if !is_plain_choice(request) {
        let refusal = "a perf.data goes to sqlite with only --cpu, --pid, --comm, --since and --until\n  do the rest in SQL";
        return Err(UsageError::new(refusal).into());
    }
    let (mut profiles, filter) = open(opened, request, symbols)?;
    let count = super::into_file(output, |draft| {
        profile::write(draft, &mut profiles, &filter)
            .with_context(|| format!("cannot write {}", output.display()))
    })?;
    note!("{}: {}", output.display(), counted(count, "sample"));
    let outcomes: Vec<_> = profiles.iter().map(conclude).collect();
    Ok(if outcomes.contains(&Outcome::Partial) { Outcome::Partial } else { Outcome::Done })
}

/// Whether the request only chooses by CPU, task and time, which is all that samples allow.
pub fn is_plain_choice(request: &Request) -> bool {
    let Select { keep, drop, grep, no_irqs, no_softirqs, .. } = &request.select;
    let moves_times = request.aligns_times
        || request.files.iter().any(|file| file.offset != 0 || file.ticks_per_second.is_some());
    !(keep.len() + drop.len() > 0 || grep.is_some() || *no_irqs || *no_softirqs || moves_times)
}

pub fn open(
    opened: Vec<Opened>,
    request: &Request,
    symbols: &SymbolPaths,
) -> Result<(Vec<Profile>, SampleFilter)> {
    let mut profiles = Vec::new();
    for (file, opened) in request.files.iter().zip(opened) {
        if let Opened::PerfData(content) = opened {
            profiles.push(profile_of(content, &file.path, symbols)?);
        }
    }
    let first_time = profiles.iter_mut().filter_map(|profile| profile.next_time()).min();
    let filter =
        SampleFilter::of(&request.select, first_time.unwrap_or(0)).map_err(usage_if_selection)?;
    profiles.iter().try_for_each(|profile| filter.check(profile.metadata()))?;
    Ok((profiles, filter))
}
