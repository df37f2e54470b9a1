//! Builds small traces for tests. It panics on misuse, and is no part of the stable interface.

use std::collections::BTreeMap;
use std::io::Cursor;

use crate::metadata::Facts;
use crate::page::{PageBuilder, PageLayout};
use crate::wire::{Composer, byte_order};
use crate::write::{BufferSpec, Part, Plan, write_file};
use crate::{Description, Encoding, Lost, Trace};

const COMMON_FIELDS: [&str; 4] = [
    "unsigned short common_type",
    "unsigned char common_flags",
    "unsigned char common_preempt_count",
    "int common_pid",
];
const FIRST_ID: u16 = 100;

/// The value of a field.
#[derive(Debug, Clone)]
pub enum FieldValue {
    /// An integer, cut to the field's size.
    Number(u64),
    /// A string with its NUL, or an array's bytes.
    Bytes(Vec<u8>),
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for FieldValue {
            fn from(number: $integer) -> Self {
                Self::Number(number as u64)
            }
        }
    )*};
}
from_integers!(u8, u16, u32, u64, usize, i32, i64);

impl From<&str> for FieldValue {
    fn from(text: &str) -> Self {
        Self::Bytes([text.as_bytes(), &[0]].concat())
    }
}

impl From<&[u8]> for FieldValue {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    offset: usize,
    /// 0 for an array that runs to the end of the event.
    size: usize,
    is_dynamic: bool,
}

/// A trace in the making. Each CPU's events must be added in time order.
pub struct TraceBuilder {
    /// For whatever has no method.
    pub description: Description,
    /// The fields of each event type, by id.
    types: BTreeMap<u16, Vec<Slot>>,
    buffers: Vec<BufferSpec>,
    current: usize,
    pages: BTreeMap<(usize, u32), PageBuilder>,
    latency_text: Option<Vec<u8>>,
    flags: [u8; 2],
}

impl Default for TraceBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl TraceBuilder {
    /// A trace from a 64-bit little-endian machine.
    pub fn new() -> Self {
        Self::for_target(false, 8)
    }

    /// A trace from any machine.
    pub fn for_target(big_endian: bool, long_size: u8) -> Self {
        let header_page = PageLayout::header_page(long_size.into(), 4096);
        Self {
            description: Description {
                big_endian,
                long_size,
                header_page,
                ..Description::native(4096)
            },
            types: BTreeMap::new(),
            buffers: vec![BufferSpec::new("", "local", 4096)],
            current: 0,
            pages: BTreeMap::new(),
            latency_text: None,
            flags: [0; 2],
        }
    }

    /// Defines an event from C declarations, laid out as a compiler would, and gives its id.
    pub fn event_type(&mut self, system: &str, name: &str, fields: &[&str], print: &str) -> u16 {
        let id = FIRST_ID + self.types.len() as u16;
        let mut text = format!("name: {name}\nID: {id}\nformat:\n");
        let (mut slots, mut end) = (Vec::new(), 0usize);
        for declaration in COMMON_FIELDS.iter().chain(fields) {
            let (element, count, is_signed) = shape(declaration, self.description.long_size.into());
            let (offset, size) = (end.next_multiple_of(element), element * count);
            let signed = u8::from(is_signed);
            text += &format!(
                "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
            );
            slots.push(Slot { offset, size, is_dynamic: declaration.starts_with("__data_loc") });
            end = offset + size;
            if slots.len() == COMMON_FIELDS.len() {
                text.push('\n');
            }
        }
        self.description.add_format(system, format!("{text}\nprint fmt: {print}\n"));
        self.types.insert(id, slots);
        id
    }

    /// Names a task.
    pub fn task(&mut self, pid: i32, name: &str) -> &mut Self {
        self.description.cmdlines.extend(format!("{pid} {name}\n").bytes());
        self
    }

    /// Adds a kernel function.
    pub fn symbol(&mut self, address: u64, name: &str) -> &mut Self {
        self.description.kallsyms.extend(format!("{address:x} T {name}\n").bytes());
        self
    }

    /// Adds a latency tracer's text.
    pub fn latency_text(&mut self, text: impl Into<Vec<u8>>) -> &mut Self {
        self.latency_text = Some(text.into());
        self
    }

    /// Sends later events to this instance; `""` is the top one.
    pub fn instance(&mut self, name: &str) -> &mut Self {
        let known = self.buffers.iter().position(|buffer| buffer.name == name);
        self.current = known.unwrap_or_else(|| {
            self.buffers.push(BufferSpec::new(name, "local", 4096));
            self.buffers.len() - 1
        });
        self
    }

