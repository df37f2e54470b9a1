//! Turns an SQL statement into the kernel's hist triggers and synthetic events.

mod join;
mod lexer;
mod parser;
mod table;

use std::fmt;

use tracefs::{EventName, Instance, Tracefs};

pub use self::parser::Statement;
use self::parser::{Expression, Selected};
use self::table::Tables;
use crate::error::Context;
use crate::{Error, Result};

/// What to do when a selected value reaches a new maximum, or changes.
#[derive(Debug, Clone)]
pub struct Watch {
    /// The value's name in the statement.
    pub value: String,
    pub on_change: bool,
    pub traces: bool,
    pub snapshots: bool,
    /// Fields of the second event to keep in its table.
    pub saved: Vec<String>,
}

/// One line for one of a buffer's files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub file: String,
    pub line: String,
}

impl Step {
    fn trigger(event: &EventName, parts: &[String], filter: Option<String>) -> Self {
        let filter = filter.map(|filter| format!(" if {filter}")).unwrap_or_default();
        Self { file: event.file("trigger"), line: format!("hist:{}{filter}", parts.join(":")) }
    }
}

/// The steps that a statement amounts to. `name` is that of the synthetic event which a join makes.
pub fn translate(
    tracefs: &Tracefs,
    statement: &Statement,
    name: &str,
    watch: Option<&Watch>,
) -> Result<Vec<Step>> {
    let tables = Tables::of(tracefs, statement)?;
    match (statement.is_join(), watch) {
        (true, _) => join::translate(statement, &tables, name, watch),
        (false, None) => histogram(statement, &tables).map(|step| vec![step]),
        (false, Some(_)) => {
            Err(invalid("-m and -c need a JOIN", "they watch a synthetic event's value"))
        }
    }
}

fn histogram(statement: &Statement, tables: &Tables) -> Result<Step> {
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    for Selected { expression, .. } in &statement.selected {
        let (path, cast) = match expression {
            Expression::Field(path) => (path, None),
            Expression::Cast(path, cast) => (path, Some(cast.to_ascii_lowercase())),
            Expression::Sum(..) => {
                return Err(invalid("a histogram cannot add or subtract", "that needs a JOIN"));
            }
        };
        let column = tables.column(path)?;
        let modifier = match cast.as_deref() {
            None => String::new(),
            Some(_) if !column.is_number() => {
                return Err(invalid(format!("{path} is no number"), "leave out its CAST"));
            }
            Some("_counter_" | "__counter__") => {
                values.push(column.name);
                continue;
            }
            Some("comm" | "execname") if column.name == "common_pid" => ".execname".to_owned(),
            Some("log") => ".log2".to_owned(),
            Some(cast @ ("hex" | "sym" | "sym-offset" | "syscall" | "log2")) => format!(".{cast}"),
            Some(cast) if cast.starts_with("buckets=") => format!(".{cast}"),
            Some(cast) => {
                return Err(invalid(
                    format!("{path} cannot be cast to {cast}"),
                    "the types are hex, sym, sym-offset, syscall, log2, buckets=N, _counter_, and comm for common_pid",
                ));
            }
        };
        keys.push(column.name + &modifier);
    }
    if keys.is_empty() {
        return Err(invalid("a histogram needs a key", "select a field that is no _COUNTER_"));
    }
    let mut parts = vec![format!("keys={}", keys.join(","))];
    parts.extend((!values.is_empty()).then(|| format!("vals={}", values.join(","))));
    let [filter, _] = tables.filters(statement)?;
    Ok(Step::trigger(tables.event(0), &parts, filter))
}

/// Takes every step or none. They last until `reset`. A buffer that does not exist is made.
pub fn apply(tracefs: &Tracefs, buffer: Option<&str>, steps: &[Step]) -> Result<()> {
    tracefs.check_writable()?;
    let Some(name) = buffer else { return take_steps(tracefs, &tracefs.top(), steps) };
    if let Ok(instance) = tracefs.instance(name) {
        return take_steps(tracefs, &instance, steps);
    }
    std::fs::create_dir(tracefs.root().join("instances").join(name))
        .with_context(|| format!("cannot make the instance {name}"))?;
    let instance = tracefs.instance(name)?;
    take_steps(tracefs, &instance, steps).inspect_err(|_| drop(instance.clone().remove()))
}

fn take_steps(tracefs: &Tracefs, buffer: &Instance, steps: &[Step]) -> Result<()> {
    if let Some(holder) = tracefs.holder(buffer) {
        return Err(holder.refusal("the buffer").into());
    }
    if let Some(step) = steps.iter().find(|step| !buffer.has(&step.file)) {
        return Err(Error::Refused(format!(
            "this kernel has no {}\n  rebuild it with CONFIG_HIST_TRIGGERS=y and CONFIG_SYNTH_EVENTS=y",
            step.file
        )));
    }
    // A trigger that reads times sets the buffer's clock, and removing it does not set that back.
    let clock = buffer.clock()?;
    for (index, step) in steps.iter().enumerate() {
        if let Err(error) = buffer.append(&step.file, &step.line) {
            for taken in steps[..index].iter().rev() {
                buffer.append(&taken.file, &format!("!{}", taken.line))?;
            }
            if buffer.clock()? != clock {
                buffer.write("trace_clock", &clock)?;
            }
            return Err(error.into());
        }
    }
    Ok(())
}

fn invalid(problem: impl fmt::Display, remedy: impl fmt::Display) -> Error {
    Error::Invalid(format!("{problem}\n  {remedy}"))
}
