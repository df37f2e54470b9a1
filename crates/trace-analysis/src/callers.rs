//! Counts events and traced functions, each with the calls that led to it.

use rustc_hash::FxHashMap;
use trace_format::Event;
use trace_format::format::SymbolTable;

use crate::observation::{CodeSite, Observation, What};
use crate::per_cpu::PerCpu;
use crate::tree::Tree;

const DEEPEST: usize = 64;

/// An event whose stack may still follow.
#[derive(Debug, Default)]
struct Pending {
    pid: i32,
    /// The event or function, then its callers; empty if nothing is pending.
    path: Vec<u64>,
}

/// Builds a [`Tree`] whose paths are a thread id, an event or function, and its callers from the
/// innermost outwards. A function's key is its address; an event's is its id, which is far lower.
pub struct CallerCounts<'a> {
    symbols: &'a SymbolTable,
    by_thread: bool,
    tree: Tree,
    pending: PerCpu<Pending>,
    /// The functions that each thread is known to be in, outermost first.
    open: FxHashMap<i64, Vec<u64>>,
}

impl<'a> CallerCounts<'a> {
    /// Without `by_thread`, every path begins with thread 0.
    pub fn new(symbols: &'a SymbolTable, by_thread: bool) -> Self {
        let (tree, pending, open) = Default::default();
        Self { symbols, by_thread, tree, pending, open }
    }

    /// Takes the next observation, and the id of its event.
    pub fn observe(&mut self, seen: &Observation<'_>, event_id: u16) {
        let symbols = self.symbols;
        let start = |address| symbols.lookup(address).map_or(address, |symbol| symbol.address);
        if let What::Stack(frames) = seen.what {
            let path = &mut self.pending.at(seen.cpu).path;
            if let Some(&leaf) = path.first() {
                // The stack of a traced function begins in the tracer, or with that function.
                let frames: Vec<_> = frames.addresses().map(start).collect();
                let own = frames.iter().take(4).position(|&frame| frame == leaf);
                path.truncate(1);
                path.extend(frames.iter().skip(own.map_or(0, |index| index + 1)).take(DEEPEST));
            }
            return;
        }
        self.count_pending(seen.cpu);
        let open = self.open.entry(seen.thread()).or_default();
        let pending = self.pending.at(seen.cpu);
        pending.pid = if self.by_thread { seen.pid } else { 0 };
        match seen.what {
            What::Function(CodeSite { address, parent }) => {
                let parent = start(parent);
                open.truncate(
                    open.iter().rposition(|&function| function == parent).unwrap_or(0).min(DEEPEST),
                );
                open.extend([parent, start(address)]);
            }
            What::CallEntry { function, depth } => {
                open.truncate(depth.min(DEEPEST));
                open.push(start(function));
            }
            What::CallExit { .. } => return,
            What::Lost | What::LossBegins => return self.open.clear(),
            _ => return pending.path.push(event_id.into()),
        }
        pending.path.extend(open.iter().rev());
    }

    /// Takes a [`named_user_stack`] in place of its observation.
    #[doc(hidden)]
    pub fn observe_user_stack(&mut self, cpu: u32, frames: &[u64]) {
        let symbols = self.symbols;
        let start = |&address| symbols.lookup(address).map_or(address, |symbol| symbol.address);
        let path = &mut self.pending.at(cpu).path;
        if !path.is_empty() {
            path.extend(frames.iter().map(start).take(DEEPEST));
        }
    }

    /// The counts.
    pub fn finish(mut self) -> Tree {
        let cpus: Vec<_> = self.pending.iter().map(|(cpu, _)| cpu).collect();
        cpus.into_iter().for_each(|cpu| self.count_pending(cpu));
        self.tree
    }

    fn count_pending(&mut self, cpu: u32) {
        let Pending { pid, path } = self.pending.at(cpu);
        if !path.is_empty() {
            self.tree.add_along([pid.cast_unsigned().into()].into_iter().chain(path.drain(..)), 1);
        }
    }
}

/// The frames of a `user_stack` event, innermost first, if the trace names them. Only a converted
/// profile does.
#[doc(hidden)]
pub fn named_user_stack(event: Event<'_>) -> Option<Vec<u64>> {
    let format = event.format().filter(|format| format.name() == "user_stack")?;
    let frames = format.field("caller")?.array(event.data())?;
    event.metadata().symbols().lookup(frames.get(0)?)?;
    Some(frames.iter().take_while(|&address| address != 0).collect())
}
