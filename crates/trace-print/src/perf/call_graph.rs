//! The callers or callees of a report's row, as a tree of names.

use trace_analysis::tree::{Names, Node, Tree};
use trace_perf::report::{Count, Direction, Row, StackCounts};

/// Stacks are followed this far; it bounds the recursion of whoever walks a graph.
const DEEPEST: usize = 256;

pub struct CallGraph {
    tree: Tree,
    names: Names,
}

/// A function, and what was sampled on the paths through it.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub name: &'a str,
    pub weight: u64,
    graph: &'a CallGraph,
    node: &'a Node,
}

impl CallGraph {
    /// `row` must have been made from `counts`, as they are now.
    pub fn of(row: &Row, counts: &StackCounts, direction: Direction) -> Self {
        Self::weighed(row, counts, direction, |count| count.period)
    }

    pub fn weighed(
        row: &Row,
        counts: &StackCounts,
        direction: Direction,
        weigh: impl Fn(Count) -> u64,
    ) -> Self {
        let (mut tree, mut names) = (Tree::default(), Names::default());
        let root = names.key("");
        tree.add_along([root], 0);
        for (path, count) in row.paths(counts, direction) {
            let keys = path.iter().take(DEEPEST).map(|level| names.key(&level.label()));
            tree.add_along([root].into_iter().chain(keys), weigh(count));
        }
        Self { tree, names }
    }

    /// It has no name.
    pub fn root(&self) -> Branch<'_> {
        self.branch(&self.tree.nodes()[0])
    }

    fn branch<'a>(&'a self, node: &'a Node) -> Branch<'a> {
        Branch { name: self.names.name(node.key), weight: node.weight, graph: self, node }
    }
}

impl Branch<'_> {
    /// The heaviest first.
    pub fn branches(self) -> Vec<Self> {
        let below = self.graph.tree.below(Some(self.node));
        let mut branches: Vec<_> = below.map(|node| self.graph.branch(node)).collect();
        branches.sort_by_key(|branch| (std::cmp::Reverse(branch.weight), branch.name));
        branches
    }
}
