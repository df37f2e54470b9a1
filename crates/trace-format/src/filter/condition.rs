//! A condition with its names bound to the fields of one event.

use std::borrow::Cow;
use std::cmp::Ordering;

use kernel_tables::pattern::Pattern;

use super::syntax::{Arithmetic, Comparison, Node, Number};
use super::{Candidate, FilterError};
use crate::format::{EventFormat, Field, FieldKind, Value};
use crate::print::number;

#[derive(Debug, Clone)]
pub(super) enum Condition {
    Constant(bool),
    Numbers(Comparison, Numeric, Numeric),
    Texts(Comparison, Text, Text),
    Match(Text, Pattern, bool),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
}

#[derive(Debug, Clone)]
pub(super) enum Numeric {
    Constant(Number),
    Field(Box<Field>),
    Cpu,
    Arithmetic(Arithmetic, Box<[Numeric; 2]>),
}

#[derive(Debug, Clone)]
pub(super) enum Text {
    Constant(Box<[u8]>),
    Field(Box<Field>),
    Comm,
}

/// Why an operand has no value in some event.
enum Unbound {
    NoSuchField,
    NotANumber(String),
}

const NOT_EQUAL: Comparison = Comparison { less: true, equal: false, greater: true };

pub(super) fn knows(event: &EventFormat, name: &str) -> bool {
    matches!(name, "COMM" | "CPU") || event.field(name).is_some()
}

impl Condition {
    /// A part that has no meaning for this event is false, and may add to `refusals`.
    pub fn bind(node: &Node, event: &EventFormat, refusals: &mut Vec<FilterError>) -> Self {
        let mut bind = |node| Self::bind(node, event, refusals);
        match node {
            Node::Not(inner) => match bind(inner) {
                Self::Constant(value) => Self::Constant(!value),
                inner => Self::Not(inner.into()),
            },
            Node::And(both) => Self::join([bind(&both[0]), bind(&both[1])], false, Self::And),
            Node::Or(both) => Self::join([bind(&both[0]), bind(&both[1])], true, Self::Or),
            _ => Self::test(node, event).unwrap_or_else(|unbound| {
                if let Unbound::NotANumber(operand) = unbound {
                    refusals
                        .push(FilterError::NotANumber { operand, event: event.name().to_owned() });
                }
                Self::Constant(false)
            }),
        }
    }

    /// Folds constants, so that an event which cannot match is never looked at.
    fn join(both: [Self; 2], decisive: bool, join: fn(Box<[Self; 2]>) -> Self) -> Self {
        match both {
            [Self::Constant(value), other] | [other, Self::Constant(value)] => {
                if value == decisive { Self::Constant(value) } else { other }
            }
            both => join(both.into()),
        }
    }

    fn test(node: &Node, event: &EventFormat) -> Result<Self, Unbound> {
        Ok(match node {
            Node::Match(text, regex, wanted) => {
                Self::Match(Text::bind(text, event)?, regex.clone(), *wanted)
            }
            Node::Compare(how, both) if how.less == how.greater && compares_text(both, event) => {
                Self::Texts(*how, Text::bind(&both[0], event)?, Text::bind(&both[1], event)?)
            }
            Node::Compare(how, both) => {
                let (left, right) =
                    (Numeric::bind(&both[0], event)?, Numeric::bind(&both[1], event)?);
                let right = if how.less == how.greater { right.as_stored_in(&left) } else { right };
                Self::Numbers(*how, left, right)
            }
            _ => Self::Numbers(
                NOT_EQUAL,
                Numeric::bind(node, event)?,
                Numeric::Constant(Number::Integer(0)),
            ),
        })
    }

    pub fn holds(&self, record: &Candidate<'_>) -> bool {
        match self {
            Self::Constant(value) => *value,
            Self::Numbers(how, left, right) => how.accepts(
                left.value(record)
                    .zip(right.value(record))
                    .and_then(|(left, right)| left.order(right)),
            ),
            Self::Texts(how, left, right) => how.accepts(
                left.value(record).zip(right.value(record)).map(|(left, right)| left.cmp(&right)),
            ),
            Self::Match(text, regex, wanted) => {
                text.value(record).is_some_and(|text| regex.matches(&text) == *wanted)
            }
            Self::Not(inner) => !inner.holds(record),
            Self::And(both) => both[0].holds(record) && both[1].holds(record),
            Self::Or(both) => both[0].holds(record) || both[1].holds(record),
        }
    }
}

fn compares_text(both: &[Node; 2], event: &EventFormat) -> bool {
    let is_text = |node: &Node| match node {
        Node::Name(name) => {
            name == "COMM" || event.field(name).is_some_and(|field| !is_numeric(field))
        }
        node => matches!(node, Node::Text(_)),
    };
    both.iter().any(is_text)
        && both.iter().all(|node| matches!(node, Node::Name(_) | Node::Text(_)))
}

fn is_numeric(field: &Field) -> bool {
    field.kind() == FieldKind::Integer || field.is_retyped()
}

impl Comparison {
    fn accepts(self, order: Option<Ordering>) -> bool {
        order.is_some_and(|order| match order {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        })
    }
}

