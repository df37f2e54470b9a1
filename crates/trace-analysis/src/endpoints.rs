//! The events that begin and end what a question measures.

use std::hash::{DefaultHasher, Hash, Hasher};

use kernel_tables::lttng;
use trace_format::Event;
use trace_format::format::{EventFormat, EventFormats, Field};

use crate::spans::{FrameFields, Key};

/// Set in a key that stands for text or for several fields, and so cannot be shown as a number.
const HASHED: u128 = 1 << 64;

/// Events that begin or end something.
#[derive(Debug, Clone, Default)]
pub struct Endpoint {
    /// `name`, `system:name` or `system/name`.
    pub events: Vec<String>,
    /// The fields whose values pair it with the other end; without any, the thread does.
    pub fields: Vec<String>,
}

impl Endpoint {
    pub fn of(events: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { events: events.into_iter().map(Into::into).collect(), fields: Vec::new() }
    }

    pub fn matches(&self, system: &str, name: &str) -> bool {
        self.events.iter().any(|wanted| match wanted.split_once([':', '/']) {
            Some(parts) => parts == (system, name),
            None => wanted == name,
        })
    }

    pub fn formats<'a>(&'a self, all: &'a EventFormats) -> impl Iterator<Item = &'a EventFormat> {
        // An imported event has the kernel's name, and answers to LTTng's too.
        let is_absent = |wanted: &&String| all.iter().all(|format| format.name() != *wanted);
        let aliases: Vec<_> = self.events.iter().filter(is_absent).collect();
        all.iter().filter(move |format| {
            let (system, name) = (format.system(), format.name());
            self.matches(system, name)
                || aliases.iter().any(|alias| lttng::is_name_of(alias, system, name))
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Endpoints {
    pub from: Endpoint,
    pub to: Endpoint,
}

impl Endpoints {
    /// Whether there are events at both ends, and each says which call it belongs to.
    pub fn are_framed(&self, formats: &EventFormats) -> bool {
        [&self.from, &self.to].into_iter().all(|end| {
            end.fields.is_empty()
                && end.formats(formats).next().is_some()
                && end.formats(formats).all(|format| FrameFields::of(format).is_some())
        })
    }
}

/// What one event is to the [`Endpoints`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Hit {
    pub begins: Option<Key>,
    pub ends: Option<Key>,
}

/// One value of a key.
#[derive(Hash)]
pub enum KeyPart<'a> {
    Number(u64),
    Text(&'a [u8]),
}

/// The key for these values; `None` if one is missing.
pub fn key_of<'a>(mut parts: impl ExactSizeIterator<Item = Option<KeyPart<'a>>>) -> Option<Key> {
    let is_single = parts.len() == 1;
    let Some(first) = parts.next() else { return Some(Key::Thread) };
    if let (Some(KeyPart::Number(number)), true) = (&first, is_single) {
        return Some(Key::Value((*number).into()));
    }
    let mut hasher = DefaultHasher::new();
    [first]
        .into_iter()
        .chain(parts)
        .try_for_each(|part| part.map(|part| part.hash(&mut hasher)))?;
    Some(Key::Value(HASHED | u128::from(hasher.finish())))
}

/// The value of a key that is one number.
pub fn number_in(key: Key) -> Option<u64> {
    match key {
        Key::Value(value) => value.try_into().ok(),
        _ => None,
    }
}

/// For each end that an event is, the fields of its key.
type Roles = [Option<KeyFields>; 2];

#[derive(Clone)]
enum KeyFields {
    Named(Vec<Field>),
    Frame(Box<FrameFields>),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{event} has no field {field}\n  it has: {}\n  if the two events call it differently, use --by FIRST=SECOND",
    known.join(", ")
)]
pub struct NoSuchField {
    event: String,
    field: String,
    known: Vec<String>,
}

/// [`Endpoints`], compiled for the events of one file.
#[derive(Default)]
pub struct Matcher(Vec<Roles>);

impl Matcher {
    pub fn new(endpoints: &Endpoints, formats: &EventFormats) -> Result<Self, NoSuchField> {
        let mut roles: Vec<Roles> = Vec::new();
        let are_framed = endpoints.are_framed(formats);
        for (index, end) in [&endpoints.from, &endpoints.to].into_iter().enumerate() {
            for format in end.formats(formats) {
                let id = usize::from(format.id());
                roles.resize(roles.len().max(id + 1), [None, None]);
                let fields = end.fields.iter().map(|name| field_of(format, name));
                roles[id][index] = Some(match FrameFields::of(format).filter(|_| are_framed) {
                    Some(frame) => KeyFields::Frame(frame.into()),
                    None => KeyFields::Named(fields.collect::<Result<_, _>>()?),
                });
            }
        }
        Ok(Self(roles))
    }

    #[inline(always)]
    pub fn hit(&self, event: &Event<'_>) -> Hit {
        match self.0.get(usize::from(event.id())) {
            None | Some([None, None]) => Hit::default(),
            Some(ends) => Self::read(ends, event.data()),
        }
    }

    fn read([from, to]: &[Option<KeyFields>; 2], data: &[u8]) -> Hit {
        let key = |fields: &KeyFields| {
            let fields = match fields {
                KeyFields::Named(fields) => fields,
                KeyFields::Frame(fields) => return fields.read(data).map(Key::Frame),
            };
            key_of(fields.iter().map(|field| match field.value(data) {
                trace_format::format::Value::String(text) => Some(KeyPart::Text(text)),
                value => {
                    let number = value.as_i64().map(i64::cast_unsigned).or(value.as_u64());
                    number.map(KeyPart::Number).or_else(|| field.bytes(data).map(KeyPart::Text))
                }
            }))
        };
        Hit { begins: from.as_ref().and_then(key), ends: to.as_ref().and_then(key) }
    }
}

fn field_of(format: &EventFormat, name: &str) -> Result<Field, NoSuchField> {
    let renamed = lttng::kernel_field(format.system(), name).and_then(|name| format.field(&name));
    renamed.or(format.field(name)).cloned().ok_or_else(|| NoSuchField {
        event: format.name().to_owned(),
        field: name.to_owned(),
        known: format.fields().iter().map(|field| field.name().to_owned()).collect(),
    })
}
