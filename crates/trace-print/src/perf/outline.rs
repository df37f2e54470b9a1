//! A table whose rows unfold into call trees, as a flat list of lines.

use std::collections::HashSet;
use std::rc::Rc;

use trace_perf::Site;
use trace_perf::report::{Direction, StackCounts, percent};

use super::call_graph::{Branch, CallGraph};
use super::report::{Columns, View};
use crate::safe::printable;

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
                percent: percent(row.total.period, whole),
                site,
            });
            if view.has_stacks && self.unfolded.contains(&path) {
                let graph = CallGraph::of(row, counts, self.direction);
                // A row for one function is its tree's only root, which need not be repeated.
                let roots = match graph.root().branches()[..] {
                    [only] if !only.branches().is_empty() => only,
                    _ => graph.root(),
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
    fn add_branches(&mut self, tree: Branch<'_>, parent: &LinePath, depth: usize, whole: u64) {
        let arrow = if self.direction == Direction::Callers { "<-" } else { "->" };
        for first in tree.branches() {
            let mut path = parent.clone();
            let (mut branch, mut depth) = (first, depth);
            loop {
                path.push(branch.name.to_owned());
                let (is_first, below) = (path.len() == parent.len() + 1, branch.branches());
                let goes_on = !is_first && below.len() == 1;
                let mark = self.mark(&path, !below.is_empty() && !goes_on);
                let percent = percent(branch.period, whole);
                let text = format!(
                    "{:1$}{mark} {percent:6.2}% {arrow} {2}",
                    "",
                    5 + 3 * depth,
                    printable(branch.name)
                );
                self.lines.push(Line { path: path.clone(), text, percent, site: None });
                match below[..] {
                    _ if !goes_on && !self.unfolded.contains(&path) => break,
                    [only] => (branch, depth) = (only, depth + usize::from(is_first)),
                    _ => break self.add_branches(branch, &path, depth + 1, whole),
                }
            }
        }
    }
}
