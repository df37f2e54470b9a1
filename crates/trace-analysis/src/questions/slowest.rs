//! The slowest calls of a function_graph trace.

use trace_format::format::SymbolTable;

use crate::What::{CallEntry, CallExit};
use crate::calls::CallTracker;
use crate::scheduler::Scheduler;
use crate::slowest::{Link, SlowCall, Slowest};
use crate::tree::Tree;
use crate::{Observation, Observer, Pass};

pub struct CallRanker<'a> {
    pub slowest: Slowest<'a>,
    pub scheduler: Scheduler,
}

impl<'a> CallRanker<'a> {
    pub fn new(symbols: &'a SymbolTable, top: usize) -> Self {
        Self { slowest: Slowest::new(symbols, top), scheduler: Scheduler::default() }
    }
}

impl Observer for CallRanker<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        if !matches!(seen.what, CallEntry { .. } | CallExit { .. }) {
            self.scheduler.observe(seen, |_| {});
        } else if !pass.subject.has(seen.pid) {
            return;
        }
        self.slowest.observe(seen);
    }
}

/// Gathers the calls within one slow call, with the calls of one function from one place merged.
pub struct InnerCalls<'a> {
    slow: &'a SlowCall,
    tracker: CallTracker,
    is_over: bool,
    pub tree: Tree,
}

impl<'a> InnerCalls<'a> {
    pub fn new(symbols: &SymbolTable, slow: &'a SlowCall) -> Self {
        Self { slow, tracker: CallTracker::new(symbols), is_over: false, tree: Tree::default() }
    }

    /// The first and last time of the events to observe.
    pub fn window(&self) -> (u64, u64) {
        // The kernel measures a call a little apart from its records' own times.
        const SLACK_NS: u64 = 100_000_000;
        let Link { ts, total_ns, asleep_ns, .. } = self.slow.call;
        (ts, [total_ns, asleep_ns, SLACK_NS].into_iter().fold(ts, u64::saturating_add))
    }

    pub fn observe(&mut self, seen: &Observation<'_>) {
        let SlowCall { call: root, pid, cpu, .. } = self.slow;
        let is_own = seen.pid == *pid && (seen.pid > 0 || seen.cpu == *cpu) && !self.is_over;
        if let Some(call) = self.tracker.observe(seen).filter(|call| is_own && call.ts >= root.ts)
            && let Some(inner) = call.callers.get(root.depth..)
        {
            // The root's entry may be missing, but the tree must have one root.
            let below_root = inner.iter().copied().chain([call.function]).skip(1);
            let path = [root.function].into_iter().chain(below_root);
            self.tree.add_at(path.filter(|&function| function != 0), call.total_ns, call.self_ns);
            self.is_over = inner.is_empty();
        }
    }
}
