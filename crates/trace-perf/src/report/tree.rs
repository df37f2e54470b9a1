//! The callers or callees of a row.

use super::counts::{Level, StackCounts};
use super::table::Row;

/// Stacks are followed this far; it bounds the recursion of whoever walks a tree.
const DEEPEST_TREE: usize = 256;

/// Which way a tree grows from its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To its callers.
    Callers,
    /// To what it calls.
    Callees,
    /// perf's `caller` order: to what it calls, and from the outermost caller for its own samples.
    TopDown,
}

/// A function, and what was sampled on the paths through it. The root has no name.
#[derive(Debug, Default)]
pub struct CallTree {
    pub name: String,
    pub period: u64,
    /// The heaviest first.
    pub branches: Vec<CallTree>,
}

impl CallTree {
    /// `row` must have been made from `counts`, as they are now.
    pub fn of(row: &Row, counts: &StackCounts, direction: Direction) -> Self {
        let mut root = Self::default();
        for &(index, depth, is_own) in &row.members {
            let stack = &counts.stacks()[index];
            let mut path: Vec<_> = stack.levels().collect();
            let real = path.iter().position(|level| level.inlined.is_none()).unwrap_or(0);
            match direction {
                Direction::Callers => drop(path.drain(..if is_own { real } else { depth })),
                Direction::TopDown if is_own => path.reverse(),
                Direction::Callees | Direction::TopDown => {
                    path.truncate(1 + if is_own { real } else { depth });
                    path.reverse();
                }
            }
            root.add(&path, stack.count.period);
        }
        root.sort();
        root
    }

    fn add(&mut self, path: &[Level<'_>], period: u64) {
        let mut node = self;
        node.period = node.period.saturating_add(period);
        for name in path.iter().take(DEEPEST_TREE).map(Level::label) {
            let index =
                node.branches.iter().position(|branch| branch.name == name).unwrap_or_else(|| {
                    node.branches.push(Self { name, ..Self::default() });
                    node.branches.len() - 1
                });
            node = &mut node.branches[index];
            node.period = node.period.saturating_add(period);
        }
    }

    fn sort(&mut self) {
        self.branches.sort_by(|a, b| b.period.cmp(&a.period).then_with(|| a.name.cmp(&b.name)));
        self.branches.iter_mut().for_each(Self::sort);
    }
}