    /// The present instance, whose clock and page size can be set before its first event.
    pub fn buffer(&mut self) -> &mut BufferSpec {
        &mut self.buffers[self.current]
    }

    /// Sets `common_flags` and `common_preempt_count` for later events.
    pub fn flags(&mut self, flags: u8, preempt_count: u8) -> &mut Self {
        self.flags = [flags, preempt_count];
        self
    }

    /// Adds an event, with a value for each of its own fields.
    pub fn event(
        &mut self,
        cpu: u32,
        time: u64,
        pid: i32,
        id: u16,
        values: &[FieldValue],
    ) -> &mut Self {
        let common = [id.into(), self.flags[0].into(), self.flags[1].into(), pid.into()];
        let slots = &self.types[&id];
        assert_eq!(slots.len(), common.len() + values.len(), "one value for each field");
        let number = |size, number| {
            let mut bytes = Composer::new(byte_order(self.description.big_endian));
            bytes.number(size, number);
            bytes.bytes
        };
        let mut data = vec![0; slots.last().map_or(0, |last| last.offset + last.size)];
        for (slot, value) in slots.iter().zip(common.iter().chain(values)) {
            let bytes = match value {
                FieldValue::Number(value) => number(slot.size.min(8), *value),
                FieldValue::Bytes(bytes) if slot.is_dynamic || slot.size == 0 => {
                    let location = (bytes.len() << 16 | data.len()) as u64;
                    data.extend(bytes);
                    number(slot.size, location)
                }
                FieldValue::Bytes(bytes) => bytes[..bytes.len().min(slot.size)].to_vec(),
            };
            data[slot.offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        self.raw_event(cpu, time, &data)
    }

    /// Adds an event from its bytes.
    pub fn raw_event(&mut self, cpu: u32, time: u64, data: &[u8]) -> &mut Self {
        self.cpu(cpu).push(time, data);
        self
    }

    /// Marks a loss ahead of the CPU's next event.
    pub fn lost(&mut self, cpu: u32, lost: Lost) -> &mut Self {
        self.cpu(cpu).lost(lost);
        self
    }

    fn cpu(&mut self, cpu: u32) -> &mut PageBuilder {
        let page_size = self.buffers[self.current].page_size as usize;
        let new = || PageBuilder::new(PageLayout::of(&self.description), page_size);
        self.pages.entry((self.current, cpu)).or_insert_with(new)
    }

    /// The trace as a file's bytes.
    pub fn bytes(&self, encoding: Encoding) -> Vec<u8> {
        let mut plan = Plan::new(Facts::of(&self.description), encoding);
        plan.latency_clock = self.latency_text.as_ref().map(|_| String::new());
        for (index, spec) in self.buffers.iter().enumerate() {
            let cpus = self.pages.keys().filter(|key| key.0 == index).map(|key| key.1);
            plan.add_buffer(spec.clone(), cpus.collect());
        }
        let mut file = Cursor::new(Vec::new());
        write_file(&mut file, plan, |part, sink| match part {
            Part::Cpu { buffer, cpu } => sink.write(&self.pages[&(buffer, cpu)].clone().finish()),
            Part::LatencyText => sink.write(self.latency_text.as_deref().unwrap_or_default()),
        })
        .expect("writing to memory cannot fail");
        file.into_inner()
    }

    /// The trace, written and opened again.
    pub fn open(&self) -> Trace {
        Trace::from_bytes(self.bytes(Encoding::default())).expect("a trace that was just written")
    }
}

/// A declaration's element size, element count and signedness. An unknown type is an `int`.
fn shape(declaration: &str, long_size: usize) -> (usize, usize, bool) {
    if declaration.starts_with("__data_loc") {
        return (4, 1, false);
    }
    let (declaration, count) = match declaration.split_once('[') {
        Some((start, count)) => (start, count.trim_end_matches(']').parse().unwrap_or(0)),
        None => (declaration, 1),
    };
    let type_name = declaration.rsplit_once(' ').map_or("", |(type_name, _)| type_name);
    let has = |words: &[&str]| words.iter().any(|word| type_name.contains(word));
    let size = match () {
        () if declaration.contains('*') => return (long_size, count, false),
        () if has(&["long long", "64", "loff_t", "ktime_t"]) => 8,
        () if has(&["long", "size_t"]) => long_size,
        () if has(&["short", "16"]) => 2,
        () if has(&["char", "8", "bool"]) => 1,
        () => 4,
    };
    let is_unsigned = type_name.trim_start_matches('_').starts_with('u')
        || ["char", "bool", "size_t", "dev_t"].contains(&type_name);
    (size, count, !is_unsigned)
}
