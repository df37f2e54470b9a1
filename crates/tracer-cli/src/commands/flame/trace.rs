//! Folds a trace.dat: function_graph's calls by their time, or else its stack traces by their count.

use std::path::Path;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use trace_analysis::calls::CallTracker;
use trace_analysis::{Decoder, What};
use trace_export::flame::{FoldedStacks, Frame, FrameKind, Unit};
use trace_format::{Metadata, RecordSource};

use super::{Args, Folded};
use crate::commands::perf::filter::FilterArgs;
use crate::exit::UsageError;

/// The weights of paths: a thread, then addresses from the root on.
#[derive(Default)]
struct Paths {
    weights: FxHashMap<Vec<u64>, u64>,
    key: Vec<u64>,
}

impl Paths {
    fn add(&mut self, pid: i32, addresses: impl IntoIterator<Item = u64>, weight: u64) {
        self.key.clear();
        self.key.push(pid.cast_unsigned().into());
        self.key.extend(addresses);
        match self.weights.get_mut(&self.key) {
            Some(sum) => *sum = sum.saturating_add(weight),
            None => _ = self.weights.insert(self.key.clone(), weight),
        }
    }

    fn fold(&self, metadata: &Metadata) -> FoldedStacks {
        let mut stacks = FoldedStacks::default();
        for (path, &weight) in &self.weights {
            let name = |&address| match metadata.symbols().lookup(address) {
                Some(symbol) => symbol.name.to_owned(),
                None => format!("{address:#x}"),
            };
            let (task, names) = (
                task_name(metadata, path[0] as i32).replace(' ', "_"),
                Vec::from_iter(path[1..].iter().map(name)),
            );
            let functions = names.iter().map(|name| Frame { name, kind: FrameKind::Kernel });
            stacks.add(
                [Frame { name: &task, kind: FrameKind::Task }].into_iter().chain(functions),
                weight,
            );
        }
        stacks
    }
}

fn task_name(metadata: &Metadata, pid: i32) -> &str {
    if pid == 0 { "swapper" } else { metadata.task_name(pid).unwrap_or("<...>") }
}

pub fn fold(path: &Path, args: &Args, filter: &FilterArgs) -> Result<Folded> {
    if !args.sampling.event.is_empty() || args.samples || args.symbols.names_files() {
        return Err(UsageError::new("-e, --samples, --symfs, -k and --kallsyms are for a perf.data\n  a trace.dat is drawn with the symbols that it holds").into());
    }
    let input = trace_input::Input::open([path])?;
    let metadata = input.files()[0].trace.metadata();
    let (decoder, mut tracker) = (Decoder::new(metadata), CallTracker::new(metadata.symbols()));
    let (mut calls, mut traces) = (Paths::default(), Paths::default());
    input.read(|record| {
        let seen = decoder.decode(&record);
        let is_wanted = || {
            filter.accepts_task(seen.pid, seen.pid, Some(seen.cpu), task_name(metadata, seen.pid))
        };
        if let Some(call) = tracker.observe(&seen).filter(|_| is_wanted()) {
            // A caller whose entry the trace lacks is 0.
            calls.add(
                call.pid,
                call.callers.iter().copied().filter(|&caller| caller != 0).chain([call.function]),
                call.self_ns,
            );
        } else if let What::Stack(frames) = seen.what
            && is_wanted()
        {
            traces.add(seen.pid, Vec::from_iter(frames.addresses()).into_iter().rev(), 1);
        }
    });
    let outcome = crate::input::finish(&input);
    let (paths, subject, unit) = match (calls.weights.is_empty(), traces.weights.is_empty()) {
        (false, _) => (calls, "function_graph, by time", Unit::Nanoseconds),
        (true, false) => (traces, "stack traces, by count", Unit::Events),
        (true, true) => bail!(
            "{} holds no function_graph calls and no kernel stack traces to draw\n  record with -p function_graph, or with -T",
            path.display()
        ),
    };
    Ok(Folded { stacks: paths.fold(metadata), subject: subject.to_owned(), unit, outcome })
}
