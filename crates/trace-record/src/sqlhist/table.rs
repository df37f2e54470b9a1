//! Looks up a statement's events and fields.

use trace_format::format::{Abi, EventFormat, Field, FieldKind};
use tracefs::{EventName, Tracefs};

use super::invalid;
use super::parser::{Piece, Source, Statement};
use crate::Result;
use crate::error::Context;

/// The types that a synthetic event takes by these names. Any other goes by its size and sign.
const NAMED_TYPES: [&str; 9] = [
    "char",
    "unsigned char",
    "int",
    "unsigned int",
    "long",
    "unsigned long",
    "bool",
    "pid_t",
    "gfp_t",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Type {
    Number {
        name: String,
        size: usize,
    },
    /// With its size, unless that varies.
    Text(Option<usize>),
    Stack,
}

/// A field of one of the events.
#[derive(Debug, Clone)]
pub(super) struct Column {
    /// 0 for the first event.
    pub side: usize,
    /// As a trigger calls it.
    pub name: String,
    pub kind: Type,
}

impl Column {
    pub fn is_number(&self) -> bool {
        matches!(self.kind, Type::Number { .. })
    }
}

struct Table {
    event: EventName,
    alias: Option<String>,
    format: EventFormat,
}

pub(super) struct Tables(Vec<Table>);

impl Tables {
    pub fn of(tracefs: &Tracefs, statement: &Statement) -> Result<Self> {
        statement
            .sources
            .iter()
            .map(|source| Table::find(tracefs, source))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn event(&self, side: usize) -> &EventName {
        &self.0[side].event
    }

    /// `path` is a field's name, after its event's or that event's alias where it needs one.
    pub fn column(&self, path: &str) -> Result<Column> {
        let (owner, name) = path.rsplit_once('.').unwrap_or(("", path));
        let sides = |is_meant: &dyn Fn(&Table) -> bool| {
            Vec::from_iter((0..self.0.len()).filter(|&side| is_meant(&self.0[side])))
        };
        let mut meant = sides(&|table| table.alias.as_deref() == Some(owner));
        if meant.is_empty() {
            meant = sides(&|Table { event, .. }| {
                ["", &event.name, &format!("{}.{}", event.system, event.name)].contains(&owner)
            });
        }
        let Some(&first) = meant.first() else {
            return Err(invalid(
                format!("{owner} is no event of the statement"),
                "name it after FROM or JOIN",
            ));
        };
        let mut found = meant.iter().filter_map(|&side| self.column_of(side, name).transpose());
        match (found.next(), found.next()) {
            (Some(column), None) => column,
            (Some(_), Some(_)) => Err(invalid(
                format!("{path} may be of either event"),
                "give the events aliases with AS, and write ALIAS.FIELD",
            )),
            (None, _) => {
                let Table { event, format, .. } = &self.0[first];
                let known = Vec::from_iter(format.fields().iter().map(Field::name)).join(", ");
                Err(invalid(
                    format!("{event} has no field {name}"),
                    format!(
                        "it has: {known}, common_pid, common_cpu, TIMESTAMP, TIMESTAMP_USECS, STACKTRACE"
                    ),
                ))
            }
        }
    }

    pub fn column_of(&self, side: usize, name: &str) -> Result<Option<Column>> {
        let number = |name: &str, size| Type::Number { name: name.to_owned(), size };
        let format = &self.0[side].format;
        let field =
            format.fields().iter().chain(format.common_fields()).find(|it| it.name() == name);
        let (name, kind) = match (field, name.to_ascii_lowercase().as_str()) {
            (Some(field), _) => (name, type_of(field)?),
            (None, "timestamp" | "common_timestamp") => ("common_timestamp", number("u64", 8)),
            (None, "timestamp_usecs") => ("common_timestamp.usecs", number("u64", 8)),
            (None, "stacktrace") => ("common_stacktrace", Type::Stack),
            (None, "common_cpu") => ("common_cpu", number("unsigned int", 4)),
            (None, _) => return Ok(None),
        };
        Ok(Some(Column { side, name: name.to_owned(), kind }))
    }

    /// Each event's filter.
    pub fn filters(&self, statement: &Statement) -> Result<[Option<String>; 2]> {
        let mut filters = [Vec::new(), Vec::new()];
        for condition in &statement.conditions {
            let (mut text, mut own_side) = (String::new(), None);
            for piece in condition {
                let (field, operator, value, is_text) = match piece {
                    Piece::Sign(sign) => {
                        text += sign;
                        continue;
                    }
                    Piece::Test { field, operator, value, is_text } => {
                        (field, operator, value, *is_text)
                    }
                };
                let Column { side, name, kind } = self.column(field)?;
                if *own_side.get_or_insert(side) != side {
                    return Err(invalid(
                        "one condition tests both events",
                        "each event is filtered by itself, so only an outermost && may join their tests",
                    ));
                }
                check_test(field, &name, &kind, operator, is_text)?;
                text += &format!("{name} {operator} {value}");
            }
            let needs_parentheses =
                matches!(condition[..], [_, _, ..]) && statement.conditions.len() > 1;
            filters[own_side.unwrap_or(0)].push(if needs_parentheses {
                format!("({text})")
            } else {
                text
            });
        }
        Ok(filters.map(|all| Some(all.join(" && ")).filter(|text| !text.is_empty())))
    }
}

fn check_test(path: &str, name: &str, kind: &Type, operator: &str, is_text: bool) -> Result<()> {
    let remedy = match kind {
        Type::Stack => "the kernel cannot filter by stack",
        _ if name.starts_with("common_timestamp") => "the kernel cannot filter by time",
        Type::Text(_) if !is_text || !["==", "!=", "~"].contains(&operator) => {
            "it is a text: use ==, != or ~, and quotes"
        }
        Type::Number { .. } if is_text || operator == "~" => "it is a number",
        _ => return Ok(()),
    };
    Err(invalid(format!("{path} cannot be tested so"), remedy))
}

fn type_of(field: &Field) -> Result<Type> {
    let (declared, size) = (field.type_name(), field.size());
    match field.kind() {
        FieldKind::String => {
            Ok(Type::Text(Some(size).filter(|&size| !field.is_dynamic() && size > 0)))
        }
        FieldKind::Array if field.is_dynamic() && declared.contains("long") => Ok(Type::Stack),
        FieldKind::Integer | FieldKind::Bool | FieldKind::Enum => {
            let by_size = format!("{}{}", if field.is_signed() { 's' } else { 'u' }, size * 8);
            let name = if NAMED_TYPES.contains(&declared) { declared.to_owned() } else { by_size };
            Ok(Type::Number { name, size })
        }
        _ => Err(invalid(
            format!("{} is neither a number nor a text", field.name()),
            "a trigger cannot use it",
        )),
    }
}

impl Table {
    /// A copy of the `events` folder has no list of events, so the folders are searched.
    fn find(tracefs: &Tracefs, source: &Source) -> Result<Self> {
        let top = tracefs.top();
        let (systems, name) = match source.event.split_once('.') {
            Some((system, name)) => (vec![system.to_owned()], name),
            None => (tracefs.systems()?, source.event.as_str()),
        };
        let events = systems.iter().map(|system| EventName::new(system, name));
        let mut events = events.filter(|event| top.has(&event.file("format")));
        let event = match (events.next(), events.next()) {
            (Some(event), None) => event,
            (Some(one), Some(other)) => {
                let remedy = format!("write {}.{name} or {}.{name}", one.system, other.system);
                return Err(invalid(format!("two systems have an event {name}"), remedy));
            }
            (None, _) => {
                return Err(invalid(
                    format!("there is no event {}", source.event),
                    "`tcmd list -e` lists them",
                ));
            }
        };
        let format =
            EventFormat::parse(&event.system, &top.read_bytes(&event.file("format"))?, Abi::NATIVE)
                .with_context(|| format!("cannot read the format of {event}"))?;
        Ok(Self { event, alias: source.alias.clone(), format })
    }
}
