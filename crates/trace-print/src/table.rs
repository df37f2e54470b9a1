//! Aligned columns, and the histogram of a distribution.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::{Bin, Summary, Totals};

use crate::safe::printable;
use crate::units::format_nanos;

const BAR_WIDTH: u64 = 40;

/// Rows under headings. A heading that starts with `>` aligns its column to the right.
pub struct Table {
    to_the_right: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self {
            to_the_right: headings.iter().map(|heading| heading.starts_with('>')).collect(),
            rows: vec![
                headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect(),
            ],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell).into_owned()).collect());
    }

    /// Writes a blank line, the title and the table, without its empty columns. A table without
    /// rows writes nothing.
    pub fn write(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        let width = |rows: &[Vec<String>], column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
        };
        if self.rows.len() == 1 {
            return Ok(());
        }
        let filled =
            (0..self.to_the_right.len()).filter(|&column| width(&self.rows[1..], column) > Some(0));
        let columns: Vec<_> =
            filled.map(|column| (column, width(&self.rows, column).unwrap_or(0))).collect();
        writeln!(out, "\n{title}")?;
        for row in &self.rows {
            let mut line = String::new();
            for &(column, width) in &columns {
                let cell = row.get(column).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.chars().count());
                let parts = if self.to_the_right[column] {
                    ["  ", &padding, cell]
                } else {
                    ["  ", cell, &padding]
                };
                line.extend(parts);
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// A time of the trace, as `report` prints it and `--since` takes it.
pub fn timestamp(ts: u64) -> String {
    let micros = ts.saturating_add(500) / 1000;
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

/// `median 2 us, p99 2.5 ms, max 50.7 ms`
pub fn quantiles(summary: &Summary) -> String {
    let [median, p99, max] =
        [summary.median_ns, summary.p99_ns, summary.totals.max_ns].map(format_nanos);
    format!("median {median}, p99 {p99}, max {max}")
}

pub fn write_histogram(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let tallest = summary.histogram.iter().map(|bin| bin.count).max().unwrap_or(1);
    let mut table = Table::new(&[">from", ">below", ">count", ""]);
    for bin in &summary.histogram {
        let bar = "#".repeat(bin.count.saturating_mul(BAR_WIDTH).div_ceil(tallest) as usize);
        table.row([edge(bin.from_ns), edge(bin.below_ns), bin.count.to_string(), bar]);
    }
    table.write("distribution", out)
}

/// A histogram's edges are round numbers.
fn edge(nanos: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "us")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| nanos >= *scale).unwrap_or((1, "ns"));
    format!("{} {unit}", nanos / scale)
}

/// The figures of a distribution, among which an answer puts its own keys.
#[derive(Serialize)]
pub struct Figures {
    /// Absent where the answer has another name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub total_ns: u64,
    min_ns: u64,
    /// Null where missing values could put it anywhere.
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    max_ns: u64,
    histogram: Vec<BinJson>,
}

#[derive(Serialize)]
struct BinJson {
    from_ns: u64,
    below_ns: u64,
    count: u64,
}

impl Figures {
    pub fn without_count(self) -> Self {
        Self { count: None, ..self }
    }

    pub fn of(summary: &Summary) -> Self {
        let bin =
            |bin: &Bin| BinJson { from_ns: bin.from_ns, below_ns: bin.below_ns, count: bin.count };
        let Totals { count, total_ns, min_ns, max_ns, .. } = summary.totals;
        let (median_ns, p99_ns) = (Some(summary.median_ns), Some(summary.p99_ns));
        let histogram = summary.histogram.iter().map(bin).collect();
        Self { count: Some(count), total_ns, min_ns, median_ns, p99_ns, max_ns, histogram }
    }
}
