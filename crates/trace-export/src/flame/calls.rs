//! Folds traces: function_graph's calls by their time, or else stack traces by their count.

use rustc_hash::FxHashMap;
use trace_analysis::callers::{named_user_stack, user_frame_name};
use trace_analysis::calls::CallTracker;
use trace_analysis::{Analysed, Observation, Observer, Pass, What, analyse};
use trace_format::Metadata;
use trace_input::Input;

use super::inputs::Folded;
use super::{FoldedStacks, Frame, FrameKind, Unit};

/// Stands in a path between the frames of user space and the kernel's.
const KERNEL_ENTRY: u64 = u64::MAX;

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
}

/// One file's paths. Its addresses and pids mean nothing in another.
struct FilePaths<'a> {
    metadata: &'a Metadata,
    tracker: CallTracker,
    calls: Paths,
    traces: Paths,
    /// By CPU, a thread and its kernel stack, innermost first. Its user stack may follow.
    pending: FxHashMap<u32, (i32, Vec<u64>)>,
}

struct Folder<'a>(Vec<FilePaths<'a>>);

impl Observer for Folder<'_> {
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        let Some(event) = pass.event else {
            return self.0.iter_mut().for_each(|file| _ = file.tracker.observe(seen));
        };
        let file = &mut self.0[event.stream().file];
        if let Some(call) = file.tracker.observe(seen) {
            // A caller whose entry the trace lacks is 0.
            let callers = call.callers.iter().copied().filter(|&caller| caller != 0);
            return file.calls.add(call.pid, callers.chain([call.function]), call.self_ns);
        }
        let user = matches!(seen.what, What::Other).then(|| named_user_stack(event)).flatten();
        let mut stack = if file.pending.is_empty() { None } else { file.pending.remove(&seen.cpu) };
        if let Some(user) = user {
            let (_, frames) = stack.get_or_insert((seen.pid, Vec::new()));
            frames.extend([KERNEL_ENTRY].into_iter().chain(user));
        }
        if let Some((pid, frames)) = stack {
            file.traces.add(pid, frames.into_iter().rev(), 1);
        }
        if let What::Stack(frames) = seen.what {
            file.pending.insert(seen.cpu, (seen.pid, frames.addresses().collect()));
        }
    }
}

/// The stacks of the threads whose id and name are wanted; `None` if there are none.
pub(super) fn fold(input: &Input, is_wanted: impl Fn(i32, &str) -> bool) -> Option<Folded> {
    let start = || {
        let files = input.files().iter().map(|file| {
            let (metadata, (calls, traces, pending)) =
                (&**file.trace.metadata(), Default::default());
            FilePaths {
                metadata,
                tracker: CallTracker::new(metadata.symbols()),
                calls,
                traces,
                pending,
            }
        });
        Folder(files.collect())
    };
    let Analysed { observer: Folder(mut files), threads, .. } = analyse(input, start);
    for file in &mut files {
        file.pending
            .drain()
            .for_each(|(_, (pid, frames))| file.traces.add(pid, frames.into_iter().rev(), 1));
    }
    let fold_paths = |paths_of: for<'p> fn(&'p FilePaths<'_>) -> &'p Paths| {
        let mut stacks = FoldedStacks::default();
        for (index, file) in files.iter().enumerate() {
            for (path, &weight) in &paths_of(file).weights {
                let pid = path[0] as i32;
                let task = if pid == 0 { threads.name(0) } else { threads.name_in(index, pid) };
                if is_wanted(pid, &task) {
                    add_named(&mut stacks, &task, &path[1..], weight, file.metadata);
                }
            }
        }
        (stacks.total() > 0).then_some(stacks)
    };
    let folded = |stacks, subject: &str, unit| Folded {
        stacks,
        subject: subject.to_owned(),
        measure: subject.to_owned(),
        unit,
    };
    match fold_paths(|file| &file.calls) {
        Some(stacks) => Some(folded(stacks, "function_graph, by time", Unit::Nanoseconds)),
        None => {
            Some(folded(fold_paths(|file| &file.traces)?, "stack traces, by count", Unit::Events))
        }
    }
}

fn add_named(
    stacks: &mut FoldedStacks,
    task: &str,
    path: &[u64],
    weight: u64,
    metadata: &Metadata,
) {
    let in_user = path.iter().position(|&address| address == KERNEL_ENTRY).unwrap_or(0);
    let mut frames = vec![(task.replace(' ', "_"), FrameKind::Task)];
    for (index, &address) in
        path.iter().enumerate().filter(|(_, address)| **address != KERNEL_ENTRY)
    {
        let symbol = || Some(metadata.symbols().lookup(address)?.name);
        let name = user_frame_name(metadata, address).or_else(symbol);
        let name = name.map_or_else(|| format!("{address:#x}"), str::to_owned);
        frames.push((name, if index < in_user { FrameKind::User } else { FrameKind::Kernel }));
    }
    stacks.add(frames.iter().map(|(name, kind)| Frame { name, kind: *kind }), weight);
}
