//! The slowest calls, and the table by function.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::slowest::{FunctionTotals, Link, SlowCall, SlowestReport};
use trace_format::format::SymbolTable;

use crate::answers::names::TaskNames;
use crate::answers::places::function_at;
use crate::table::{Table, timestamp};
use crate::units::format_nanos;
use crate::words::counted;

/// A longer chain shows its first callers and its last callee.
const LINKS: usize = 4;

pub struct View<'a> {
    pub report: &'a SlowestReport,
    pub symbols: &'a SymbolTable,
    pub names: &'a TaskNames<'a>,
    pub top: usize,
}

impl View<'_> {
    pub fn function(&self, address: u64) -> String {
        function_at(self.symbols, address)
    }

    fn call_count(&self) -> u64 {
        self.report.functions.iter().map(|totals| totals.calls.count).sum()
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let SlowestReport { calls, functions, unfinished, left_out, .. } = self.report;
        write!(
            out,
            "{} of {}",
            counted(self.call_count(), "call"),
            counted(functions.len() as u64, "function")
        )?;
        for (count, words) in
            [(unfinished, "unfinished"), (left_out, "left out for missing events")]
        {
            if *count > 0 {
                write!(out, ", {count} {words}")?;
            }
        }
        writeln!(out)?;

        let mut slowest =
            Table::new(&[">#", ">total", ">self", ">asleep", "task", ">time", ">in", "call"]);
        for (index, slow) in calls.iter().enumerate() {
            let Link { total_ns, self_ns, asleep_ns, ts, .. } = slow.call;
            let times = [total_ns, self_ns, asleep_ns].map(time);
            let outer = self.rank_around(slow).map_or(String::new(), |rank| format!("#{rank}"));
            let rest = [self.names.task(slow.pid), timestamp(ts), outer, self.chain(slow)];
            slowest.row([(index + 1).to_string()].into_iter().chain(times).chain(rest));
        }
        slowest
            .write("slowest (a > b: nearly all of a is its call of b; --show N opens one)", out)?;

        let mut table =
            Table::new(&[">self", ">total", ">asleep", ">calls", ">longest", "function"]);
        for totals in functions.iter().take(self.top) {
            let times = [totals.self_ns, totals.calls.total_ns, totals.asleep_ns].map(time);
            let rest = [
                totals.calls.count.to_string(),
                time(totals.calls.max_ns),
                self.function(totals.function),
            ];
            table.row(times.into_iter().chain(rest));
        }
        table.write("by function", out)
    }

    /// The rank of the innermost listed call that `slow` is a part of.
    fn rank_around(&self, slow: &SlowCall) -> Option<usize> {
        let holds = |outer: &SlowCall| {
            let Link { ts, total_ns, depth, .. } = outer.call;
            let is_same_thread = outer.pid == slow.pid && (slow.pid > 0 || outer.cpu == slow.cpu);
            is_same_thread
                && depth < slow.call.depth
                && (ts..ts.saturating_add(total_ns)).contains(&slow.call.ts)
        };
        self.report.calls.iter().rposition(holds).map(|index| index + 1)
    }

    fn chain(&self, slow: &SlowCall) -> String {
        let links = slow.chain.iter().filter(|link| link.depth >= slow.call.depth);
        let mut names: Vec<_> = links.map(|link| self.function(link.function)).collect();
        if names.len() > LINKS {
            names.splice(LINKS - 2..names.len() - 1, ["...".to_owned()]);
        }
        names.join(" > ")
    }

    pub fn to_json(&self) -> impl Serialize {
        let link = |link: &Link| LinkJson {
            function: self.function(link.function),
            ts: link.ts,
            total_ns: link.total_ns,
            self_ns: link.self_ns,
            asleep_ns: link.asleep_ns,
        };
        let call = |slow: &SlowCall| CallJson {
            call: link(&slow.call),
            pid: slow.pid,
            comm: self.names.comm(slow.pid),
            cpu: slow.cpu,
            within: self.rank_around(slow),
            chain: slow.chain.iter().map(link).collect(),
        };
        let function = |totals: &FunctionTotals| FunctionJson {
            function: self.function(totals.function),
            count: totals.calls.count,
            total_ns: totals.calls.total_ns,
            self_ns: totals.self_ns,
            asleep_ns: totals.asleep_ns,
            max_ns: totals.calls.max_ns,
        };
        SlowestJson {
            count: self.call_count(),
            unfinished: self.report.unfinished,
            left_out: self.report.left_out,
            calls: self.report.calls.iter().map(call).collect(),
            functions: self.report.functions.iter().map(function).collect(),
        }
    }
}

#[derive(Serialize)]
struct SlowestJson {
    count: u64,
    unfinished: u64,
    left_out: u64,
    calls: Vec<CallJson>,
    functions: Vec<FunctionJson>,
}

#[derive(Serialize)]
struct CallJson {
    #[serde(flatten)]
    call: LinkJson,
    pid: i32,
    comm: String,
    cpu: u32,
    within: Option<usize>,
    chain: Vec<LinkJson>,
}

#[derive(Serialize)]
struct LinkJson {
    function: String,
    ts: u64,
    total_ns: u64,
    self_ns: u64,
    asleep_ns: u64,
}

#[derive(Serialize)]
struct FunctionJson {
    function: String,
    count: u64,
    total_ns: u64,
    self_ns: u64,
    asleep_ns: u64,
    max_ns: u64,
}

pub fn time(nanos: u64) -> String {
    if nanos == 0 { "-".to_owned() } else { format_nanos(nanos) }
}
