//! What is sent to Python. A message names a method of `Hooks`, and lists its arguments.

use std::borrow::Cow;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use kernel_tables::{Machine, system_calls};
use serde::{Serialize, Serializer};

/// `PERF_RECORD_MISC_KERNEL` and `PERF_RECORD_MISC_USER`.
pub const IN_KERNEL: u16 = 1;
pub const IN_USER_SPACE: u16 = 2;

/// `STB_LOCAL`, `STB_GLOBAL` and `STB_WEAK`.
#[derive(Clone, Copy)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

/// A process and a thread.
pub type Task = (i32, i32);

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message<'a> {
    /// Its number, name and `perf_event_attr`; for a tracepoint its handler and fields.
    Event(usize, &'a str, Bytes, Option<String>, Vec<&'a str>),
    /// An event's field, the delimiter if its values are flags, and their names.
    ValueNames(usize, &'a str, Option<&'a str>, &'a [(u64, String)]),
    Site(Site<'a>),
    Sample(&'a Sample),
    /// With its `common_pid`, `common_flags` and `common_preempt_count`, and its own fields.
    Tracepoint(&'a Sample, [i32; 3], &'a [FieldValue]),
    /// A process, a thread, its new name, the time, and whether it started a program.
    Comm(i32, i32, &'a str, u64, bool),
    /// A process, its new thread, the parent thread and the time.
    Fork(i32, i32, i32, u64),
    /// The time, the CPU, the task, the other task, whether it leaves, and whether by preemption.
    Switch(u64, i64, Task, Option<Task>, bool, bool),
    /// A function that takes only numbers.
    Hook(&'a str, &'a [i128]),
    SystemCalls([Vec<(u64, &'static str)>; 1]),
    /// Whether events were left unread.
    End(bool),
}

impl Message<'_> {
    pub fn system_calls(machine: Option<Machine>) -> Self {
        const ABOVE_ALL_NUMBERS: u64 = 1024;
        let named = |number| Some((number, system_calls::name(machine?, number)?));
        Self::SystemCalls([(0..ABOVE_ALL_NUMBERS).filter_map(named).collect()])
    }
}

#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.0, &BASE64_STANDARD))
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum FieldValue {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    Texts(Vec<String>),
    Array { bytes: Bytes },
    Unavailable,
}

/// A place in the code, which is sent once and then named by its number.
#[derive(Default)]
pub struct Site<'a> {
    pub number: u32,
    pub object: Option<Cow<'a, str>>,
    pub build_id: String,
    pub offset: u64,
    pub function: Option<Function<'a>>,
    pub inlined: Vec<&'a str>,
    /// Of each inlined function and then of the real one, as far as they are known.
    pub lines: Vec<Option<(String, u32)>>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub start: u64,
    pub size: u64,
    pub binding: Binding,
}

impl Serialize for Site<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { number, object, build_id, offset, function, inlined, lines } = self;
        let function = function.as_ref().map(|&Function { name, start, size, binding }| {
            (start, start.saturating_add(size), binding as u8, name)
        });
        (number, object, build_id, offset, function, inlined, lines).serialize(serializer)
    }
}

/// An address, its site, how far it lies behind that, and whether inlined functions are listed.
#[derive(Serialize)]
pub struct Frame(pub u64, pub u32, pub u8, pub bool);

#[derive(Default)]
pub struct Sample {
    pub event: usize,
    pub time: u64,
    pub cpu: i64,
    pub task: Task,
    pub comm: String,
    pub period: u64,
    pub ip: u64,
    pub site: u32,
    pub cpu_mode: u16,
    pub id: u64,
    pub mapping: Option<(u64, u64)>,
    pub raw: Bytes,
    pub stack: Vec<Frame>,
    /// Rare keys for the dictionary under `sample`.
    pub inner: Keys,
    /// Rare keys for the dictionary around it.
    pub outer: Keys,
}

pub type Keys = serde_json::Map<String, serde_json::Value>;

impl Serialize for Sample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { event, time, cpu, task: (pid, tid), comm, period, ip, site, .. } = self;
        let Self { cpu_mode, id, mapping, raw, stack, inner, outer, .. } = self;
        (
            event, time, cpu, pid, tid, comm, period, ip, site, cpu_mode, id, mapping, raw, stack,
            inner, outer,
        )
            .serialize(serializer)
    }
}
