//! The samples of perf.data files, as the rows of a SQLite database.

use std::path::Path;

use trace_input::perf::SampleFilter;
use trace_perf::{Profile, Site};

use super::{Error, Sample, SampleFrame, write_samples};

/// Writes the samples that pass, merged by time, to the empty file at `path`. Gives their number.
pub fn write(path: &Path, profiles: &mut [Profile], filter: &SampleFilter) -> Result<u64, Error> {
    let mut count = 0;
    write_samples::<Error>(path, |writer| {
        for_each_merged(profiles, filter, |_, sample| {
            count += 1;
            let stack = sample.stack.iter().rev().flat_map(|frame| levels(&frame.site));
            writer.add(&row_of(sample), stack)
        })?;
        Ok(profiles.iter().fold(0, |lost, profile| profile.summary().lost.saturating_add(lost)))
    })?;
    Ok(count)
}

/// Visits the samples that pass in the order of time, each with its profile's index.
pub(super) fn for_each_merged<E>(
    profiles: &mut [Profile],
    filter: &SampleFilter,
    mut visit: impl FnMut(usize, &trace_perf::Sample<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut unfinished = Vec::from_iter(0..profiles.len());
    while let Some(next) = unfinished.iter().copied().min_by_key(|&at| profiles[at].next_time()) {
        match profiles[next].next_sample() {
            Some(sample) if filter.accepts(&sample) => visit(next, &sample)?,
            Some(_) => {}
            None => unfinished.retain(|&index| index != next),
        }
    }
    Ok(())
}

fn row_of<'a>(sample: &trace_perf::Sample<'a>) -> Sample<'a> {
    Sample {
        timestamp: sample.time_ns,
        cpu: sample.cpu,
        pid: sample.pid,
        tid: sample.tid,
        comm: sample.comm,
        event: &sample.event.name,
        period: sample.period,
        address: sample.frame.address,
        frame: function_at(&sample.frame.site),
        cut_short: sample.cut_short,
    }
}

fn function_at(site: &Site) -> SampleFrame<'_> {
    SampleFrame {
        symbol: site.symbol.as_deref(),
        object: &site.object,
        kernel: site.kernel,
        inlined: false,
    }
}

/// The function, then those inlined into it.
fn levels(site: &Site) -> impl Iterator<Item = SampleFrame<'_>> {
    let outer = function_at(site);
    let inlined = site.inlined.iter().rev().map(move |name| SampleFrame {
        symbol: Some(name),
        inlined: true,
        ..outer
    });
    std::iter::once(outer).chain(inlined)
}
