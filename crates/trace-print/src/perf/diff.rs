//! `perf diff`'s table.

use std::io::{self, Write};

use serde::Serialize;
use trace_perf::report::diff::{Compute, DiffRow, DiffTable};
use trace_perf::report::{Column, percent};

use super::report::heading_of;
use crate::safe::printable;

/// perf's widths.
const NUMBER_WIDTH: usize = 14;
const FORMULA_WIDTH: usize = 70;
/// A longer cell pushes the rest of its own line only.
const WIDEST_COLUMN: usize = 80;

pub struct View<'a> {
    pub files: &'a [String],
    pub columns: &'a [Column],
    /// The columns in which a filter leaves one value, and which are not shown.
    pub elided: &'a [Column],
    pub compute: Compute,
    pub shows_periods: bool,
    pub shows_formulas: bool,
    pub lists_files: bool,
    pub has_headings: bool,
    pub separator: Option<&'a str>,
}

/// A column of numbers, and the file that it is about.
#[derive(Clone, Copy)]
enum Number {
    Baseline,
    Computed(usize),
    Formula(usize),
    Period(usize),
}

impl View<'_> {
    /// Each table comes with its event's name.
    pub fn write(&self, tables: &[(&str, DiffTable)], out: &mut impl Write) -> io::Result<()> {
        for (index, (event, table)) in tables.iter().enumerate() {
            if self.has_headings {
                let gap = if index == 0 { "" } else { "\n" };
                writeln!(out, "{gap}# Event '{}'\n#", printable(event))?;
            }
            if self.lists_files {
                writeln!(out, "# Data files:")?;
                for (index, file) in self.files.iter().enumerate() {
                    let role = if index == 0 { " (Baseline)" } else { "" };
                    writeln!(out, "#  [{index}] {}{role}", printable(file))?;
                }
                writeln!(out, "#")?;
            }
            self.write_table(table, out)?;
        }
        Ok(())
    }

    fn numbers(&self) -> Vec<Number> {
        let of_file = |file| {
            let first = if file == 0 { Number::Baseline } else { Number::Computed(file) };
            let formula = (self.shows_formulas && file > 0).then_some(Number::Formula(file));
            [Some(first), formula, self.shows_periods.then_some(Number::Period(file))]
        };
        (0..self.files.len()).flat_map(of_file).flatten().collect()
    }

    /// A column's heading and least width.
    fn heading(&self, number: Number) -> (String, usize) {
        let (name, file, width) = match (number, self.compute) {
            (Number::Baseline, _) => ("Baseline", 0, 0),
            (Number::Computed(file), Compute::Delta) => ("Delta", file, 7),
            (Number::Computed(file), Compute::DeltaAbs) => ("Delta Abs", file, 7),
            (Number::Computed(file), Compute::Ratio) => ("Ratio", file, NUMBER_WIDTH),
            (Number::Computed(file), _) => ("Weighted diff", file, NUMBER_WIDTH),
            (Number::Formula(file), _) => ("Formula", file, FORMULA_WIDTH),
            (Number::Period(0), _) => ("Base period", 0, NUMBER_WIDTH),
            (Number::Period(file), _) => ("Period", file, NUMBER_WIDTH),
        };
        (if self.files.len() > 2 { format!("{name}/{file}") } else { name.to_owned() }, width)
    }

    /// `None` leaves the cell blank.
    fn cell(&self, table: &DiffTable, row: &DiffRow, number: Number) -> Option<String> {
        let base = row.periods[0].unwrap_or(0);
        Some(match number {
            Number::Baseline => {
                let sign = if self.separator.is_some() { "" } else { "%" };
                row.periods[0]
                    .map(|_| format!("{:.2}{sign}", percent(base, table.baseline_total)))?
            }
            Number::Period(0) => base.to_string(),
            Number::Period(file) => row.periods[file]?.to_string(),
            Number::Computed(file) => match (table.value(row, file, self.compute), self.compute) {
                (None, _) => row.periods[file].map(|_| "N/A".to_owned())?,
                (Some(delta), Compute::Delta | Compute::DeltaAbs) => format!("{delta:+.2}%"),
                (Some(ratio), Compute::Ratio) => format!("{ratio:.6}"),
                (Some(difference), _) => format!("{difference:.0}"),
            },
            Number::Formula(file) => {
                let (period, totals) = (row.periods[file]?, &table.totals);
                match self.compute {
                    Compute::Delta | Compute::DeltaAbs => {
                        format!(
                            "({period} * 100 / {}) - ({base} * 100 / {})",
                            totals[file], totals[0]
                        )
                    }
                    Compute::Ratio => format!("{period} / {base}"),
                    Compute::WeightedDiff(old, new) => {
                        format!("({period} * {new}) - ({base} * {old})")
                    }
                }
            }
        })
    }

    fn write_table(&self, table: &DiffTable, out: &mut impl Write) -> io::Result<()> {
        let numbers = self.numbers();
        let is_shown = |index: &usize| !self.elided.contains(&self.columns[*index]);
        let shown = Vec::from_iter((0..self.columns.len()).filter(is_shown));
        let names = shown.iter().map(|&index| (heading_of(self.columns[index]).to_owned(), 0));
        let (headings, mut widths): (Vec<_>, Vec<_>) =
            numbers.iter().map(|&number| self.heading(number)).chain(names).unzip();
        let cells_of = |row: &DiffRow| {
            let figures = numbers.iter().map(|&it| self.cell(table, row, it).unwrap_or_default());
            let names = shown.iter().map(|&index| printable(&row.cells[index]).into_owned());
            Vec::from_iter(figures.chain(names))
        };
        let rows = Vec::from_iter(table.rows.iter().map(cells_of));
        for cells in rows.iter().chain([&headings]) {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.chars().count().min(WIDEST_COLUMN).max(*width);
            }
        }
        let line = |cells: &[String]| {
            let cells = cells.iter().zip(&widths).enumerate().map(|(index, (cell, &width))| {
                match self.separator {
                    Some(separator) => cell.replace(separator, "."),
                    None if index < numbers.len() => format!("{cell:>width$}"),
                    None => format!("{cell:width$}"),
                }
            });
            Vec::from_iter(cells).join(self.separator.unwrap_or("  ")).trim_end().to_owned()
        };
        if self.has_headings {
            writeln!(out, "# {}", line(&headings))?;
            if self.separator.is_none() {
                let rule = Vec::from_iter(widths.iter().map(|&width| ".".repeat(width)));
                writeln!(out, "# {}\n#", line(&rule))?;
            }
        }
        let margin = if self.separator.is_some() { "" } else { "  " };
        rows.iter().try_for_each(|cells| writeln!(out, "{margin}{}", line(cells)))
    }

    pub fn write_json(&self, tables: &[(&str, DiffTable)], out: &mut impl Write) -> io::Result<()> {
        let files = || 0..self.files.len();
        let events = tables.iter().map(|(event, table)| EventJson {
            event,
            totals: &table.totals,
            rows: Vec::from_iter(table.rows.iter().map(|row| RowJson {
                cells: &row.cells,
                periods: &row.periods,
                percents:
                    files().map(|file| row.periods[file].map(|_| table.share(row, file))).collect(),
                values: files().skip(1).map(|file| table.value(row, file, self.compute)).collect(),
            })),
        });
        let columns = self.columns.iter().map(|&column| heading_of(column)).collect();
        crate::json::write_in_order(
            &DiffJson { files: self.files, columns, events: events.collect() },
            out,
        )
    }
}

#[derive(Serialize)]
struct DiffJson<'a> {
    files: &'a [String],
    columns: Vec<&'static str>,
    events: Vec<EventJson<'a>>,
}

#[derive(Serialize)]
struct EventJson<'a> {
    event: &'a str,
    totals: &'a [u64],
    rows: Vec<RowJson<'a>>,
}

#[derive(Serialize)]
struct RowJson<'a> {
    cells: &'a [String],
    periods: &'a [Option<u64>],
    percents: Vec<Option<f64>>,
    values: Vec<Option<f64>>,
}
