//! Where an event's fields lie in its record, and the `format` file that says so.

use std::fmt::Write;

use trace_format::format::{Abi, ByteOrder};

use super::LARGEST_EVENT;

/// A reader ignores fields past about a thousand.
const MOST_FIELDS: usize = 1000;
const COMM_SIZE: usize = 16;
const COMMON_SIZE: usize = 8;
const COMMON_FIELDS: &str = "\
    \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
    \tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\
    \tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n\
    \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n";

/// The type of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FieldType {
    /// An `int`.
    I32,
    /// An `unsigned int`.
    U32,
    /// An `s64`.
    I64,
    /// A `u64`.
    U64,
    /// An `unsigned long`, printed in hexadecimal.
    Address,
    /// A string of any length.
    Text,
    /// A task's name in `char[16]`, the only form that trace-cmd prints rightly in `sched` events.
    Comm,
    /// An array of `u8` of any length, from [`FieldValue::Text`].
    Bytes,
    /// An array of `u64` of any length.
    Numbers,
    /// An array of this many `unsigned long`.
    Words(u8),
    /// Addresses up to the record's end. It must be the last field, and no other may have a length.
    Frames,
    /// A string up to the record's end, under the same rule.
    TrailingText,
    /// An integer if every event of the type gives [`FieldValue::Spelled`], and else a string.
    Inferred,
    /// The event as the input printed it, which is then its print format. It must be the first
    /// field, and is not listed among the event's own.
    Printed,
}

impl FieldType {
    /// How a print format shows the field `name`: its conversion, and the argument for that.
    pub(crate) fn conversion(self, name: &str, word: usize) -> Option<(&'static str, String)> {
        let dynamic = format!("__get_dynamic_array({name}), __get_dynamic_array_len({name})");
        Some(match self {
            Self::I32 => ("%d", format!("REC->{name}")),
            Self::U32 => ("%u", format!("REC->{name}")),
            Self::I64 => ("%lld", format!("REC->{name}")),
            Self::U64 => ("%llu", format!("REC->{name}")),
            Self::Address => ("0x%lx", format!("REC->{name}")),
            Self::TrailingText | Self::Comm => ("%s", format!("REC->{name}")),
            Self::Words(count) => ("%s", format!("__print_array(REC->{name}, {count}, {})", word)),
            Self::Bytes => ("%s", format!("__print_hex({dynamic})")),
            Self::Numbers => ("%s", format!("__print_array({dynamic} / 8, 8)")),
            Self::Frames => return None,
            _ => ("%s", format!("__get_str({name})")),
        })
    }
}

/// The value of a field.
#[derive(Debug, Clone, Copy)]
pub enum FieldValue<'a> {
    /// An integer, cut to the field's size.
    Number(u64),
    /// A string without its NUL, or an array of bytes.
    Text(&'a [u8]),
    /// An array of integers.
    Numbers(&'a [u64]),
    /// An integer and the text that it was read from, which starts with `-` if it is negative.
    Spelled(u64, &'a [u8]),
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for FieldValue<'_> {
            fn from(number: $integer) -> Self {
                Self::Number(number as u64)
            }
        }
    )*};
}
from_integers!(u32, u64, i32, i64);

impl<'a> From<&'a str> for FieldValue<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

struct Slot {
    name: String,
    field_type: FieldType,
    offset: usize,
    /// What the values of an inferred field have been.
    has_text: bool,
    has_negative: bool,
    has_top_bit: bool,
}

enum FieldSource {
    Declared { name: String, print: Option<String> },
    Adopted(Vec<u8>),
}

pub(super) struct Layout {
    pub system: String,
    source: FieldSource,
    slots: Vec<Slot>,
    fixed_size: usize,
    word: usize,
    /// The fields past this many have never had a value, and are left out of the format.
    most_values: Option<usize>,
}

