//! The slowest calls of a function_graph trace, and the totals of each function.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use trace_format::format::SymbolTable;

use crate::calls::{Call, CallTracker, system_call_of};
use crate::distribution::Totals;
use crate::observation::Observation;
use crate::sweep::{ThreadTable, sweep};
use crate::top::Top;

/// A callee continues its caller's chain if it takes this much of the caller's time.
const CHAIN_PERCENT: u128 = 90;

/// One call of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// An address in the function.
    pub function: u64,
    /// When it began.
    pub ts: u64,
    /// Its length.
    pub total_ns: u64,
    /// That, less the traced calls within it.
    pub self_ns: u64,
    /// The part of its length off the CPU.
    pub asleep_ns: u64,
    /// The calls open around it.
    pub depth: usize,
}

/// A slow call, with the callers and callees that are slow only because of the same work.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlowCall {
    /// The call that stands for the chain: the outermost that is not a system call's dispatcher.
    pub call: Link,
    /// The whole chain, outermost first.
    pub chain: Vec<Link>,
    /// The thread.
    pub pid: i32,
    /// The CPU on which it returned.
    pub cpu: u32,
}

/// All calls of one function.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionTotals {
    /// An address in the function.
    pub function: u64,
    /// The lengths of its calls; time in a recursive call counts once for each level.
    pub calls: Totals,
    /// Their own time.
    pub self_ns: u64,
    /// Their time off the CPU.
    pub asleep_ns: u64,
}

/// The calls of a trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SlowestReport {
    /// The slowest, slowest first.
    pub calls: Vec<SlowCall>,
    /// Every function, the one with most own time first.
    pub functions: Vec<FunctionTotals>,
    /// Calls that have not returned.
    pub unfinished: u64,
    /// Calls left out because their entry, or events within them, are missing.
    pub left_out: u64,
}

/// A chain that may yet grow by its caller. Its links are innermost first.
struct OpenChain {
    links: Vec<Link>,
    pid: i32,
    cpu: u32,
}

/// Ranks calls.
pub struct Slowest<'a> {
    tracker: CallTracker,
    ranker: Ranker<'a>,
    top: usize,
}

struct Ranker<'a> {
    symbols: &'a SymbolTable,
    slowest: Top<SlowCall>,
    functions: FxHashMap<u64, FunctionTotals>,
    /// For each thread, at most one chain a depth, the deepest last.
    open: ThreadTable<(i32, u32), Vec<OpenChain>>,
    left_out: u64,
}

impl<'a> Slowest<'a> {
    /// Keeps the `top` slowest chains.
    pub fn new(symbols: &'a SymbolTable, top: usize) -> Self {
        Self { tracker: CallTracker::new(symbols), ranker: Ranker::new(symbols, top, 0), top }
    }

    /// Takes the next observation.
    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        let had_entries = self.tracker.saw_entries();
        match self.tracker.observe(seen) {
            // While the idle task is off its CPU, other tasks work: that makes no call slow.
            Some(call) if call.pid == 0 && call.asleep_ns > 0 => {}
            // A trace of exits alone has nothing better to offer.
            Some(call) if call.certain && call.has_entry || !had_entries => self.ranker.add(&call),
            Some(_) => self.ranker.left_out += 1,
            None => {}
        }
        if !had_entries && self.tracker.saw_entries() {
            let calls = self.ranker.functions.values().map(|totals| totals.calls.count).sum();
            self.ranker = Ranker::new(self.ranker.symbols, self.top, calls);
        }
    }

    /// The calls so far.
    pub fn finish(mut self) -> SlowestReport {
        let open = std::mem::take(&mut self.ranker.open);
        open.into_values().flatten().for_each(|chain| self.ranker.close(chain));
        let mut functions: Vec<_> = self.ranker.functions.into_values().collect();
        functions.sort_by_key(|totals| (Reverse(totals.self_ns), totals.function));
        SlowestReport {
            calls: self.ranker.slowest.into_longest_first(),
            functions,
            unfinished: self.tracker.unfinished(),
            left_out: self.ranker.left_out,
        }
    }
}

impl<'a> Ranker<'a> {
    fn new(symbols: &'a SymbolTable, top: usize, left_out: u64) -> Self {
        let (functions, open) = Default::default();
        Self { symbols, slowest: Top::new(top), functions, open, left_out }
    }

    #[inline]
    fn add(&mut self, call: &Call<'_>) {
        let Call { function, total_ns, self_ns, asleep_ns, .. } = *call;
        let totals = self.functions.entry(function).or_default();
        totals.function = function;
        totals.calls.add(total_ns);
        totals.self_ns = totals.self_ns.saturating_add(self_ns);
        totals.asleep_ns = totals.asleep_ns.saturating_add(asleep_ns);
        // A quicker call can neither be ranked nor end up in the chain of one that is.
        if self.slowest.admits(total_ns.saturating_mul(2)) {
            self.link(call);
        }
    }

    fn link(&mut self, call: &Call<'_>) {
        let Call { function, ts, total_ns, self_ns, asleep_ns, pid, cpu, .. } = *call;
        let link = Link { function, ts, total_ns, self_ns, asleep_ns, depth: call.callers.len() };
        let thread = (pid, if pid == 0 { cpu } else { 0 });
        self.close_finished();
        let mut open = self.open.get_mut(&thread).map(std::mem::take).unwrap_or_default();
        let mut chain = OpenChain { links: Vec::new(), pid, cpu };
        while let Some(inner) = open.pop_if(|inner| inner.outermost().depth > link.depth) {
            if inner.is_continued_by(&link) {
                chain.links = inner.links;
            } else {
                self.close(inner);
            }
        }
        chain.links.push(link);
        // Of two calls with one caller, only the longer can continue into that caller.
        if let Some(mut sibling) = open.pop_if(|other| other.outermost().depth == link.depth) {
            if sibling.outermost().total_ns > total_ns {
                std::mem::swap(&mut sibling, &mut chain);
            }
            self.close(sibling);
        }
        open.push(chain);
        self.open.insert(thread, open);
    }

    /// No call can continue a chain that has reached depth 0.
    fn close_finished(&mut self) {
        let mut finished = Vec::new();
        sweep(&mut self.open, |_, open| {
            finished.extend(open.extract_if(.., |chain| chain.outermost().depth == 0));
            !open.is_empty()
        });
        finished.into_iter().for_each(|chain| self.close(chain));
    }

    fn close(&mut self, mut chain: OpenChain) {
        if !self.slowest.admits(chain.outermost().total_ns) {
            return;
        }
        chain.links.reverse();
        let is_dispatcher = |link: &&Link| {
            let name = self.symbols.lookup(link.function).map_or("", |symbol| symbol.name);
            system_call_of(name).is_some()
                || ["_sys_call", "do_syscall_", "invoke_syscall", "el0_svc"]
                    .iter()
                    .any(|part| name.contains(part))
        };
        let OpenChain { links, pid, cpu } = chain;
        let Some(&call) = links.iter().find(|link| !is_dispatcher(link)).or(links.last()) else {
            return;
        };
        self.slowest.offer(call.total_ns, || SlowCall { call, chain: links, pid, cpu });
    }
}

impl OpenChain {
    fn outermost(&self) -> Link {
        self.links[self.links.len() - 1]
    }

    fn is_continued_by(&self, caller: &Link) -> bool {
        let inner = self.outermost();
        inner.depth == caller.depth + 1
            && inner.ts >= caller.ts
            && u128::from(inner.total_ns) * 100 >= u128::from(caller.total_ns) * CHAIN_PERCENT
    }
}
