//! What a table of overheads shows, for `report` and `top` alike.

mod collector;
mod fields;
mod graph;
mod json;
mod text;

use std::cmp::Ordering;

use trace_perf::report::{self, Column, Direction, Row, StackCounts, percent};
use trace_perf::{Event, Group, Metadata};

pub use collector::{Collector, ParentPattern, missing_for};
pub use fields::{Field, FieldList, Number, heading_of, parse_column};
pub use graph::GraphOptions;
pub use json::write_as_json;
pub(super) use text::Columns;
pub use text::{write_report, write_table};

#[derive(Default)]
pub struct View {
    /// What tells rows apart.
    pub columns: Vec<Column>,
    /// The numbers that follow the overheads.
    pub more_numbers: Vec<Number>,
    /// All that is shown, if not the overheads, `more_numbers` and `columns`.
    pub fields: Vec<Field>,
    /// What rows are sorted by, ahead of their overhead.
    pub order: Vec<Field>,
    pub children: bool,
    pub has_stacks: bool,
    /// Whether each column subdivides the rows of the one before.
    pub is_nested: bool,
    /// The events that share a table.
    pub groups: Vec<Group>,
    pub least_percent: f64,
    pub graph: GraphOptions,
    /// What stands between cells that are not aligned.
    pub separator: Option<String>,
    /// Whether the lines that begin with `#` are left out.
    pub is_quiet: bool,
}

impl View {
    /// Drops what needs call stacks if there are none.
    pub fn fit(&mut self, metadata: &Metadata) {
        self.has_stacks = metadata.events.iter().any(Event::has_stacks);
        self.children &= self.has_stacks;
    }

    /// Gives each group one table. Without groups, all events are taken for one.
    pub fn join_groups(&mut self, metadata: &Metadata) {
        let groups = metadata.details.groups.iter();
        self.groups =
            groups.filter(|group| group.events.end <= metadata.events.len()).cloned().collect();
        let count =
            metadata.events.iter().rposition(|event| !event.is_dummy()).map_or(0, |last| last + 1);
        if self.groups.is_empty() && count > 1 {
            self.groups.push(Group { name: None, events: 0..count });
        }
    }

    fn group_led_by(&self, event: usize) -> Option<&Group> {
        self.groups.iter().find(|group| group.events.start == event)
    }

    /// Such as `event 'cycles'`.
    pub fn subject(&self, event: usize, metadata: &Metadata) -> String {
        let subject = match self.group_led_by(event) {
            Some(group) => {
                let members = super::header::members(group, metadata).join(", ");
                format!(
                    "events '{} {{ {members} }}'",
                    group.name.as_deref().unwrap_or("anon group")
                )
            }
            None => format!("event '{}'", metadata.events[event].name),
        };
        crate::safe::printable(&subject).into_owned()
    }

    pub fn rows(&self, counts: &StackCounts) -> Vec<Row> {
        let mut rows = match self.is_nested {
            true => report::nested_rows(counts, &self.columns),
            false => report::rows(counts, &self.columns, self.children),
        };
        rows.retain(|row| percent(row.total.period, counts.total().period) >= self.least_percent);
        if !self.is_nested && !self.order.is_empty() {
            rows.sort_by(|a, b| self.compare(a, b, counts));
        }
        rows
    }

    /// Numbers fall, and keys rise.
    fn compare(&self, a: &Row, b: &Row, counts: &StackCounts) -> Ordering {
        let mut orders = self.order.iter().map(|field| match *field {
            Field::Number(number) => number.of(b, counts, 0).cmp(&number.of(a, counts, 0)),
            Field::Key(column) => {
                let [a, b] = [a, b].map(|row| self.cell(row, column));
                let id = |cell: &str| cell.split(':').next()?.parse::<i64>().ok();
                id(a).cmp(&id(b)).then(a.cmp(b))
            }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn cell<'a>(&self, row: &'a Row, column: Column) -> &'a str {
        let mut cells = self.columns.iter().zip(&row.cells);
        cells.find(|(own, _)| **own == column).map_or("", |(_, cell)| cell)
    }

    /// Whether no rows lie below this one, but only its call graph.
    pub(super) fn is_leaf(&self, row: &Row) -> bool {
        row.cells.len() == self.columns.len()
    }

    /// `None` if no call graphs are shown.
    pub fn direction(&self) -> Option<Direction> {
        let usual = if self.children { Direction::TopDown } else { Direction::Callers };
        self.graph.direction(usual).filter(|_| self.has_stacks)
    }

    /// What is shown, from the left.
    fn shown(&self) -> Vec<Field> {
        if !self.fields.is_empty() {
            return self.fields.clone();
        }
        let overheads =
            self.children.then_some(Number::Children).into_iter().chain([Number::Overhead]);
        let numbers = overheads.chain(self.more_numbers.iter().copied()).map(Field::Number);
        numbers.chain(self.columns.iter().copied().map(Field::Key)).collect()
    }
}
