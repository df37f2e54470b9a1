//! Exports a perf.data to SQLite.

use std::path::Path;

use anyhow::{Context, Result};
use trace_export::formats::{Sample, SampleFrame, write_samples};
use trace_input::perf::Detail;
use trace_perf::Site;

use crate::commands::perf::input::{self, SymbolArgs};
use crate::exit::Outcome;
use trace_print::words::counted;

pub fn export(path: &Path, symbols: &SymbolArgs, output: &Path) -> Result<Outcome> {
    let mut profile = input::open(path, symbols, Detail::Stacks)?;
    super::into_file(output, |draft| {
        let written = write_samples::<anyhow::Error>(draft, |writer| {
            while let Some(sample) = profile.next_sample() {
                let stack = sample.stack.iter().rev().flat_map(|frame| levels(&frame.site));
                writer.add(&row_of(&sample), stack)?;
            }
            Ok(profile.summary().lost)
        });
        written.with_context(|| format!("cannot write {}", output.display()))
    })?;
    note!("{}: {}", output.display(), counted(profile.summary().samples, "sample"));
    Ok(input::conclude(&profile))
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
