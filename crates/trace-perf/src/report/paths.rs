//! The callers or callees of a row.

use super::counts::{Count, Level, StackCounts};
use super::table::Row;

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

impl Row {
    /// Each stack's path from the row, and its samples. Of a group, only the leader's count. The row must have been made from `counts`,
    /// as they are now.
    pub fn paths<'a>(
        &'a self,
        counts: &'a StackCounts,
        direction: Direction,
    ) -> impl Iterator<Item = (Vec<Level<'a>>, Count)> {
        let members = self.members.iter();
        members.filter(|member| counts.stacks()[member.0].labels.member == 0).map(
            move |&(index, depth, is_own)| {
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
                (path, stack.count)
            },
        )
    }
}
