//! The spans from one event to another, or a function's calls in a function_graph trace.

use std::ops::Range;

use trace_format::format::SymbolTable;

use crate::endpoints::Hit;
use crate::scheduler::Scheduler;
use crate::spans::{Key, Spans};
use crate::{Observation, Observer, Pass, What};

pub struct SpanTimer {
    pub scheduler: Scheduler,
    pub spans: Spans,
    /// The time of the last event.
    pub end: u64,
    /// Whether hits count only once the subject has run `exec`. Until then it is a copy of tcmd.
    pub awaits_exec: bool,
    /// The code of the function, while no probe of it has been hit.
    graph_code: Vec<Range<u64>>,
    top: usize,
}

impl SpanTimer {
    pub fn new(symbols: &SymbolTable, graph_function: Option<&str>, top: usize) -> Self {
        let symbols = graph_function.into_iter().flat_map(|function| {
            symbols.iter().filter(move |symbol| {
                symbol.name.split('.').next() == Some(function) || symbol.name == function
            })
        });
        let graph_code = symbols
            .map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size.max(1)))
            .collect();
        Self {
            scheduler: Scheduler::default(),
            spans: Spans::new(top),
            end: 0,
            awaits_exec: false,
            graph_code,
            top,
        }
    }

    #[inline]
    fn graph_hit(&mut self, seen: &Observation<'_>, hit: Hit) -> Hit {
        let key = |address| {
            self.graph_code.iter().any(|code| code.contains(&address)).then_some(Key::Thread)
        };
        match seen.what {
            What::CallEntry { function, .. } => Hit { begins: key(function), ends: None },
            What::CallExit { function, .. } => Hit { begins: None, ends: key(function) },
            // With both in one trace, every call would count twice.
            _ if hit.begins.is_some() => {
                self.graph_code.clear();
                self.spans.restart(self.top);
                hit
            }
            _ => hit,
        }
    }
}

impl Observer for SpanTimer {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.scheduler.observe(seen, |_| {});
        let hit =
            if self.graph_code.is_empty() { pass.hit } else { self.graph_hit(seen, pass.hit) };
        self.end = seen.ts;
        if self.awaits_exec {
            let name = pass.event.and_then(|event| Some(event.format()?.name()));
            self.awaits_exec = name != Some("sched_process_exec") || !pass.subject.has(seen.pid);
            // The exec's event may be among those lost.
            self.awaits_exec &= !matches!(seen.what, What::LossBegins);
            return;
        }
        if let Some(key) =
            hit.ends.filter(|key| matches!(key, Key::Value(_)) || pass.subject.covers(seen))
        {
            self.spans.end(seen, key, &self.scheduler);
        }
        if let Some(key) = hit.begins.filter(|_| pass.subject.covers(seen)) {
            self.spans.begin(seen, key, &mut self.scheduler);
        }
    }
}
