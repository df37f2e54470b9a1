//! A row's call graph as text: a tree, or a list of whole stacks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::str::FromStr;

use trace_perf::report::{Count, Direction, Row, StackCounts, percent};

use super::View;
use crate::perf::call_graph::{Branch, CallGraph};
use crate::safe::printable;

const MARGIN: &str = "            ";
/// As wide as `--12.34%--`.
const BRANCH_INDENT: &str = "          ";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Shape {
    Hidden,
    #[default]
    Tree,
    /// A tree in which a branch's percentage is of its parent.
    Fractal,
    /// Each stack, a function a line.
    Flat,
    /// Each stack on one line.
    Folded,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Value {
    #[default]
    Percent,
    Period,
    Samples,
}

/// The argument of `report -g`.
#[derive(Debug, Clone, Copy, Default)]
pub struct GraphOptions {
    shape: Shape,
    value: Value,
    least_percent: Option<f64>,
    /// The most stacks of a row, or branches of a function.
    limit: Option<usize>,
    direction: Option<Direction>,
}

impl GraphOptions {
    pub fn top_down(self) -> Self {
        Self { direction: Some(Direction::TopDown), ..self }
    }

    pub(super) fn direction(&self, usual: Direction) -> Option<Direction> {
        (self.shape != Shape::Hidden).then(|| self.direction.unwrap_or(usual))
    }

    pub(crate) fn least_percent(&self) -> f64 {
        self.least_percent.unwrap_or(0.5)
    }

    /// The branches that are heavy enough to show, with their percentages.
    pub(super) fn branches<'a>(&self, tree: Branch<'a>, whole: u64) -> Vec<(Branch<'a>, f64)> {
        let base = if self.shape == Shape::Fractal { tree.weight } else { whole };
        let branches =
            tree.branches().into_iter().map(|branch| (branch, percent(branch.weight, base)));
        let heavy = branches.filter(|(_, percent)| *percent >= self.least_percent());
        heavy.take(self.limit.unwrap_or(usize::MAX)).collect()
    }

    fn weigh(&self, count: Count) -> u64 {
        if self.value == Value::Samples { count.samples } else { count.period }
    }

    fn text(&self, weight: u64, percent: f64) -> String {
        if self.value == Value::Percent { format!("{percent:.2}%") } else { weight.to_string() }
    }
}

impl FromStr for GraphOptions {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut choice = Self::default();
        for word in list.split(',') {
            let unknown = format!(
                "'{word}' is not supported; use graph, fractal, flat, folded or none; a least percentage; \
                 a limit; caller or callee; percent, period or count"
            );
            match word {
                "none" => choice.shape = Shape::Hidden,
                "graph" => choice.shape = Shape::Tree,
                "fractal" => choice.shape = Shape::Fractal,
                "flat" => choice.shape = Shape::Flat,
                "folded" => choice.shape = Shape::Folded,
                "caller" => choice.direction = Some(Direction::TopDown),
                "callee" => choice.direction = Some(Direction::Callers),
                "percent" => choice.value = Value::Percent,
                "period" => choice.value = Value::Period,
                "count" => choice.value = Value::Samples,
                "function" => {}
                _ if choice.least_percent.is_none() => {
                    choice.least_percent = Some(word.parse().or(Err(unknown))?)
                }
                _ => choice.limit = Some(word.parse().or(Err(unknown))?).filter(|&limit| limit > 0),
            }
        }
        Ok(choice)
    }
}

pub(super) fn write(
    row: &Row,
    counts: &StackCounts,
    view: &View,
    out: &mut impl Write,
) -> io::Result<()> {
    let (Some(direction), options) = (view.direction(), &view.graph) else { return Ok(()) };
    if matches!(options.shape, Shape::Flat | Shape::Folded) {
        return write_stacks(row, counts, direction, view, out);
    }
    let graph = CallGraph::weighed(row, counts, direction, |count| options.weigh(count));
    Tree { options, whole: options.weigh(counts.total()), out }.write(graph.root())
}

fn write_stacks(
    row: &Row,
    counts: &StackCounts,
    direction: Direction,
    view: &View,
    out: &mut impl Write,
) -> io::Result<()> {
    let (options, mut stacks) = (&view.graph, BTreeMap::<Vec<String>, Count>::new());
    for (path, count) in row.paths(counts, direction) {
        let names = path.iter().map(|level| printable(&level.label()).into_owned());
        *stacks.entry(names.collect()).or_default() += count;
    }
    let share = |count: &Count| percent(count.period, counts.total().period);
    let mut stacks = Vec::from_iter(
        stacks.into_iter().filter(|(_, count)| share(count) >= options.least_percent()),
    );
    stacks.sort_by_key(|(_, count)| std::cmp::Reverse(count.period));
    for (names, count) in stacks.iter().take(options.limit.unwrap_or(usize::MAX)) {
        let value = options.text(options.weigh(*count), share(count));
        if options.shape == Shape::Folded {
            writeln!(out, "{value} {}", names.join(view.separator.as_deref().unwrap_or(";")))?;
        } else {
            writeln!(out, "{:11}{value}", "")?;
            names.iter().try_for_each(|name| writeln!(out, "{:16}{name}", ""))?;
            writeln!(out)?;
        }
    }
    Ok(())
}

struct Tree<'a, W> {
    options: &'a GraphOptions,
    whole: u64,
    out: &'a mut W,
}

impl<W: Write> Tree<'_, W> {
    fn write(&mut self, tree: Branch<'_>) -> io::Result<()> {
        match self.options.branches(tree, self.whole).as_slice() {
            [] => return Ok(()),
            [(only, _)] if only.weight == tree.weight => {
                writeln!(self.out, "{MARGIN}|\n{MARGIN}---{}", printable(only.name))?;
                self.write_below(*only, &format!("{MARGIN}   "))?;
            }
            _ => self.write_below(tree, MARGIN)?,
        }
        writeln!(self.out)
    }

    /// A branch that has all of its parent's samples goes on the next line, without a percentage.
    fn write_below(&mut self, tree: Branch<'_>, margin: &str) -> io::Result<()> {
        let branches = self.options.branches(tree, self.whole);
        for (index, (branch, percent)) in branches.iter().enumerate() {
            let name = printable(branch.name);
            if branch.weight == tree.weight {
                writeln!(self.out, "{margin}{name}")?;
                return self.write_below(*branch, margin);
            }
            let rail = if index + 1 == branches.len() { ' ' } else { '|' };
            let value = self.options.text(branch.weight, *percent);
            writeln!(self.out, "{margin}|\n{margin}{rail}--{value}--{name}")?;
            self.write_below(*branch, &format!("{margin}{rail}{BRANCH_INDENT}"))?;
        }
        Ok(())
    }
}