impl Layout {
    pub fn declared(
        system: &str,
        name: &str,
        fields: &[(&str, FieldType)],
        print: Option<&str>,
        abi: Abi,
    ) -> Self {
        let (word, mut end, mut slots) = (abi.word_bytes(), COMMON_SIZE, Vec::<Slot>::new());
        for &(name, field_type) in fields.iter().take(MOST_FIELDS) {
            let (alignment, size) = match field_type {
                FieldType::I64 | FieldType::U64 => (4, 8),
                FieldType::Address => (word, word),
                FieldType::Words(count) => (word, word * usize::from(count)),
                FieldType::Frames => (word, 0),
                FieldType::Comm => (1, COMM_SIZE),
                FieldType::TrailingText => (1, 0),
                // The place of the string, and then the integer.
                FieldType::Inferred => (4, 12),
                _ => (4, 4),
            };
            let offset = end.next_multiple_of(alignment);
            if offset + size > LARGEST_EVENT / 2 {
                break;
            }
            end = offset + size;
            let mut name = identifier(name);
            while slots.iter().any(|slot| slot.name == name) {
                name.push('_');
            }
            let (has_text, has_negative, has_top_bit) = (false, false, false);
            slots.push(Slot { name, field_type, offset, has_text, has_negative, has_top_bit });
        }
        // Unlike a field's name, an event's may start with a digit.
        let name = identifier(&format!("_{name}")).split_off(usize::from(!name.is_empty()));
        let source = FieldSource::Declared { name, print: print.map(str::to_owned) };
        Self {
            system: system.replace('\0', "_"),
            source,
            slots,
            fixed_size: end,
            word,
            most_values: None,
        }
    }

    pub fn adopted(system: &str, format: &[u8]) -> Self {
        let source = FieldSource::Adopted(format.to_vec());
        Self {
            system: system.into(),
            source,
            slots: Vec::new(),
            fixed_size: COMMON_SIZE,
            word: 8,
            most_values: None,
        }
    }

    /// Appends the values to the common fields in `record`. Returns whether all of them fitted.
    #[inline]
    pub fn encode(&mut self, values: &[FieldValue<'_>], abi: Abi, record: &mut Vec<u8>) -> bool {
        record.resize(self.slots.get(values.len()).map_or(self.fixed_size, |slot| slot.offset), 0);
        self.most_values = self.most_values.max(Some(values.len()));
        let mut record = Record { bytes: record, abi, is_whole: values.len() <= self.slots.len() };
        for (slot, value) in self.slots.iter_mut().zip(values) {
            let (number, text, numbers): (u64, &[u8], &[u64]) = match *value {
                FieldValue::Number(number) => (number, &[], &[]),
                FieldValue::Text(text) => (0, text, &[]),
                FieldValue::Numbers(numbers) => (0, &[], numbers),
                FieldValue::Spelled(number, text) => (number, text, &[]),
            };
            let (at, start) = (slot.offset, record.bytes.len());
            match slot.field_type {
                FieldType::I32 | FieldType::U32 => record.put(at, 4, number),
                FieldType::I64 | FieldType::U64 => record.put(at, 8, number),
                FieldType::Address => record.put(at, self.word, number),
                FieldType::Words(count) => {
                    for (index, number) in numbers.iter().take(count.into()).enumerate() {
                        record.put(at + index * self.word, self.word, *number);
                    }
                }
                FieldType::Frames => record.append_numbers(self.word, numbers),
                FieldType::Comm => {
                    let name = &text[..text.len().min(COMM_SIZE - 1)];
                    record.bytes[at..at + name.len()].copy_from_slice(name);
                }
                FieldType::TrailingText => record.append(text, true),
                FieldType::Numbers => {
                    record.append_numbers(8, numbers);
                    record.locate(at, start);
                }
                FieldType::Text | FieldType::Printed | FieldType::Bytes => {
                    record.append(text, slot.field_type != FieldType::Bytes);
                    record.locate(at, start);
                }
                FieldType::Inferred => {
                    record.append(text, true);
                    record.locate(at, start);
                    record.put(at + 4, 8, number);
                    let is_negative = text.first() == Some(&b'-');
                    slot.has_text |= !matches!(value, FieldValue::Spelled(..));
                    slot.has_negative |= is_negative;
                    slot.has_top_bit |= !is_negative && number >> 63 != 0;
                }
            }
        }
        record.is_whole
    }

    /// The text of the event's `format` file.
    pub fn format(&self, id: u16) -> Vec<u8> {
        let (name, print) = match &self.source {
            FieldSource::Declared { name, print } => (name, print),
            FieldSource::Adopted(format) => {
                let id_line = format!("ID: {id}\n").into_bytes();
                let lines = format.split_inclusive(|&byte| byte == b'\n');
                let lines =
                    lines.map(|line| if line.starts_with(b"ID:") { &id_line } else { line });
                return lines.flatten().copied().collect();
            }
        };
        let is_printed = |slot: &&Slot| slot.field_type == FieldType::Printed;
        let mut text = format!("name: {name}\nID: {id}\nformat:\n{COMMON_FIELDS}");
        text.extend(self.slots.iter().filter(is_printed).map(|slot| self.declaration(slot)));
        text.push('\n');
        text.extend(
            self.used_slots().filter(|slot| !is_printed(slot)).map(|slot| self.declaration(slot)),
        );
        let print = match (print, self.slots.iter().find(is_printed)) {
            (Some(print), _) => print.clone(),
            (None, Some(slot)) => format!("\"%s\", __get_str({})", slot.name),
            (None, None) => self.print_by_name(),
        };
        format!("{text}\nprint fmt: {print}\n").into_bytes()
    }

    fn used_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().take(self.most_values.unwrap_or(usize::MAX))
    }

