//! Decides how one use of a table in a query is read, and tells SQLite what that costs.

use std::cell::Cell;

use rusqlite::Result;
use rusqlite::fallible_streaming_iterator::FallibleStreamingIterator;
use rusqlite::types::ValueRef;
use rusqlite::vtab::{Filters, IndexConstraintOp, IndexInfo};

use super::catalog::{Catalog, Content, Entry, Extent};
use super::scan::{COMM, CPU, PID, TS};
use crate::formats::model::ModelTable;
use crate::formats::table::Type;

/// A comparison of a column with a value that SQLite gives when reading begins. SQLite tests each
/// row again, so a term may let too many pass.
pub struct Term {
    pub column: usize,
    pub test: Test,
    /// Otherwise the value may be another for each row of a join. A list counts as one.
    is_literal: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Equal,
    AtLeast,
    AtMost,
    /// Only for an event's `cpu`.
    In,
}

#[derive(PartialEq, Eq)]
pub enum Order {
    Any,
    Earliest,
    Latest,
    /// By an event's `cpu`, `pid` and `comm`: each one's place, and whether it descends.
    Tallied(Vec<(usize, bool)>),
}

pub struct Plan {
    pub terms: Vec<Term>,
    /// What the literal terms leave.
    pub extent: Extent,
    pub order: Order,
    used_columns: u64,
    pub has_run: Cell<bool>,
}

impl Plan {
    pub fn choose(catalog: &Catalog, entry: &Entry, info: &mut IndexInfo) -> Result<Self> {
        let is_events = matches!(entry.content, Content::Events(_));
        let (mut terms, mut extent) = (Vec::new(), catalog.whole.clone());
        let constraints = info.constraints().enumerate().filter(|(_, it)| it.is_usable());
        let constraints =
            constraints.map(|(index, it)| (index, it.column() as usize, it.operator()));
        for (index, column, operator) in Vec::from_iter(constraints) {
            let Some(compared) = entry.schema.columns.get(column) else { continue };
            let Some(mut test) = test_of(&operator) else { continue };
            // A text column would compare a number from a join as text.
            let is_text = compared.kind == Type::Text || compared.is_list;
            if info.collation(index)? != "BINARY" || is_text && test != Test::Equal {
                continue;
            }
            if info.is_in_constraint(index)? {
                // Taken one value at a time, a list would be a scan for each.
                if !(is_events && column == CPU) {
                    continue;
                }
                info.set_in_constraint(index, true)?;
                test = Test::In;
            }
            let value = info.rhs_value(index)?;
            if let Some(ValueRef::Real(time)) = value
                && compared.name == "ts"
                && time.fract() != 0.0
            {
                catalog.note(format!("ts counts nanoseconds\n  for {time} s, write {time}e9"));
            }
            let term = Term { column, test, is_literal: value.is_some() || test == Test::In };
            if let Some(value) = value.filter(|_| is_events) {
                term.narrow(&mut extent, value);
            }
            terms.push(term);
            info.constraint_usage(index).set_argv_index(terms.len() as i32);
        }
        let (used_columns, has_run) = (info.col_used(), Cell::new(false));
        let mut plan = Self { terms, extent, order: Order::Any, used_columns, has_run };
        plan.order = plan.order_for(entry, info);
        info.set_order_by_consumed(plan.order != Order::Any);
        plan.estimate(entry, info);
        Ok(plan)
    }

    pub fn uses(&self, column: usize) -> bool {
        self.used_columns >> column.min(63) & 1 == 1
    }

    /// Whether equal rows may come as one. SQLite has one bit for all columns from the 64th on.
    pub fn is_weighted(&self, entry: &Entry) -> bool {
        entry.weight_column() < 63 && self.uses(entry.weight_column())
    }

    /// The terms whose values may change from one reading to the next.
    pub fn join_terms(&self) -> impl Iterator<Item = &Term> + Clone {
        self.terms.iter().filter(|term| !term.is_literal)
    }

