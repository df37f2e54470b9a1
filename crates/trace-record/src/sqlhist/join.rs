//! A join: the first event's trigger keeps values, and the second's raises a synthetic event.

use super::parser::{Expression, Selected, Statement};
use super::table::{Column, Tables, Type};
use super::{Step, Watch, invalid};
use crate::Result;

pub(super) fn translate(
    statement: &Statement,
    tables: &Tables,
    name: &str,
    watch: Option<&Watch>,
) -> Result<Vec<Step>> {
    let mut join = Join { tables, name, variables: [Vec::new(), Vec::new()], fields: Vec::new() };
    statement.selected.iter().try_for_each(|selected| join.select(selected))?;
    let [start_keys, end_keys] = keys(statement, tables)?;
    let actions = join.actions(watch)?;
    let [start_filter, end_filter] = tables.filters(statement)?;
    let [mut start, mut end] = join.variables.map(|all| vec![all.join(",")]);
    if start[0].is_empty() {
        // The second trigger fires only where it finds a variable of the first.
        start[0] = format!("__{name}_began=common_pid");
        end[0] += &format!(",__{name}_matched=$__{name}_began");
    }
    start.insert(0, start_keys);
    end.insert(0, end_keys);
    end.extend(actions);
    let fields = Vec::from_iter(join.fields.iter().map(|(label, kind)| match kind {
        Type::Number { name, .. } => format!("{name} {label}"),
        Type::Text(Some(size)) => format!("char {label}[{size}]"),
        Type::Text(None) => format!("char {label}[]"),
        Type::Stack => format!("unsigned long {label}[]"),
    }));
    Ok(vec![
        Step { file: "synthetic_events".to_owned(), line: format!("{name} {}", fields.join("; ")) },
        Step::trigger(tables.event(0), &start, start_filter),
        Step::trigger(tables.event(1), &end, end_filter),
    ])
}

/// Each event's `keys=`.
fn keys(statement: &Statement, tables: &Tables) -> Result<[String; 2]> {
    let mut keys = [Vec::new(), Vec::new()];
    for [first, second] in &statement.matches {
        let (one, other) = (tables.column(first)?, tables.column(second)?);
        if one.side == other.side {
            return Err(invalid(
                format!("{first} and {second} are of one event"),
                "ON takes a field of each",
            ));
        }
        let is_alike = match (&one.kind, &other.kind) {
            (Type::Number { size, .. }, Type::Number { size: other, .. }) => size == other,
            (one, other) => one == other,
        };
        if !is_alike {
            return Err(invalid(
                format!("{first} and {second} differ in type"),
                "the kernel cannot match them",
            ));
        }
        [one, other].into_iter().for_each(|column| keys[column.side].push(column.name));
    }
    Ok(keys.map(|names| format!("keys={}", names.join(","))))
}

struct Join<'a> {
    tables: &'a Tables,
    /// The kernel finds a variable by its name alone, so each holds the synthetic event's.
    name: &'a str,
    /// Each trigger's assignments.
    variables: [Vec<String>; 2],
    fields: Vec<(String, Type)>,
}

impl Join<'_> {
    fn select(&mut self, Selected { expression, label }: &Selected) -> Result<()> {
        let (value, kind, own_name) = match expression {
            Expression::Field(path) => match path.to_ascii_lowercase().split_once("_delta") {
                Some(("timestamp", unit @ ("" | "_usecs"))) => {
                    let time = |side| self.tables.column_of(side, &format!("timestamp{unit}"));
                    let [end, start] =
                        [time(1)?, time(0)?].map(|it| it.expect("every event has a time"));
                    (self.sum(&end, "-", &start)?, end.kind, Some("delta"))
                }
                _ => {
                    let column = self.tables.column(path)?;
                    (self.operand(&column), column.kind, path.rsplit('.').next())
                }
            },
            Expression::Sum(first, sign, second) => {
                let (first, second) = (self.tables.column(first)?, self.tables.column(second)?);
                (self.sum(&first, sign, &second)?, first.kind, None)
            }
            Expression::Cast(path, _) => {
                return Err(invalid(
                    format!("{path} cannot be cast in a JOIN"),
                    "cast it in a histogram of the new event",
                ));
            }
        };
        let label = (label.as_deref().or(own_name).filter(|label| !label.contains('.')))
            .ok_or_else(|| invalid("a sum or difference needs a plain name", "add AS NAME"))?;
        if self.fields.iter().any(|(other, _)| other == label) || label.starts_with("common_") {
            let problem = format!("the new event already has a field {label}");
            return Err(invalid(problem, "give it another name with AS"));
        }
        self.variables[1].push(format!("{}={value}", self.variable(label)));
        self.fields.push((label.to_owned(), kind));
        Ok(())
    }

    fn variable(&self, label: &str) -> String {
        format!("__{}_{label}", self.name)
    }

    /// How the second trigger reads `column`.
    fn operand(&mut self, column: &Column) -> String {
        if column.side == 1 {
            return column.name.clone();
        }
        // No label starts with a digit.
        let variable = self.variable(&self.variables[0].len().to_string());
        self.variables[0].push(format!("{variable}={}", column.name));
        format!("${variable}")
    }

    fn sum(&mut self, first: &Column, sign: &str, second: &Column) -> Result<String> {
        if let Some(column) = [first, second].into_iter().find(|column| !column.is_number()) {
            return Err(invalid(format!("{} is no number", column.name), "select it by itself"));
        }
        Ok(format!("{}{sign}{}", self.operand(first), self.operand(second)))
    }

    fn actions(&self, watch: Option<&Watch>) -> Result<Vec<String>> {
        let values = self.fields.iter().map(|(label, _)| format!(",${}", self.variable(label)));
        let trace = format!("trace({}{})", self.name, String::from_iter(values));
        let Some(watch) = watch else {
            let start = self.tables.event(0);
            return Ok(vec![format!("onmatch({}.{}).{trace}", start.system, start.name)]);
        };
        let numbers = self.fields.iter().filter(|(_, kind)| matches!(kind, Type::Number { .. }));
        let numbers = Vec::from_iter(numbers.map(|(label, _)| label.as_str()));
        if !numbers.contains(&watch.value.as_str()) {
            let problem = format!("the statement selects no number called {}", watch.value);
            return Err(invalid(problem, format!("it has: {}", numbers.join(", "))));
        }
        for field in &watch.saved {
            self.tables.column_of(1, field)?.ok_or_else(|| {
                invalid(
                    format!("{} has no field {field}", self.tables.event(1)),
                    "-S saves fields of the second event",
                )
            })?;
        }
        // The event comes before the snapshot, so that the snapshot holds it.
        let actions = [
            (!watch.saved.is_empty()).then(|| format!("save({})", watch.saved.join(","))),
            watch.traces.then_some(trace),
            watch.snapshots.then(|| "snapshot()".to_owned()),
        ];
        let handler = if watch.on_change { "onchange" } else { "onmax" };
        let variable = self.variable(&watch.value);
        Ok(actions
            .iter()
            .flatten()
            .map(|action| format!("{handler}(${variable}).{action}"))
            .collect())
    }
}
