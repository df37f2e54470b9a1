//! A table whose rows unfold into call trees, as a flat list of lines.

use std::collections::HashSet;
use std::rc::Rc;

use trace_perf::Site;
use trace_perf::report::{CallTree, Direction, StackCounts};

use crate::commands::perf::report::text::Columns;
use crate::commands::perf::report::view::{View, share};
use crate::console::printable;

/// The row's cells, then the functions down to the line. It outlasts an update of the numbers.
pub type LinePath = Vec<String>;

pub struct Line {
    pub path: LinePath,
    pub text: String,
    pub percent: f64,
    /// The row's code, on the row's own line.
    pub site: Option<Rc<Site>>,
}

pub struct Outline {
    pub direction: Direction,
    /// Only rows that hold this text are listed.
    pub search: String,
    pub unfolded: HashSet<LinePath>,
    pub heading: String,
    pub lines: Vec<Line>,
}

impl Outline {
    pub fn new(direction: Direction) -> Self {
        let (search, unfolded, heading, lines) = Default::default();
        Self { direction, search, unfolded, heading, lines }
    }

    pub fn rebuild(&mut self, counts: &StackCounts, view: &View) {
        let (mut rows, whole) = (view.rows(counts), counts.total().period);
        let wanted = self.search.to_lowercase();
        rows.retain(|row| row.cells.iter().any(|cell| cell.to_lowercase().contains(&wanted)));
        let columns = Columns::new(view, &rows);
        self.heading = format!("  {}", columns.heading());
        self.lines.clear();
        for row in &rows {
            let path = vec![row.cells.join("\t")];
            let text = format!("{} {}", self.mark(&path, view.has_stacks), columns.row(row, whole));
            let site = row.inlined.is_none().then(|| row.site.clone());
            self.lines.push(Line {
                path: path.clone(),
                text,
                percent: share(row.total.period, whole),
                site,
            });
            if view.has_stacks && self.unfolded.contains(&path) {
                let tree = CallTree::of(row, counts, self.direction);
                // A row for one function is its tree's only root, which need not be repeated.
                let roots = if tree.branches.len() == 1 && !tree.branches[0].branches.is_empty() {
                    &tree.branches[0]
                } else {
                    &tree
                };
                self.add_branches(roots, &path, 0, whole);
            }
        }
    }

    fn mark(&self, path: &LinePath, can_unfold: bool) -> char {
        match (can_unfold, self.unfolded.contains(path)) {
            (false, _) => ' ',
            (true, false) => '+',
            (true, true) => '-',
        }
    }

    /// A function with one branch goes on at the same indent, and needs no unfolding.
    fn add_branches(&mut self, tree: &CallTree, parent: &LinePath, depth: usize, whole: u64) {
        let arrow = if self.direction == Direction::Callers { "<-" } else { "->" };
        for first in &tree.branches {
            let mut path = parent.clone();
            let (mut branch, mut depth) = (first, depth);
            loop {
                path.push(branch.name.clone());
                let is_first = std::ptr::eq(branch, first);
                let goes_on = !is_first && branch.branches.len() == 1;
                let mark = self.mark(&path, !branch.branches.is_empty() && !goes_on);
                let percent = share(branch.period, whole);
                let text = format!(
                    "{:1$}{mark} {percent:6.2}% {arrow} {2}",
                    "",
                    5 + 3 * depth,
                    printable(&branch.name)
                );
                self.lines.push(Line { path: path.clone(), text, percent, site: None });
                match branch.branches.as_slice() {
                    _ if !goes_on && !self.unfolded.contains(&path) => break,
                    [only] => (branch, depth) = (only, depth + usize::from(is_first)),
                    _ => break self.add_branches(branch, &path, depth + 1, whole),
                }
            }
        }
    }
}
