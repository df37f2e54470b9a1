//! The slowest calls, and the table by function.

use std::io::{self, Write};

use serde_json::{Value, json};
use trace_analysis::slowest::{FunctionTotals, Link, SlowCall, SlowestReport};
use trace_format::format::SymbolTable;

use crate::answers::names::TaskNames;
use crate::answers::places::function_at;
use crate::answers::table::{Table, timestamp};
use crate::answers::words::counted;
use crate::units::format_nanos;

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
            let is_same_thread = outer.pid == slow.pid && (slow.pid != 0 || outer.cpu == slow.cpu);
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

    pub fn to_json(&self) -> Value {
        let link = |link: &Link| {
            json!({
                "function": self.function(link.function), "ts": link.ts, "total_ns": link.total_ns,
                "self_ns": link.self_ns, "asleep_ns": link.asleep_ns,
            })
        };
        let call = |slow: &SlowCall| {
            let mut object = link(&slow.call);
            object["pid"] = slow.pid.into();
            object["comm"] = self.names.comm(slow.pid).into();
            object["cpu"] = slow.cpu.into();
            object["within"] = self.rank_around(slow).into();
            object["chain"] = slow.chain.iter().map(link).collect();
            object
        };
        let function = |totals: &FunctionTotals| {
            json!({
                "function": self.function(totals.function), "count": totals.calls.count,
                "total_ns": totals.calls.total_ns, "self_ns": totals.self_ns,
                "asleep_ns": totals.asleep_ns, "max_ns": totals.calls.max_ns,
            })
        };
        json!({
            "count": self.call_count(),
            "unfinished": self.report.unfinished,
            "left_out": self.report.left_out,
            "calls": self.report.calls.iter().map(call).collect::<Value>(),
            "functions": self.report.functions.iter().map(function).collect::<Value>(),
        })
    }
}

pub fn time(nanos: u64) -> String {
    if nanos == 0 { "-".to_owned() } else { format_nanos(nanos) }
}
