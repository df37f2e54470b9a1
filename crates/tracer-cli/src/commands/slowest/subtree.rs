//! The calls within one slow call, with the calls of one function from one place merged.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};
use trace_analysis::calls::CallTracker;
use trace_analysis::slowest::SlowCall;
use trace_analysis::tree::{Node, Tree};

use super::view::{View, time};
use crate::answers::source::Source;
use crate::answers::table::{Table, timestamp};
use crate::answers::words::{counted, percent};
use crate::console::printable;

/// A branch with less than this part of the call's time is summed up with its like.
const MINOR_PART: u64 = 25;
/// The kernel measures a call a little apart from its records' own times.
const SLACK_NS: u64 = 100_000_000;

pub struct Subtree<'a> {
    view: &'a View<'a>,
    slow: &'a SlowCall,
    tree: Tree,
}

impl<'a> Subtree<'a> {
    pub fn gather(source: &Source, view: &'a View<'a>, slow: &'a SlowCall) -> Result<Self> {
        let (mut tracker, mut tree) = (CallTracker::new(view.symbols), Tree::default());
        let mut is_over = false;
        let until = slow
            .call
            .ts
            .saturating_add(slow.call.total_ns.saturating_add(slow.call.asleep_ns))
            .saturating_add(SLACK_NS);
        source.revisit(slow.call.ts, until, |seen, _| {
            let is_own = seen.pid == slow.pid && (seen.pid != 0 || seen.cpu == slow.cpu);
            if let Some(call) =
                tracker.observe(seen).filter(|call| is_own && !is_over && call.ts >= slow.call.ts)
                && let Some(inner) = call.callers.get(slow.call.depth..)
            {
                // The root's entry may be missing, but the tree must have one root.
                let path = [slow.call.function]
                    .into_iter()
                    .chain(inner.iter().copied().chain([call.function]).skip(1));
                tree.add_at(path.filter(|&function| function != 0), call.total_ns, call.self_ns);
                is_over = inner.is_empty();
            }
        })?;
        Ok(Self { view, slow, tree })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let SlowCall { call, pid, .. } = self.slow;
        let (function, task) = (self.view.function(call.function), self.view.names.task(*pid));
        write!(
            out,
            "{} in {task} at {}: {}",
            printable(&function),
            timestamp(call.ts),
            time(call.total_ns)
        )?;
        writeln!(out, ", {} of it asleep", percent(call.asleep_ns, call.total_ns))?;
        let mut table = Table::new(&[">total", ">share", ">self", ">calls", "function"]);
        self.tree.roots().iter().for_each(|root| self.add_rows(root, 0, &mut table));
        table.write("calls within it", out)
    }

    fn add_rows(&self, node: &Node, depth: usize, table: &mut Table) {
        let whole = self.slow.call.total_ns;
        let indent = "  ".repeat(depth);
        let name = format!("{indent}{}", self.view.function(node.key));
        table.row([
            time(node.weight),
            percent(node.weight, whole),
            time(node.own_weight),
            node.count.to_string(),
            name,
        ]);
        let children = self.tree.children(node);
        let (major, minor) =
            children.split_at(children.partition_point(|child| child.weight >= whole / MINOR_PART));
        major.iter().for_each(|child| self.add_rows(child, depth + 1, table));
        let rest = minor.iter().fold(0u64, |sum, child| sum.saturating_add(child.weight));
        if !minor.is_empty() && rest >= whole / MINOR_PART {
            let calls: u64 = minor.iter().map(|child| child.count).sum();
            let name = format!("{indent}  ... {}", counted(minor.len() as u64, "quicker function"));
            table.row([time(rest), percent(rest, whole), String::new(), calls.to_string(), name]);
        }
    }

    pub fn to_json(&self) -> Value {
        self.tree.roots().first().map(|root| self.node_to_json(root)).into()
    }

    fn node_to_json(&self, node: &Node) -> Value {
        let children: Value =
            self.tree.children(node).into_iter().map(|child| self.node_to_json(child)).collect();
        json!({
            "function": self.view.function(node.key), "count": node.count, "total_ns": node.weight,
            "self_ns": node.own_weight, "children": children,
        })
    }
}
