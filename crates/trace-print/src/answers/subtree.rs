//! The calls within one slow call, with the calls of one function from one place merged.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::slowest::SlowCall;
use trace_analysis::tree::{Node, Tree};

use super::slowest::{View, time};
use crate::safe::printable;
use crate::table::{Table, timestamp};
use crate::words::{counted, percent};

/// A branch with less than this part of the call's time is summed up with its like.
const MINOR_PART: u64 = 25;

pub struct Subtree<'a> {
    pub view: &'a View<'a>,
    pub slow: &'a SlowCall,
    pub tree: &'a Tree,
}

impl Subtree<'_> {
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

    pub fn to_json(&self) -> impl Serialize {
        self.tree.roots().first().map(|root| self.node_to_json(root))
    }

    fn node_to_json(&self, node: &Node) -> NodeJson {
        let children = self.tree.children(node).into_iter();
        NodeJson {
            function: self.view.function(node.key),
            count: node.count,
            total_ns: node.weight,
            self_ns: node.own_weight,
            children: children.map(|child| self.node_to_json(child)).collect(),
        }
    }
}

#[derive(Serialize)]
struct NodeJson {
    function: String,
    count: u64,
    total_ns: u64,
    self_ns: u64,
    children: Vec<NodeJson>,
}