    /// What the terms leave of a table of events, now that their values are known.
    pub fn extent_for(&self, values: &Filters<'_>) -> Result<Extent> {
        let mut extent = self.extent.clone();
        for (index, (term, value)) in self.terms.iter().zip(values.iter()).enumerate() {
            if term.test != Test::In {
                term.narrow(&mut extent, value);
                continue;
            }
            let (mut list, mut cpus) = (values.in_values(index)?, Vec::new());
            while let Some(value) = list.next()? {
                cpus.push(value.get_raw().as_i64().ok());
            }
            extent.cpus.retain(|&cpu| cpus.contains(&Some(cpu.into())) || cpus.contains(&None));
        }
        Ok(extent)
    }

    fn order_for(&self, entry: &Entry, info: &IndexInfo) -> Order {
        let order = info.order_bys().map(|term| (term.column() as usize, term.is_order_by_desc()));
        let order = Vec::from_iter(order);
        let columns = &entry.schema.columns;
        let is_events = matches!(entry.content, Content::Events(_));
        let is_joined = self.join_terms().next().is_some();
        let is_tallied = |column| [CPU, PID, COMM].contains(&column);
        match order[..] {
            [] if !self.is_weighted(entry) => Order::Any,
            [(TS, false)] if columns[TS].name == "ts" => Order::Earliest,
            // A trace cannot be read backwards, but the copy that a join needs anyway can.
            [(TS, true)] if columns[TS].name == "ts" && is_joined => Order::Latest,
            _ if is_events
                && !is_joined
                && self.terms.iter().all(|term| term.test != Test::In)
                && order.iter().all(|&(column, _)| is_tallied(column))
                && (0..=columns.len()).all(|column| is_tallied(column) || !self.uses(column)) =>
            {
                Order::Tallied(order)
            }
            _ => Order::Any,
        }
    }

    /// Guesses that only have to rank the orders of a join. A literal leaves the cost as it is, so
    /// that the sides of an `OR` share one scan.
    fn estimate(&self, entry: &Entry, info: &mut IndexInfo) {
        let (all_rows, lookup_cost) = match entry.content {
            Content::Model(ModelTable::Threads | ModelTable::Losses) => (1e3, 1.0),
            Content::Model(_) => (1e6, 1.0),
            // It takes a copy, which the outer table of a join does not.
            Content::Events(_) => (1e6, 4.0),
        };
        let share = |term: &Term| {
            let bounds =
                |test| self.join_terms().any(|it| (it.column, it.test) == (term.column, test));
            match term.test {
                Test::Equal if entry.schema.columns[term.column].name == "cpu" => 0.25,
                Test::Equal => 1e-3,
                _ if bounds(Test::AtLeast) && bounds(Test::AtMost) => 0.02,
                _ => 0.3,
            }
        };
        let rows =
            self.join_terms().map(share).fold(all_rows, |rows: f64, share| rows * share).max(1.0);
        let literals = self.terms.iter().filter(|term| term.is_literal).count();
        info.set_estimated_cost(if rows < all_rows { rows * lookup_cost } else { rows });
        info.set_estimated_rows((rows / (1 + 3 * literals) as f64).ceil() as i64);
    }
}

impl Term {
    fn narrow(&self, extent: &mut Extent, value: ValueRef<'_>) {
        let (floor, ceiling) = match value {
            ValueRef::Integer(number) => (number.max(0) as u64, number.max(0) as u64),
            ValueRef::Real(number) => (number.floor() as u64, number.ceil() as u64),
            _ => return,
        };
        let least = if self.test == Test::AtMost { 0 } else { floor };
        let most = if self.test == Test::AtLeast { u64::MAX } else { ceiling };
        match self.column {
            TS => extent.times = least.max(*extent.times.start())..=most.min(*extent.times.end()),
            CPU => extent.cpus.retain(|&cpu| (least..=most).contains(&cpu.into())),
            _ => {}
        }
    }
}

fn test_of(operator: &IndexConstraintOp) -> Option<Test> {
    use IndexConstraintOp as Op;
    match operator {
        Op::SQLITE_INDEX_CONSTRAINT_EQ => Some(Test::Equal),
        Op::SQLITE_INDEX_CONSTRAINT_GT | Op::SQLITE_INDEX_CONSTRAINT_GE => Some(Test::AtLeast),
        Op::SQLITE_INDEX_CONSTRAINT_LT | Op::SQLITE_INDEX_CONSTRAINT_LE => Some(Test::AtMost),
        _ => None,
    }
}
