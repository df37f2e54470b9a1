//! Tables and call graphs as text, laid out as perf's.

use std::io::{self, Write};

use trace_perf::Profile;
use trace_perf::report::{EventCounts, Row, StackCounts};

use super::View;
use crate::perf::call_graph::{Branch, CallGraph};
use crate::safe::printable;

const NUMBER_WIDTH: usize = 8;
/// A longer cell pushes the rest of its own line only.
const WIDEST_COLUMN: usize = 80;
const GRAPH_MARGIN: &str = "            ";
/// As wide as `--12.34%--`.
const BRANCH_INDENT: &str = "          ";

/// Aligns the cells of rows.
pub struct Columns<'a> {
    view: &'a View,
    widths: Vec<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(view: &'a View, rows: &[Row]) -> Self {
        let widths = view.headings().1.into_iter().enumerate().map(|(index, heading)| {
            let cells = rows.iter().map(|row| printable(&row.cells[index]).chars().count());
            cells.fold(heading.len(), usize::max).min(WIDEST_COLUMN)
        });
        Self { view, widths: widths.collect() }
    }

    fn line(&self, numbers: &[impl AsRef<str>], cells: &[impl AsRef<str>]) -> String {
        let numbers = numbers.iter().map(|number| format!("{:>NUMBER_WIDTH$}", number.as_ref()));
        let cells = cells
            .iter()
            .zip(&self.widths)
            .map(|(cell, &width)| format!("{:width$}", printable(cell.as_ref())));
        numbers.chain(cells).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    }

    pub fn heading(&self) -> String {
        let (numbers, cells) = self.view.headings();
        self.line(&numbers, &cells)
    }

    fn rule(&self) -> String {
        let numbers = vec![".".repeat(NUMBER_WIDTH); self.view.headings().0.len()];
        self.line(&numbers, &Vec::from_iter(self.widths.iter().map(|&width| ".".repeat(width))))
    }

    pub fn row(&self, row: &Row, whole: u64) -> String {
        self.line(&self.view.numbers(row, whole), &row.cells)
    }
}

pub fn write_report(
    profile: &Profile,
    events: &EventCounts,
    view: &View,
    out: &mut impl Write,
) -> io::Result<()> {
    let summary = profile.summary();
    writeln!(out, "# Total Lost Samples: {}", summary.lost)?;
    for cpu in &summary.missed_cpus {
        writeln!(out, "# Not sampled once it came online: CPU {cpu}")?;
    }
    if summary.cut_short > 0 {
        writeln!(out, "# Stacks cut short: {}", summary.cut_short)?;
    }
    for (index, counts) in events.sampled() {
        write_table(&profile.metadata().events[index].name, counts, view, usize::MAX, out)?;
    }
    Ok(())
}

pub fn write_table(
    event: &str,
    counts: &StackCounts,
    view: &View,
    most_rows: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut rows = view.rows(counts);
    rows.truncate(most_rows);
    let (columns, total) = (Columns::new(view, &rows), counts.total());
    writeln!(out, "#\n# Samples: {} of event '{}'", total.samples, printable(event))?;
    writeln!(out, "# Event count (approx.): {}\n#", total.period)?;
    writeln!(out, "# {}\n# {}\n#", columns.heading(), columns.rule())?;
    for row in &rows {
        writeln!(out, "  {}", columns.row(row, total.period))?;
        if let Some(direction) = view.direction() {
            let graph = CallGraph::of(row, counts, direction);
            Graph { view, whole: total.period, out }.write(graph.root())?;
        }
    }
    writeln!(out)
}

struct Graph<'a, W> {
    view: &'a View,
    whole: u64,
    out: &'a mut W,
}

impl<W: Write> Graph<'_, W> {
    fn write(&mut self, tree: Branch<'_>) -> io::Result<()> {
        match self.view.branches(tree, self.whole).as_slice() {
            [] => return Ok(()),
            [(only, _)] if only.period == tree.period => {
                writeln!(self.out, "{GRAPH_MARGIN}|\n{GRAPH_MARGIN}---{}", printable(only.name))?;
                self.write_below(*only, &format!("{GRAPH_MARGIN}   "))?;
            }
            _ => self.write_below(tree, GRAPH_MARGIN)?,
        }
        writeln!(self.out)
    }

    /// A branch that has all of its parent's samples goes on the next line, without a percentage.
    fn write_below(&mut self, tree: Branch<'_>, margin: &str) -> io::Result<()> {
        let branches = self.view.branches(tree, self.whole);
        for (index, (branch, percent)) in branches.iter().enumerate() {
            let name = printable(branch.name);
            if branch.period == tree.period {
                writeln!(self.out, "{margin}{name}")?;
                return self.write_below(*branch, margin);
            }
            let rail = if index + 1 == branches.len() { ' ' } else { '|' };
            writeln!(self.out, "{margin}|\n{margin}{rail}--{percent:.2}%--{name}")?;
            self.write_below(*branch, &format!("{margin}{rail}{BRANCH_INDENT}"))?;
        }
        Ok(())
    }
}
