//! The rows of several profiles side by side, as `perf diff` joins them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::{Column, StackCounts, percent, rows};
use crate::{Event, UNKNOWN};

/// What is worked out from a row's periods in the baseline and in another file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compute {
    Delta,
    /// [`Self::Delta`], sorted by its size.
    DeltaAbs,
    Ratio,
    /// The weights of the baseline and of the other file.
    WeightedDiff(i64, i64),
}

/// One event in all the files.
#[derive(Debug)]
pub struct DiffTable {
    /// Each file's sum of periods.
    pub totals: Vec<u64>,
    /// What the baseline's own column is a share of.
    pub baseline_total: u64,
    pub rows: Vec<DiffRow>,
}

#[derive(Debug)]
pub struct DiffRow {
    pub cells: Vec<String>,
    /// For each file, the period if it has the row.
    pub periods: Vec<Option<u64>>,
}

/// The place of `event` among another file's. A tracepoint's number differs from boot to boot.
pub fn counterpart(event: &Event, others: &[Event]) -> Option<usize> {
    let is_alike = |other: &Event| {
        !event.is_tracepoint()
            && (event.attr.kind, event.attr.config) == (other.attr.kind, other.attr.config)
    };
    let named = others.iter().position(|other| other.name == event.name);
    named.or_else(|| others.iter().position(is_alike))
}

impl DiffTable {
    /// The first file is the baseline; `None` stands for one that lacks the event.
    pub fn join(files: &[Option<&StackCounts>], columns: &[Column]) -> Self {
        let mut joined = BTreeMap::<_, Vec<Option<u64>>>::new();
        for (index, counts) in files.iter().enumerate() {
            for mut row in counts.iter().flat_map(|counts| rows(counts, columns, false)) {
                // An address means nothing in another build, so nameless code is one row.
                let is_nameless = row.site.symbol.as_ref().is_none_or(|name| name.contains("+0x"));
                for (cell, _) in (row.cells.iter_mut().zip(columns))
                    .filter(|(_, column)| is_nameless && **column == Column::Symbol)
                {
                    *cell = format!("[{}] {UNKNOWN}", if row.site.kernel { 'k' } else { '.' });
                }
                let periods = joined.entry(row.cells).or_insert_with(|| vec![None; files.len()]);
                periods[index] = Some(periods[index].unwrap_or(0).saturating_add(row.own.period));
            }
        }
        let totals =
            Vec::from_iter(files.iter().map(|counts| counts.map_or(0, |it| it.total().period)));
        Self {
            baseline_total: totals[0],
            totals,
            rows: joined.into_iter().map(|(cells, periods)| DiffRow { cells, periods }).collect(),
        }
    }

    /// Drops the rows that are not in the baseline and in another file.
    /// As in perf, they also leave the baseline's own column, though not the computed ones.
    pub fn keep_matched(&mut self) {
        let is_unmatched = |row: &mut DiffRow| {
            row.periods[0].is_none() || row.periods[1..].iter().all(Option::is_none)
        };
        for dropped in self.rows.extract_if(.., is_unmatched) {
            self.baseline_total =
                self.baseline_total.saturating_sub(dropped.periods[0].unwrap_or(0));
        }
    }

    pub fn share(&self, row: &DiffRow, file: usize) -> f64 {
        percent(row.periods[file].unwrap_or(0), self.totals[file])
    }

    /// `None` if the file lacks the row, or if the baseline does and is needed.
    pub fn value(&self, row: &DiffRow, file: usize, compute: Compute) -> Option<f64> {
        let period = row.periods[file]? as f64;
        Some(match compute {
            Compute::Delta | Compute::DeltaAbs => self.share(row, file) - self.share(row, 0),
            Compute::Ratio => period / row.periods[0]?.max(1) as f64,
            Compute::WeightedDiff(old, new) => {
                period * new as f64 - row.periods[0]? as f64 * old as f64
            }
        })
    }

    /// Sorts by the column of file number `first`, then by the baseline and the other columns.
    pub fn sort(&mut self, compute: Compute, first: usize) {
        let mut rows = std::mem::take(&mut self.rows);
        let key = |row: &DiffRow, file: usize| match (file, self.value(row, file, compute)) {
            (0, _) => (true, row.periods[0].map(|period| period as f64)),
            (_, value) if compute == Compute::DeltaAbs => (value.is_some(), value.map(f64::abs)),
            (_, value) => (row.periods[file].is_some(), value),
        };
        rows.sort_by(|a, b| {
            let by = |file| key(b, file).partial_cmp(&key(a, file)).unwrap_or(Ordering::Equal);
            (0..self.totals.len()).fold(by(first), |order, file| order.then_with(|| by(file)))
        });
        self.rows = rows;
    }
}
