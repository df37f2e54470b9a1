//! A table whose rows unfold into nested rows and call trees, as a flat list of lines.

use std::collections::HashMap;
use std::rc::Rc;

use trace_perf::Site;
use trace_perf::report::{Column, Direction, Row, StackCounts, percent};

use super::call_graph::{Branch, CallGraph};
use super::report::{Columns, View};
use crate::safe::printable;

/// The row's cells, then the functions down to the line. It outlasts an update of the numbers.
pub type LinePath = Vec<String>;

/// A thread's id and name.
pub type Thread = (i32, Rc<str>);

pub struct Line {
    pub path: LinePath,
    pub text: String,
    pub percent: f64,
    /// `None` if nothing lies below it.
    pub is_unfolded: Option<bool>,
    /// The row's function, on the row's own line.
    pub site: Option<Rc<Site>>,
    /// The thread and the object with most of the row's samples.
    pub thread: Thread,
    pub object: Rc<str>,
}

pub struct Outline {
    pub direction: Direction,
    /// Only rows that hold this text are listed.
    pub search: String,
    /// Only this thread's samples are listed, and only this object's.
    pub thread: Option<Thread>,
    pub object: Option<Rc<str>>,
    /// The lines that the user has folded or unfolded.
    pub choices: HashMap<LinePath, bool>,
    /// Whether the other lines are unfolded, as far as a printed call graph would show them.
    pub unfolds_all: bool,
    pub heading: String,
    pub lines: Vec<Line>,
    least_percent: f64,
}

impl Outline {
    pub fn new(direction: Direction) -> Self {
        let (search, thread, object, choices, heading, lines) = Default::default();
        Self {
            direction,
            search,
            thread,
            object,
            choices,
            unfolds_all: false,
            heading,
            lines,
            least_percent: 0.0,
        }
    }

    pub fn rebuild(&mut self, counts: &StackCounts, view: &View) {
        // An object's functions keep the samples of what they call elsewhere.
        let zooms_rows = view.children && has_objects(&view.columns);
        let is_in_object = |site: &Site| self.object.as_ref().is_none_or(|it| *it == site.object);
        let zoomed = (self.thread.is_some() || self.object.is_some()).then(|| {
            counts.only(|stack| {
                self.thread.as_ref().is_none_or(|thread| thread.0 == stack.tid)
                    && (zooms_rows || is_in_object(&stack.site))
            })
        });
        let counts = zoomed.as_ref().unwrap_or(counts);
        let mut rows = view.rows(counts);
        rows.retain(|row| !zooms_rows || is_in_object(&row.site));
        self.keep_matches(&mut rows);
        let columns = Columns::new(view, &rows, counts);
        self.heading = format!("  {}", columns.heading());
        self.least_percent = view.graph.least_percent();
        self.lines.clear();
        let mut deepest = usize::MAX;
        for row in &rows {
            if row.cells.len() <= deepest {
                let is_unfolded = self.add_row(row, counts, view, columns.row(row));
                deepest = row.cells.len() + usize::from(is_unfolded);
            }
        }
    }

    /// A row stays also if one that is nested in it matches.
    fn keep_matches(&self, rows: &mut Vec<Row>) {
        let (wanted, mut depth_kept) = (self.search.to_lowercase(), 0);
        rows.reverse();
        rows.retain(|row| {
            let is_kept = row.cells.len() < depth_kept
                || row.cells.iter().any(|cell| cell.to_lowercase().contains(&wanted));
            depth_kept = if is_kept { row.cells.len() } else { depth_kept };
            is_kept
        });
        rows.reverse();
    }