    fn declaration(&self, slot: &Slot) -> String {
        let (field_type, offset) = slot.settled();
        let (type_name, dimensions, size) = match field_type {
            FieldType::I32 => ("int", String::new(), 4),
            FieldType::U32 => ("unsigned int", String::new(), 4),
            FieldType::I64 => ("s64", String::new(), 8),
            FieldType::U64 => ("u64", String::new(), 8),
            FieldType::Address => ("unsigned long", String::new(), self.word),
            FieldType::Words(count) => {
                ("unsigned long", format!("[{count}]"), self.word * usize::from(count))
            }
            FieldType::Frames => ("unsigned long", "[]".into(), 0),
            FieldType::Comm => ("char", format!("[{COMM_SIZE}]"), COMM_SIZE),
            FieldType::TrailingText => ("char", "[]".into(), 0),
            FieldType::Bytes => ("__data_loc u8[]", String::new(), 4),
            FieldType::Numbers => ("__data_loc u64[]", String::new(), 4),
            _ => ("__data_loc char[]", String::new(), 4),
        };
        let signed = u8::from(matches!(field_type, FieldType::I32 | FieldType::I64));
        let name = &slot.name;
        format!(
            "\tfield:{type_name} {name}{dimensions};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
        )
    }

    fn print_by_name(&self) -> String {
        let (mut template, mut arguments) = (String::new(), String::new());
        for slot in self.used_slots() {
            let name = &slot.name;
            let Some((conversion, argument)) = slot.settled().0.conversion(name, self.word) else {
                continue;
            };
            _ = write!(template, " {name}={conversion}");
            _ = write!(arguments, ", {argument}");
        }
        format!("\"{}\"{arguments}", template.trim_start())
    }
}

impl Slot {
    /// The type and offset to declare, now that all values have been seen.
    fn settled(&self) -> (FieldType, usize) {
        match self.field_type {
            FieldType::Inferred if self.has_text || self.has_negative && self.has_top_bit => {
                (FieldType::Text, self.offset)
            }
            FieldType::Inferred if self.has_top_bit => (FieldType::U64, self.offset + 4),
            FieldType::Inferred => (FieldType::I64, self.offset + 4),
            other => (other, self.offset),
        }
    }
}

/// A record that is being filled, and never grows past a page.
struct Record<'a> {
    bytes: &'a mut Vec<u8>,
    abi: Abi,
    is_whole: bool,
}

impl Record<'_> {
    #[inline]
    fn put(&mut self, at: usize, size: usize, number: u64) {
        match size {
            4 => self.bytes[at..at + 4].copy_from_slice(&self.abi.u32_bytes(number as u32)),
            _ => self.bytes[at..at + 8].copy_from_slice(&self.abi.u64_bytes(number)),
        }
    }

    /// Points the `__data_loc` at `at` to all that follows `start`.
    #[inline]
    fn locate(&mut self, at: usize, start: usize) {
        self.put(at, 4, ((self.bytes.len() - start) << 16 | start) as u64);
    }

    #[inline]
    fn append(&mut self, bytes: &[u8], with_nul: bool) {
        let Some(room) = (LARGEST_EVENT - self.bytes.len()).checked_sub(1) else {
            self.is_whole &= bytes.is_empty();
            return;
        };
        self.is_whole &= bytes.len() <= room;
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        if with_nul {
            self.bytes.push(0);
        }
    }

    fn append_numbers(&mut self, size: usize, numbers: &[u64]) {
        let room = (LARGEST_EVENT - self.bytes.len()) / size;
        self.is_whole &= numbers.len() <= room;
        let skipped = if self.abi.byte_order == ByteOrder::Big { 8 - size } else { 0 };
        for number in numbers.iter().take(room) {
            self.bytes.extend_from_slice(&self.abi.u64_bytes(*number)[skipped..][..size]);
        }
    }
}

/// A name that a format file and its C can hold.
pub fn identifier(name: &str) -> String {
    let start = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    start.chars().chain(rest).collect()
}
