//! What a table of overheads shows, for `report` and `top` alike.

mod json;
mod text;

use std::str::FromStr;

use trace_perf::Metadata;
use trace_perf::report::{self, Column, Direction, Row, StackCounts, percent};

use super::call_graph::Branch;
pub use json::write_as_json;
pub(super) use text::Columns;
pub use text::{write_report, write_table};

/// Each column's names in `--sort`, and its heading.
const COLUMNS: &[(Column, &[&str], &str)] = &[
    (Column::Command, &["comm"], "Command"),
    (Column::Process, &["pid", "tgid"], "Pid:Command"),
    (Column::Thread, &["tid"], "Tid:Command"),
    (Column::Cpu, &["cpu"], "CPU"),
    (Column::Object, &["dso"], "Shared Object"),
    (Column::Symbol, &["symbol", "sym"], "Symbol"),
    (Column::SourceLine, &["srcline"], "Source:Line"),
];

pub fn parse_column(name: &str) -> Result<Column, &'static str> {
    let found = COLUMNS.iter().find(|(_, names, _)| names.contains(&name));
    found.map(|entry| entry.0).ok_or("the keys are comm, pid, tid, cpu, dso, sym and srcline")
}

fn heading_of(column: Column) -> &'static str {
    COLUMNS.iter().find(|entry| entry.0 == column).map_or("", |entry| entry.2)
}

/// The argument of `report -g`.
#[derive(Debug, Clone, Copy, Default)]
pub struct GraphOptions {
    hidden: bool,
    /// Whether a branch's percentage is of its parent.
    fractal: bool,
    least_percent: Option<f64>,
    direction: Option<Direction>,
}

impl GraphOptions {
    pub fn top_down() -> Self {
        Self { direction: Some(Direction::TopDown), ..Self::default() }
    }
}

impl FromStr for GraphOptions {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut choice = Self::default();
        for word in list.split(',') {
            match word {
                "none" => choice.hidden = true,
                "graph" | "fractal" => choice.fractal = word == "fractal",
                "caller" => choice.direction = Some(Direction::TopDown),
                "callee" => choice.direction = Some(Direction::Callers),
                "function" | "percent" => {}
                _ => {
                    let unknown = |_| {
                        format!(
                            "'{word}' is not supported; use none, graph, fractal, caller, callee or a percentage"
                        )
                    };
                    choice.least_percent = Some(word.parse().map_err(unknown)?);
                }
            }
        }
        Ok(choice)
    }
}

pub struct View {
    pub columns: Vec<Column>,
    pub children: bool,
    pub has_stacks: bool,
    pub shows_samples: bool,
    pub least_percent: f64,
    pub graph: GraphOptions,
}

impl View {
    /// Drops what needs call stacks if there are none.
    pub fn fit(&mut self, metadata: &Metadata) {
        self.has_stacks = metadata.events.iter().any(trace_perf::Event::has_stacks);
        self.children &= self.has_stacks;
    }

    pub fn rows(&self, counts: &StackCounts) -> Vec<Row> {
        let mut rows = report::rows(counts, &self.columns, self.children);
        rows.retain(|row| percent(row.total.period, counts.total().period) >= self.least_percent);
        rows
    }

    /// `None` if no call graphs are shown.
    pub fn direction(&self) -> Option<Direction> {
        let usual = if self.children { Direction::TopDown } else { Direction::Callers };
        (self.has_stacks && !self.graph.hidden).then(|| self.graph.direction.unwrap_or(usual))
    }

    /// The branches that are heavy enough to show, with their percentages.
    pub(super) fn branches<'a>(&self, tree: Branch<'a>, whole: u64) -> Vec<(Branch<'a>, f64)> {
        let base = if self.graph.fractal { tree.period } else { whole };
        let branches =
            tree.branches().into_iter().map(|branch| (branch, percent(branch.period, base)));
        branches
            .filter(|(_, percent)| *percent >= self.graph.least_percent.unwrap_or(0.5))
            .collect()
    }

    /// The headings of the columns of numbers, and of the others.
    pub fn headings(&self) -> (Vec<&'static str>, Vec<&'static str>) {
        let mut numbers = if self.children { vec!["Children", "Self"] } else { vec!["Overhead"] };
        numbers.extend(self.shows_samples.then_some("Samples"));
        (numbers, self.columns.iter().copied().map(heading_of).collect())
    }

    /// A row's numbers, in the order of their headings.
    pub fn numbers(&self, row: &Row, whole: u64) -> Vec<String> {
        let periods = self.children.then_some(row.total.period).into_iter().chain([row.own.period]);
        let percentages = periods.map(|period| format!("{:.2}%", percent(period, whole)));
        percentages.chain(self.shows_samples.then(|| row.own.samples.to_string())).collect()
    }
}