    /// Whether it is unfolded.
    fn add_row(&mut self, row: &Row, counts: &StackCounts, view: &View, text: String) -> bool {
        let (path, whole) = (row.cells.clone(), counts.total().period);
        let (percent, is_leaf) = (percent(row.total.period, whole), view.is_leaf(row));
        let is_unfolded = match is_leaf {
            true => view.has_stacks.then(|| self.is_unfolded(&path, percent)),
            false => Some(
                self.choices
                    .get(&path)
                    .map_or(self.unfolds_all || !self.search.is_empty(), |&it| it),
            ),
        };
        let columns = &view.columns[..row.cells.len()];
        let threads =
            row.stacks(counts).map(|stack| ((stack.tid, &stack.comm), stack.count.period));
        let objects = row.stacks(counts).map(|stack| (&stack.site.object, stack.count.period));
        let thread = heaviest(threads).map(|(tid, comm)| (tid, comm.clone())).unwrap_or_default();
        let object =
            heaviest(objects).filter(|_| !has_objects(columns)).unwrap_or(&row.site.object);
        let is_function = row.inlined.is_none() && (is_leaf || columns.contains(&Column::Symbol));
        self.lines.push(Line {
            path: path.clone(),
            text: format!("{} {text}", mark(is_unfolded)),
            percent,
            is_unfolded,
            site: is_function.then(|| row.site.clone()),
            thread,
            object: object.clone(),
        });
        if is_leaf && is_unfolded == Some(true) {
            let graph = CallGraph::of(row, counts, self.direction);
            // A row for one function is its tree's only root, which need not be repeated.
            let roots = match graph.root().branches()[..] {
                [only] if !only.branches().is_empty() => only,
                _ => graph.root(),
            };
            self.add_branches(roots, &path, if view.is_nested { path.len() - 1 } else { 0 }, whole);
        }
        is_unfolded == Some(true)
    }

    fn is_unfolded(&self, path: &LinePath, percent: f64) -> bool {
        self.choices.get(path).map_or(self.unfolds_all && percent >= self.least_percent, |&it| it)
    }

    /// A function with one branch goes on at the same indent, and needs no unfolding.
    fn add_branches(&mut self, tree: Branch<'_>, parent: &LinePath, depth: usize, whole: u64) {
        let arrow = if self.direction == Direction::Callers { "<-" } else { "->" };
        let Some(above) = self.lines.last() else { return };
        let (thread, object) = (above.thread.clone(), above.object.clone());
        for first in tree.branches() {
            let mut path = parent.clone();
            let (mut branch, mut depth) = (first, depth);
            loop {
                path.push(branch.name.to_owned());
                let (is_first, below) = (path.len() == parent.len() + 1, branch.branches());
                let goes_on = !is_first && below.len() == 1;
                let percent = percent(branch.weight, whole);
                let is_unfolded =
                    (!below.is_empty() && !goes_on).then(|| self.is_unfolded(&path, percent));
                let (indent, name) = (5 + 3 * depth, printable(branch.name));
                self.lines.push(Line {
                    path: path.clone(),
                    text: format!(
                        "{:indent$}{} {percent:6.2}% {arrow} {name}",
                        "",
                        mark(is_unfolded)
                    ),
                    percent,
                    is_unfolded,
                    site: None,
                    thread: thread.clone(),
                    object: object.clone(),
                });
                match below[..] {
                    _ if !goes_on && is_unfolded != Some(true) => break,
                    [only] => (branch, depth) = (only, depth + usize::from(is_first)),
                    _ => break self.add_branches(branch, &path, depth + 1, whole),
                }
            }
        }
    }
}

/// Whether each row lies in one object.
fn has_objects(columns: &[Column]) -> bool {
    columns.iter().any(|column| matches!(column, Column::Object | Column::Symbol))
}

fn mark(is_unfolded: Option<bool>) -> char {
    is_unfolded.map_or(' ', |is_unfolded| if is_unfolded { '-' } else { '+' })
}

fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, u64)>) -> Option<K> {
    let mut sums = std::collections::BTreeMap::<K, u64>::new();
    for (key, weight) in weights {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }
    sums.into_iter().max_by_key(|(_, sum)| *sum).map(|(key, _)| key)
}
