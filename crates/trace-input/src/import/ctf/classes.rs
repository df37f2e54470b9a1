//! The types that `sink.text.details` declares, and the values that it prints for them.

use std::borrow::Cow;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::messages::{id_in, parse_integer};

/// Deeper lines are not looked at, which bounds the recursion over types.
const DEEPEST_INDENT: usize = 128;

/// The parts of an event: how its class declares each, and how the event introduces it.
const SCOPES: [(&str, &str, Scope); 3] = [
    ("Event common context field class", "Common context", Scope::Context),
    ("Specific context field class", "Specific context", Scope::Context),
    ("Payload field class", "Payload", Scope::Payload),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Context,
    Payload,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Type {
    Integer {
        is_signed: bool,
        bits: u64,
        is_hex: bool,
        /// An enumeration's names for single values.
        labels: Vec<(u64, String)>,
    },
    /// A string, or a real number or a truth as it is printed.
    Text,
    UnsignedArray,
    /// It becomes text, since a trace's own arrays are unsigned.
    SignedArray,
    /// A variant or any other array, which becomes one line of text.
    Compound,
}

/// A field that is no structure. Its name has those of the structures around it in front.
#[derive(Debug)]
pub struct Field {
    pub scope: Scope,
    pub name: String,
    pub kind: Type,
}

pub enum Value<'a> {
    Number(u64),
    Text(Cow<'a, [u8]>),
    Numbers(Vec<u64>),
}

/// A member of a structure, as an event prints it.
struct Member {
    /// The newline, indent and name before its value.
    heading: Vec<u8>,
    /// `None` for a [`Field`].
    members: Option<Vec<Member>>,
}

pub struct EventClass {
    pub name: String,
    pub fields: Vec<Field>,
    scopes: Vec<Member>,
}

/// By the ids of the stream's class and the event's.
pub type EventClasses = FxHashMap<(u64, u64), EventClass>;

pub fn parse_trace_class(text: &str) -> EventClasses {
    let lines: Vec<_> = text.lines().filter(|line| indent_of(line) <= DEEPEST_INDENT).collect();
    let mut classes = EventClasses::default();
    for stream in Block(&lines).children() {
        let Some(stream_id) = id_in(stream.title()) else { continue };
        let common_context = stream.child(SCOPES[0].0);
        for event in stream.children().filter(|block| block.title().starts_with("Event class")) {
            if let Some(id) = id_in(event.title()) {
                classes.insert((stream_id, id), EventClass::new(event, common_context, id));
            }
        }
    }
    classes
}

impl EventClass {
    fn new(event: Block<'_>, common_context: Option<Block<'_>>, id: u64) -> Self {
        let name = event.title().split('`').nth(1).map_or(format!("event_{id}"), str::to_owned);
        let mut class = Self { name, fields: Vec::new(), scopes: Vec::new() };
        let blocks = [common_context, event.child(SCOPES[1].0), event.child(SCOPES[2].0)];
        for (block, (_, heading, scope)) in blocks.into_iter().zip(SCOPES) {
            if let Some(block) = block {
                let member = class.add_member(block, scope, heading, "", 2);
                class.scopes.push(member);
            }
        }
        class
    }

    fn add_member(
        &mut self,
        block: Block<'_>,
        scope: Scope,
        name: &str,
        path: &str,
        indent: usize,
    ) -> Member {
        let heading = format!("\n{:indent$}{name}:", "").into_bytes();
        let block = block.without_attributes();
        if !block.value().starts_with("Structure") {
            self.fields.push(Field { scope, name: path.to_owned(), kind: Type::of(block) });
            return Member { heading, members: None };
        }
        let members = block.list("Members").map(|member| {
            let name = member.key();
            let path = if path.is_empty() { name.to_owned() } else { format!("{path}_{name}") };
            self.add_member(member, scope, name, &path, indent + 2)
        });
        Member { heading, members: Some(members.collect()) }
    }

    /// A value for each field, or `None` if `body` is not of this class.
    pub fn values<'a>(&self, body: &'a [u8]) -> Option<Vec<Value<'a>>> {
        let mut texts = Vec::with_capacity(self.fields.len());
        split(&self.scopes, body, &mut texts)?;
        self.fields.iter().zip(texts).map(|(field, text)| field.kind.value(text)).collect()
    }
}

