//! Tables as text, laid out as perf's.

use std::io::{self, Write};

use trace_perf::Profile;
use trace_perf::report::{Count, EventCounts, Row, StackCounts};

use super::{Field, Number, View, graph};
use crate::safe::printable;

const NUMBER_WIDTH: usize = 8;
/// A longer cell pushes the rest of its own line only.
const WIDEST_COLUMN: usize = 80;
/// How far each level of nested rows is set in.
const INDENT: usize = 3;

/// Aligns the cells of rows.
pub struct Columns<'a> {
    view: &'a View,
    counts: &'a StackCounts,
    /// With the width of each. Nested rows have one key, the last.
    fields: Vec<(Field, usize)>,
}

impl<'a> Columns<'a> {
    pub fn new(view: &'a View, rows: &[Row], counts: &'a StackCounts) -> Self {
        let mut fields = view.shown();
        if view.is_nested {
            fields.retain(|field| field.key().is_none());
            fields.extend(view.columns.first().copied().map(Field::Key));
        }
        let mut columns = Self { view, counts, fields: Vec::new() };
        for field in fields {
            let least = if field.key().is_some() { 0 } else { NUMBER_WIDTH };
            let cells = rows.iter().map(|row| columns.cell(field, row).chars().count());
            let width = cells.fold(columns.heading_of(field).len().max(least), usize::max);
            columns.fields.push((field, width.min(WIDEST_COLUMN)));
        }
        columns
    }

    fn heading_of(&self, field: Field) -> String {
        match field {
            Field::Key(_) if self.view.is_nested => {
                Vec::from_iter(self.view.columns.iter().copied().map(super::heading_of)).join(" / ")
            }
            Field::Number(Number::Overhead) if self.view.children => "Self".to_owned(),
            _ => field.heading().to_owned(),
        }
    }

    fn cell(&self, field: Field, row: &Row) -> String {
        match (field, &self.view.separator) {
            (Field::Number(number), Some(separator)) => {
                number.text(row, self.counts).join(separator)
            }
            (Field::Number(number), None) => {
                let width = if number == Number::Period { 12 } else { NUMBER_WIDTH - 1 };
                let values = number.text(row, self.counts);
                Vec::from_iter(values.iter().map(|value| format!("{value:>width$}"))).join(" ")
            }
            (Field::Key(column), separator) => {
                let column = if self.view.is_nested {
                    self.view.columns[row.cells.len() - 1]
                } else {
                    column
                };
                let text = printable(self.view.cell(row, column));
                separator.as_ref().map_or_else(|| text.to_string(), |it| text.replace(it, "."))
            }
        }
    }

    fn line(&self, depth: usize, text: impl Fn(Field, usize) -> String) -> String {
        let deepest = if self.view.is_nested { self.view.columns.len() - 1 } else { 0 };
        let cells = self.fields.iter().map(|&(field, width)| match (field, text(field, width)) {
            (_, text) if self.view.separator.is_some() => text,
            (Field::Number(_), text) => format!("{text:>width$}"),
            (Field::Key(_), text) => format!("{:1$}{text:width$}", "", INDENT * deepest),
        });
        let line = Vec::from_iter(cells).join(self.view.separator.as_deref().unwrap_or("  "));
        format!("{:1$}{2}", "", INDENT * depth, line.trim_end())
    }

    pub fn heading(&self) -> String {
        self.line(0, |field, _| match (field, &self.view.separator) {
            (Field::Number(_), Some(separator)) => {
                vec![self.heading_of(field); self.counts.totals().len()].join(separator)
            }
            _ => self.heading_of(field),
        })
    }

    pub fn row(&self, row: &Row) -> String {
        let depth = if self.view.is_nested { row.cells.len() - 1 } else { 0 };
        self.line(depth, |field, _| self.cell(field, row))
    }
}

pub fn write_report(
    profile: &Profile,
    events: &EventCounts,
    view: &View,
    out: &mut impl Write,
) -> io::Result<()> {
    let summary = profile.summary();
    if !view.is_quiet {
        writeln!(out, "# Total Lost Samples: {}", summary.lost)?;
        for cpu in &summary.missed_cpus {
            writeln!(out, "# Not sampled once it came online: CPU {cpu}")?;
        }
        if summary.cut_short > 0 {
            writeln!(out, "# Stacks cut short: {}", summary.cut_short)?;
        }
    }
    for (index, counts) in events.sampled() {
        write_table(&view.subject(index, profile.metadata()), counts, view, usize::MAX, out)?;
    }
    Ok(())
}

pub fn write_table(
    subject: &str,
    counts: &StackCounts,
    view: &View,
    most_rows: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut rows = view.rows(counts);
    rows.truncate(most_rows);
    let columns = Columns::new(view, &rows, counts);
    if !view.is_quiet {
        let mut total = Count::default();
        counts.totals().iter().for_each(|member| total += *member);
        writeln!(out, "#\n# Samples: {} of {subject}", total.samples)?;
        writeln!(out, "# Event count (approx.): {}\n#\n# {}", total.period, columns.heading())?;
        if view.separator.is_none() {
            writeln!(out, "# {}\n#", columns.line(0, |_, width| ".".repeat(width)))?;
        }
    }
    let margin = if view.separator.is_none() { "  " } else { "" };
    for row in &rows {
        writeln!(out, "{margin}{}", columns.row(row))?;
        if view.is_leaf(row) {
            graph::write(row, counts, view, out)?;
        }
    }
    writeln!(out)
}
