//! Folds a stream of steps into few rows.
//!
//! Whatever is folded or skipped, the rows keep the order of time, and their steps and durations
//! add up to those of the input.

use std::cmp::Reverse;

use super::row::{Row, RowKind};

/// The longest loop body that is looked for.
const LONGEST_LOOP: usize = 128;
/// Rows at either end of a chain that are shown however quick they are.
const ENDS: usize = 4;

pub(super) struct Folder {
    rows: Vec<Row>,
    /// The latest step, which may yet repeat.
    run: Option<Row>,
    line_limit: usize,
}

impl Folder {
    pub(super) fn new(line_limit: usize) -> Self {
        Self { rows: Vec::new(), run: None, line_limit }
    }

    pub(super) fn push(&mut self, step: Row) {
        match &mut self.run {
            Some(run) if run.key == step.key => {
                run.count += step.count;
                run.add_time(&step);
            }
            _ => {
                if let Some(run) = self.run.replace(step) {
                    self.append(run);
                }
            }
        }
    }

    pub(super) fn finish(mut self) -> Vec<Row> {
        if let Some(run) = self.run.take() {
            self.append(run);
        }
        shorten(self.rows, self.line_limit)
    }

    fn append(&mut self, row: Row) {
        self.rows.push(row);
        self.fold_tail();
        let roomy_limit = self.line_limit.saturating_mul(4).max(2048);
        if self.rows.len() > roomy_limit.saturating_mul(2) {
            // The latest rows may be the first rounds of a loop.
            let recent = self.rows.split_off(self.rows.len() - 2 * LONGEST_LOOP);
            self.rows = shorten(std::mem::take(&mut self.rows), roomy_limit);
            self.rows.extend(recent);
        }
    }

    /// Folds the latest rows if they are another round of a loop, or repeat the rows before them.
    fn fold_tail(&mut self) {
        let count = self.rows.len();
        let is_step = |row: &&Row| matches!(row.kind, RowKind::Step(_));
        let steps = self.rows.iter().rev().take(2 * LONGEST_LOOP).take_while(is_step).count();
        let (before, tail) = self.rows.split_at(count - steps);
        let period = match before.last().map(|row| &row.kind) {
            Some(RowKind::Loop(body)) if same_steps(body, tail) => steps,
            _ => {
                let repeats = |&period: &usize| {
                    let (first, second) = tail[steps - 2 * period..].split_at(period);
                    same_steps(first, second)
                };
                let Some(period) = (2..=steps / 2).find(repeats) else { return };
                let body: Vec<_> = self.rows.drain(count - 2 * period..count - period).collect();
                self.rows.insert(count - 2 * period, first_round(body));
                period
            }
        };
        let round = self.rows.split_off(self.rows.len() - period);
        if let Some(repeated) = self.rows.last_mut() {
            add_round(repeated, &round);
        }
    }
}

fn same_steps(first: &[Row], second: &[Row]) -> bool {
    first.len() == second.len() && first.iter().zip(second).all(|(a, b)| a.key == b.key)
}

fn first_round(body: Vec<Row>) -> Row {
    let mut row = Row::new(RowKind::Loop(Vec::new()), body.first().map_or(0, |row| row.start_ns));
    body.iter().for_each(|step| row.add_time(step));
    row.kind = RowKind::Loop(body);
    row
}

fn add_round(repeated: &mut Row, round: &[Row]) {
    repeated.count += 1;
    round.iter().for_each(|step| repeated.add_time(step));
    if let RowKind::Loop(body) = &mut repeated.kind {
        for (total, step) in body.iter_mut().zip(round) {
            total.count += step.count;
            total.add_time(step);
        }
    }
}

/// Keeps both ends, then the longest rows, each with the step that ended it.
fn shorten(rows: Vec<Row>, line_limit: usize) -> Vec<Row> {
    if rows.iter().map(Row::lines).sum::<usize>() <= line_limit {
        return rows;
    }
    let mut by_length: Vec<usize> = (0..rows.len()).collect();
    by_length.sort_by_key(|&index| Reverse(rows[index].duration_ns));
    let ends = (0..ENDS.min(rows.len())).flat_map(|index| [index, rows.len() - 1 - index]);
    let longest = by_length.into_iter().flat_map(|index| [index, index + 1]);

    let mut kept = vec![false; rows.len()];
    // With nothing kept, one line stands for all the rows.
    let mut lines = 1;
    for index in ends.chain(longest) {
        let Some(row) = rows.get(index) else { continue };
        if kept[index] || matches!(row.kind, RowKind::Skipped) {
            continue;
        }
        let neighbours = [index.wrapping_sub(1), index + 1];
        let skips_beside = neighbours.iter().filter(|&&at| kept.get(at) == Some(&false)).count();
        let needed = lines + row.lines() + skips_beside - 1;
        if needed <= line_limit {
            (kept[index], lines) = (true, needed);
        }
    }

    let mut short: Vec<Row> = Vec::new();
    for (row, kept) in rows.into_iter().zip(kept) {
        if kept {
            short.push(row);
        } else if let Some(skipped @ Row { kind: RowKind::Skipped, .. }) = short.last_mut() {
            skipped.count += row.steps();
            skipped.add_time(&row);
        } else {
            short.push(Row { count: row.steps(), kind: RowKind::Skipped, ..row });
        }
    }
    short
}