/// A value runs up to the next member's heading, since a string may hold newlines.
fn split<'a>(members: &[Member], mut text: &'a [u8], values: &mut Vec<&'a [u8]>) -> Option<()> {
    for (index, member) in members.iter().enumerate() {
        let rest = text.strip_prefix(&member.heading[..])?;
        let length = match members.get(index + 1) {
            Some(next) => memmem::find(rest, &next.heading)?,
            None => rest.len(),
        };
        let value;
        (value, text) = rest.split_at(length);
        match &member.members {
            Some(members) => split(members, value, values)?,
            None => values.push(value.strip_prefix(b" ").unwrap_or(value)),
        }
    }
    Some(())
}

impl Type {
    /// From a line such as `size: Signed integer (32-bit, Base 10)`.
    fn of(block: Block<'_>) -> Self {
        let (name, details) = block.value().split_once(" (").unwrap_or((block.value(), ""));
        match name.trim_end_matches(':') {
            "Signed integer"
            | "Unsigned integer"
            | "Signed enumeration"
            | "Unsigned enumeration" => {
                let label = |mapping: Block<'_>| {
                    let value = mapping.value().strip_prefix('[')?.strip_suffix(']')?;
                    Some((parse_integer(value.as_bytes())?, mapping.key().to_owned()))
                };
                Self::Integer {
                    is_signed: name.starts_with("Signed"),
                    bits: details
                        .split('-')
                        .next()
                        .and_then(|bits| bits.parse().ok())
                        .unwrap_or(64),
                    is_hex: details.contains("Base 16"),
                    labels: block.list("Mappings").filter_map(label).collect(),
                }
            }
            "String" | "Boolean" | "Single-precision real" | "Double-precision real" => Self::Text,
            "Static array" | "Dynamic array" => match block.child("Element").map(Self::of) {
                Some(Self::Integer { is_signed: false, .. }) => Self::UnsignedArray,
                Some(Self::Integer { .. }) => Self::SignedArray,
                _ => Self::Compound,
            },
            _ => Self::Compound,
        }
    }

    fn value<'a>(&self, text: &'a [u8]) -> Option<Value<'a>> {
        let lines = text.split(|&byte| byte == b'\n');
        // `Length 2:`, and then a line such as `[0]: 5` for each.
        let elements = || -> Option<Vec<u64>> {
            let element = |line: &[u8]| parse_integer(line.rsplit(|&byte| byte == b' ').next()?);
            lines.clone().skip(1).map(element).collect()
        };
        Some(match self {
            Self::Integer { .. } => Value::Number(parse_integer(text)?),
            Self::Text => Value::Text(text.into()),
            Self::UnsignedArray => Value::Numbers(elements()?),
            Self::SignedArray => {
                let words: Vec<_> =
                    elements()?.iter().map(|bits| bits.cast_signed().to_string()).collect();
                Value::Text(words.join(" ").into_bytes().into())
            }
            Self::Compound => {
                let is_length = |line: &[u8]| line.starts_with(b"Length ") && line.ends_with(b":");
                let lines = lines.clone().map(<[u8]>::trim_ascii).filter(|line| !is_length(line));
                Value::Text(lines.collect::<Vec<_>>().join(&b' ').trim_ascii().to_vec().into())
            }
        })
    }
}

impl Value<'_> {
    pub fn number(&self) -> Option<u64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

/// A line, and the lines after it that are indented further.
#[derive(Clone, Copy)]
struct Block<'a>(&'a [&'a str]);

impl<'a> Block<'a> {
    fn title(self) -> &'a str {
        self.0.first().map_or("", |line| line.trim_start())
    }

    fn key(self) -> &'a str {
        self.title().split_once(": ").map_or(self.title().trim_end_matches(':'), |(key, _)| key)
    }

    fn value(self) -> &'a str {
        self.title().split_once(": ").map_or("", |(_, value)| value)
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = self.0.get(1..).unwrap_or_default();
        std::iter::from_fn(move || {
            let indent = indent_of(rest.first()?);
            let below = rest[1..].iter().take_while(|line| indent_of(line) > indent).count();
            rest.split_off(..=below).map(Block)
        })
    }

    fn child(self, key: &str) -> Option<Self> {
        self.children().find(|child| child.key() == key)
    }

    /// A member that has user attributes gives its type one level further down.
    fn without_attributes(self) -> Self {
        self.child("Field class").filter(|_| self.value().is_empty()).unwrap_or(self)
    }

    /// A type that has user attributes lists its parts under `heading`.
    fn list(self, heading: &str) -> impl Iterator<Item = Self> + use<'a> {
        let is_annotated = self.child("User attributes").is_some();
        let list = if is_annotated { self.child(heading) } else { Some(self) };
        list.into_iter().flat_map(Self::children)
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
