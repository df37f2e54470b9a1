//! Announces each type of event to the script, and gives a tracepoint's fields Python's types.

use std::io;

use trace_format::format::{EventFormat, Field, FieldKind, Value};

use crate::message::{Bytes, FieldValue, Message};
use crate::runner::Runner;

/// The size of `perf_event_attr` in perf 6.12, by which scripts unpack it.
const ATTR_SIZE: usize = 136;

pub fn handler_of(format: &EventFormat) -> String {
    format!("{}__{}", format.system(), format.name())
}

pub struct EventType {
    pub number: usize,
    /// By field: whether this array of bytes has held anything but text.
    is_binary: Vec<bool>,
}

impl EventType {
    pub fn announce(
        number: usize,
        name: &str,
        mut attr: Vec<u8>,
        format: Option<&EventFormat>,
        runner: &mut Runner<'_>,
    ) -> io::Result<Self> {
        let fields = format.map(EventFormat::fields).unwrap_or_default();
        let names = fields.iter().map(Field::name).collect();
        attr.resize(attr.len().max(ATTR_SIZE), 0);
        runner.send(&Message::Event(number, name, Bytes(attr), format.map(handler_of), names))?;
        for table in format.map(EventFormat::value_names).unwrap_or_default() {
            let delimiter = table.delimiter.as_deref();
            runner.send(&Message::ValueNames(number, table.field, delimiter, &table.names))?;
        }
        Ok(Self { number, is_binary: vec![false; fields.len()] })
    }

    pub fn values(&mut self, format: &EventFormat, data: &[u8]) -> Vec<FieldValue> {
        let fields = format.fields().iter().zip(&mut self.is_binary);
        fields.map(|(field, is_binary)| value_of(field, data, is_binary)).collect()
    }
}

pub fn common_values(format: &EventFormat, data: &[u8]) -> [i32; 3] {
    let (flags, count) = (format.flags(data), format.preempt_count(data));
    [format.pid(data), flags.map(i32::from), count.map(i32::from)].map(|value| value.unwrap_or(-1))
}

fn value_of(field: &Field, data: &[u8], is_binary: &mut bool) -> FieldValue {
    let bytes = || field.bytes(data).unwrap_or_default();
    let array = || FieldValue::Array { bytes: Bytes(bytes().to_vec()) };
    match field.value(data) {
        Value::Unsigned(value) => FieldValue::Unsigned(value),
        Value::Signed(value) | Value::Enum { value, .. } => FieldValue::Signed(value),
        Value::Bool(value) => FieldValue::Unsigned(value.into()),
        Value::Float(value) => FieldValue::Float(value),
        Value::String(text) if text.is_empty() && bytes().last().is_some_and(|&last| last != 0) => {
            array()
        }
        Value::String(text) => as_text(text).map_or_else(array, FieldValue::Text),
        Value::Strings(texts) => FieldValue::Texts(
            texts.iter().map(|text| String::from_utf8_lossy(text).into()).collect(),
        ),
        Value::Unavailable => FieldValue::Unavailable,
        // perf takes an array of u8 for text until it holds something else.
        _ if field.kind() == FieldKind::Array && field.element_size() == 1 && !*is_binary => {
            let ends_in_nul = bytes().last() == Some(&0);
            let text = field.string(data).filter(|text| ends_in_nul && text.is_ascii());
            let text = text.and_then(as_text);
            *is_binary = text.is_none();
            text.map_or_else(array, FieldValue::Text)
        }
        _ => array(),
    }
}

fn as_text(bytes: &[u8]) -> Option<String> {
    let is_text = |c: char| !c.is_control() || c.is_ascii_whitespace();
    str::from_utf8(bytes).ok().filter(|text| text.chars().all(is_text)).map(str::to_owned)
}
