//! Folds a trace: function_graph's calls by their time, or else its stack traces by their count.

use rustc_hash::FxHashMap;
use trace_analysis::calls::CallTracker;
use trace_analysis::{Observation, What};
use trace_format::Metadata;

use super::{FoldedStacks, Frame, FrameKind, Unit};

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

pub fn task_name(metadata: &Metadata, pid: i32) -> &str {
    if pid == 0 { "swapper" } else { metadata.task_name(pid).unwrap_or("<...>") }
}

pub struct Folder<'a> {
    metadata: &'a Metadata,
    tracker: CallTracker,
    calls: Paths,
    traces: Paths,
}

impl<'a> Folder<'a> {
    pub fn new(metadata: &'a Metadata) -> Self {
        let (calls, traces) = Default::default();
        Self { metadata, tracker: CallTracker::new(metadata.symbols()), calls, traces }
    }

    /// Takes every observation, wanted or not, since calls are paired.
    pub fn observe(&mut self, seen: &Observation<'_>, is_wanted: impl Fn() -> bool) {
        if let Some(call) = self.tracker.observe(seen).filter(|_| is_wanted()) {
            // A caller whose entry the trace lacks is 0.
            let callers = call.callers.iter().copied().filter(|&caller| caller != 0);
            self.calls.add(call.pid, callers.chain([call.function]), call.self_ns);
        } else if let What::Stack(frames) = seen.what
            && is_wanted()
        {
            self.traces.add(seen.pid, Vec::from_iter(frames.addresses()).into_iter().rev(), 1);
        }
    }

    /// The stacks, what they measure and its unit; `None` if there are none.
    pub fn finish(self) -> Option<(FoldedStacks, &'static str, Unit)> {
        let calls = (self.calls, "function_graph, by time", Unit::Nanoseconds);
        let traces = (self.traces, "stack traces, by count", Unit::Events);
        let (paths, subject, unit) =
            [calls, traces].into_iter().find(|(paths, ..)| !paths.weights.is_empty())?;
        Some((paths.fold(self.metadata), subject, unit))
    }
}
