//! Folds a trace.dat: function_graph's calls by their time, or else its stack traces by their count.

use std::path::Path;

use anyhow::{Result, bail};
use trace_analysis::Decoder;
use trace_export::flame::calls::{Folder, task_name};
use trace_format::RecordSource;
use trace_input::perf::SampleFilter;

use super::{Args, Folded};
use crate::exit::UsageError;

pub fn fold(path: &Path, args: &Args, filter: &SampleFilter) -> Result<Folded> {
    if !args.sampling.event.is_empty() || args.samples || args.symbols.names_files() {
        return Err(UsageError::new("-e, --samples, --symfs, -k and --kallsyms are for a perf.data\n  a trace.dat is drawn with the symbols that it holds").into());
    }
    let input = trace_input::Input::open([path])?;
    let metadata = input.files()[0].trace.metadata();
    let (decoder, mut folder) = (Decoder::new(metadata), Folder::new(metadata));
    input.read(|record| {
        let seen = decoder.decode(&record);
        folder.observe(&seen, || {
            filter.accepts_task(seen.pid, seen.pid, Some(seen.cpu), task_name(metadata, seen.pid))
        });
    });
    let outcome = crate::input::finish(&input);
    let Some((stacks, subject, unit)) = folder.finish() else {
        bail!(
            "{} holds no function_graph calls and no kernel stack traces to draw\n  record with -p function_graph, or with -T",
            path.display()
        );
    };
    Ok(Folded { stacks, subject: subject.to_owned(), unit, outcome })
}
