//! What a table of overheads shows, for `report` and `top` alike.

use std::str::FromStr;

use anyhow::{Result, ensure};
use trace_perf::Metadata;
use trace_perf::report::{self, CallTree, Column, Direction, Row, StackCounts};

/// Each column's names in `--sort`, of which the first is its JSON key, and its heading.
const COLUMNS: &[(Column, &[&str], &str)] = &[
    (Column::Command, &["comm"], "Command"),
    (Column::Process, &["pid", "tgid"], "Pid:Command"),
    (Column::Thread, &["tid"], "Tid:Command"),
    (Column::Cpu, &["cpu"], "CPU"),
    (Column::Object, &["dso"], "Shared Object"),
    (Column::Symbol, &["symbol", "sym"], "Symbol"),
    (Column::SourceLine, &["srcline"], "Source:Line"),
];

fn parse_column(name: &str) -> Result<Column, &'static str> {
    let found = COLUMNS.iter().find(|(_, names, _)| names.contains(&name));
    found.map(|entry| entry.0).ok_or("the keys are comm, pid, tid, cpu, dso, sym and srcline")
}

pub fn key_of(column: Column) -> &'static str {
    COLUMNS.iter().find(|entry| entry.0 == column).map_or("", |entry| entry.1[0])
}

fn heading_of(column: Column) -> &'static str {
    COLUMNS.iter().find(|entry| entry.0 == column).map_or("", |entry| entry.2)
}

pub fn share(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Table")]
pub struct ViewArgs {
    /// The columns: comm, pid, tid, cpu, dso, sym, srcline
    #[arg(short, long, value_name = "KEY,...", value_delimiter = ',', value_parser = parse_column)]
    sort: Vec<Column>,
    /// Count a sample for all its callers too (the default with call stacks)
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it hit
    #[arg(long)]
    no_children: bool,
    /// Show the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Leave out rows below this percentage
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    percent_limit: f64,
    /// Print text (the default when stdout is no terminal)
    #[arg(long)]
    stdio: bool,
    /// Browse on a screen (the default on a terminal)
    #[arg(long, conflicts_with = "stdio")]
    tui: bool,
}

impl ViewArgs {
    pub fn wants_screen(&self, has_terminal: bool) -> Result<bool> {
        let is_built = cfg!(feature = "tui");
        ensure!(
            is_built || !self.tui,
            "this build of tcmd has no screens\n  use --stdio, or build with the cargo feature `tui`"
        );
        ensure!(has_terminal || !self.tui, "--tui needs a terminal\n  use --stdio");
        Ok(is_built && has_terminal && !self.stdio)
    }

    pub fn view(&self, usual_columns: &[Column], graph: GraphChoice) -> View {
        View {
            columns: if self.sort.is_empty() { usual_columns.to_vec() } else { self.sort.clone() },
            children: !self.no_children,
            has_stacks: true,
            shows_samples: self.show_nr_samples,
            least_percent: self.percent_limit,
            graph,
        }
    }
}

/// The argument of `report -g`.
#[derive(Debug, Clone, Copy, Default)]
pub struct GraphChoice {
    hidden: bool,
    /// Whether a branch's percentage is of its parent.
    fractal: bool,
    least_percent: Option<f64>,
    direction: Option<Direction>,
}

impl GraphChoice {
    pub fn top_down() -> Self {
        Self { direction: Some(Direction::TopDown), ..Self::default() }
    }
}

impl FromStr for GraphChoice {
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
    shows_samples: bool,
    least_percent: f64,
    graph: GraphChoice,
}

impl View {
    /// Drops what needs call stacks if there are none.
    pub fn fit(&mut self, metadata: &Metadata) {
        self.has_stacks = metadata.events.iter().any(trace_perf::Event::has_stacks);
        self.children &= self.has_stacks;
    }

    pub fn rows(&self, counts: &StackCounts) -> Vec<Row> {
        let mut rows = report::rows(counts, &self.columns, self.children);
        rows.retain(|row| share(row.total.period, counts.total().period) >= self.least_percent);
        rows
    }

    /// `None` if no call graphs are shown.
    pub fn direction(&self) -> Option<Direction> {
        let usual = if self.children { Direction::TopDown } else { Direction::Callers };
        (self.has_stacks && !self.graph.hidden).then(|| self.graph.direction.unwrap_or(usual))
    }

    /// The branches that are heavy enough to show, with their percentages.
    pub fn branches<'a>(&self, tree: &'a CallTree, whole: u64) -> Vec<(&'a CallTree, f64)> {
        let base = if self.graph.fractal { tree.period } else { whole };
        let branches = tree.branches.iter().map(|branch| (branch, share(branch.period, base)));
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
        let percentages = periods.map(|period| format!("{:.2}%", share(period, whole)));
        percentages.chain(self.shows_samples.then(|| row.own.samples.to_string())).collect()
    }
}