impl Numeric {
    fn bind(node: &Node, event: &EventFormat) -> Result<Self, Unbound> {
        match node {
            Node::Number(number) => Ok(Self::Constant(*number)),
            Node::Name(name) => match event.field(name) {
                Some(field) if is_numeric(field) => Ok(Self::Field(field.clone().into())),
                None if name == "CPU" => Ok(Self::Cpu),
                None if name != "COMM" => Err(Unbound::NoSuchField),
                _ => Err(Unbound::NotANumber(name.clone())),
            },
            Node::Arithmetic(how, both) => {
                Ok(match [Self::bind(&both[0], event)?, Self::bind(&both[1], event)?] {
                    [Self::Constant(left), Self::Constant(right)]
                        if let Some(value) = how.apply(left, right) =>
                    {
                        Self::Constant(value)
                    }
                    both => Self::Arithmetic(*how, both.into()),
                })
            }
            Node::Text(text) => Err(Unbound::NotANumber(format!("{text:?}"))),
            _ => Err(Unbound::NotANumber("a condition".to_owned())),
        }
    }

    /// Lets `ret == -22` find that error in a field that is declared unsigned.
    fn as_stored_in(&self, other: &Self) -> Self {
        match (self, other) {
            (&Self::Constant(Number::Integer(value @ ..0)), Self::Field(field))
                if field.kind() == FieldKind::Integer
                    && !field.is_signed()
                    && value >> (8 * field.size() - 1) == -1 =>
            {
                Self::Constant(Number::Integer(field.element().wrap(value as u64).into()))
            }
            _ => self.clone(),
        }
    }

    fn value(&self, record: &Candidate<'_>) -> Option<Number> {
        match self {
            Self::Constant(number) => Some(*number),
            Self::Cpu => Some(Number::Integer(record.cpu.into())),
            Self::Field(field) => match field.value(record.data) {
                Value::Unsigned(value) => Some(Number::Integer(value.into())),
                Value::Float(value) => Some(Number::Float(value)),
                value => value.as_i64().map(|value| Number::Integer(value.into())),
            },
            Self::Arithmetic(how, both) => {
                how.apply(both[0].value(record)?, both[1].value(record)?)
            }
        }
    }
}

impl Number {
    fn float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(&right)),
            _ => self.float().partial_cmp(&other.float()),
        }
    }
}

impl Arithmetic {
    fn apply(self, left: Number, right: Number) -> Option<Number> {
        let (Number::Integer(left), Number::Integer(right)) = (left, right) else {
            return self.apply_to_floats(left.float(), right.float()).map(Number::Float);
        };
        let count = || u32::try_from(right).ok().filter(|&count| count < 64);
        let result = match self {
            Self::Multiply => left.checked_mul(right)?,
            Self::Divide => left.checked_div(right)?,
            Self::Remainder => left.checked_rem(right)?,
            Self::Add => left.checked_add(right)?,
            Self::Subtract => left.checked_sub(right)?,
            Self::ShiftLeft => left << count()?,
            Self::ShiftRight => left >> count()?,
            Self::And => left & right,
            Self::Xor => left ^ right,
            Self::Or => left | right,
        };
        Some(Number::Integer(result))
    }

    fn apply_to_floats(self, left: f64, right: f64) -> Option<f64> {
        match self {
            Self::Multiply => Some(left * right),
            Self::Divide => Some(left / right),
            Self::Add => Some(left + right),
            Self::Subtract => Some(left - right),
            _ => None,
        }
    }
}

impl Text {
    fn bind(node: &Node, event: &EventFormat) -> Result<Self, Unbound> {
        match node {
            Node::Text(text) => Ok(Self::Constant(text.as_bytes().into())),
            Node::Name(name) if name == "COMM" => Ok(Self::Comm),
            Node::Name(name) => event
                .field(name)
                .map(|field| Self::Field(field.clone().into()))
                .ok_or(Unbound::NoSuchField),
            _ => Err(Unbound::NoSuchField),
        }
    }

    fn value<'a>(&'a self, record: &Candidate<'a>) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Constant(text) => Some(Cow::Borrowed(text)),
            Self::Comm => Some(record.comm.into()),
            Self::Field(field) => field_text(field, record),
        }
    }
}

/// An address stands for the string or the function that is there.
fn field_text<'a>(field: &'a Field, record: &Candidate<'a>) -> Option<Cow<'a, [u8]>> {
    let mut text = Vec::new();
    match field.value(record.data) {
        Value::Unavailable => return None,
        // A marker's text ends in a newline that nobody sees.
        Value::String(string) => return Some(string.strip_suffix(b"\n").unwrap_or(string).into()),
        Value::Enum { name, .. } => return Some(name.as_bytes().into()),
        Value::Array(_) if field.element_size() == 1 => {
            return field.string(record.data).map(Cow::Borrowed);
        }
        Value::Unsigned(address) if field.size() == record.format.abi().word_bytes() => {
            let symbol =
                || record.tables.symbols.lookup(address).map(|symbol| symbol.name.as_bytes());
            if let Some(name) = record.tables.printk.get(address).or_else(symbol) {
                return Some(name.into());
            }
            number::prefixed_hex(&mut text, address);
        }
        value => value.write_text(&mut text),
    }
    Some(text.into())
}
