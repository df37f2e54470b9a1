//! The samples of perf.data files, as the rows of a SQLite database.

use std::path::Path;

use trace_input::perf::SampleFilter;
use trace_perf::{Profile, Site};

use super::{Error, Sample, SampleFrame, write_samples};

/// Writes the samples that pass, merged by time, to the empty file at `path`. Gives their number.
pub fn write(path: &Path, profiles: &mut [Profile], filter: &SampleFilter) -> Result<u64, Error> {
    let mut count = 0;
    write_samples::<Error>(path, |writer| {
        let mut unfinished = Vec::from_iter(profiles.iter_mut());
        while let Some(next) =
            (0..unfinished.len()).min_by_key(|&index| unfinished[index].next_time())
        {
            let Some(sample) = unfinished[next].next_sample() else {
                unfinished.remove(next);
                continue;
            };
            if filter.accepts(&sample) {
                writer.add(
                    &row_of(&sample),
                    sample.stack.iter().rev().flat_map(|frame| levels(&frame.site)),
                )?;
                count += 1;
            }
        }
        Ok(profiles.iter().fold(0, |lost, profile| profile.summary().lost.saturating_add(lost)))
    })?;
    Ok(count)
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
