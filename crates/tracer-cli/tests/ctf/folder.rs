//! Builds a CTF 1.8 folder, laid out as LTTng and perf lay out theirs.

use std::collections::BTreeMap;
use std::fs;

use tempfile::TempDir;

const TYPES: &str = "/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = true; } := i32;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = monotonic; freq = 1000000000; };
typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := time;
";
const PACKET_CONTEXT: &str =
    "time timestamp_begin; time timestamp_end; u64 packet_size; u64 events_discarded; u32 cpu_id;";
const PACKET_CONTEXT_SIZE: usize = 4 * 8 + 4;

/// A field's bytes.
pub struct Value(Vec<u8>);

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self(number.to_le_bytes().into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self(number.to_le_bytes().into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self([text.as_bytes(), &[0]].concat())
    }
}

/// The values of an event, contexts first.
#[macro_export]
macro_rules! values {
    ($($value:expr),*) => { vec![$($crate::folder::Value::from($value)),*] };
}

#[derive(Default)]
struct Stream {
    packets: Vec<u8>,
    events: Vec<u8>,
    packet_start: u64,
    discarded: u64,
}

pub struct Folder {
    metadata: String,
    classes: u32,
    streams: BTreeMap<u32, Stream>,
    latest: u64,
}

impl Folder {
    /// `context` declares the fields that come before each event's own.
    pub fn new(environment: &str, context: &str) -> Self {
        let metadata = format!(
            "{TYPES}env {{ {environment} }};
            stream {{
                packet.context := struct {{ {PACKET_CONTEXT} }};
                event.header := struct {{ u32 id; time timestamp; }};
                event.context := struct {{ {context} }};
            }};\n"
        );
        Self { metadata, classes: 0, streams: BTreeMap::new(), latest: 0 }
    }

    pub fn lttng_kernel([major, minor, patch]: [u32; 3], context: &str) -> Self {
        let environment = format!(
            r#"domain = "kernel"; tracer_name = "lttng-modules";
            tracer_major = {major}; tracer_minor = {minor}; tracer_patchlevel = {patch};"#
        );
        Self::new(&environment, context)
    }

    pub fn lttng_user(context: &str) -> Self {
        Self::new(r#"domain = "ust"; tracer_name = "lttng-ust";"#, context)
    }

    pub fn class(&mut self, name: &str, fields: &str) -> u32 {
        let id = self.classes;
        self.metadata += &format!(
            "event {{ name = \"{name}\"; id = {id}; fields := struct {{ {fields} }}; }};\n"
        );
        self.classes += 1;
        id
    }

    pub fn event(&mut self, cpu: u32, micros: u64, class: u32, values: Vec<Value>) {
        self.latest = self.latest.max(micros);
        let events = &mut self.streams.entry(cpu).or_default().events;
        events.extend(class.to_le_bytes());
        events.extend((micros * 1000).to_le_bytes());
        events.extend(values.into_iter().flat_map(|value| value.0));
    }

    /// Makes the CPU's data begin late, as it does when older packets were overwritten.
    pub fn start_at(&mut self, cpu: u32, micros: u64) {
        self.streams.entry(cpu).or_default().packet_start = micros;
    }

    pub fn end_packet(&mut self, cpu: u32, micros: u64, discarded: u64) {
        let stream = self.streams.entry(cpu).or_default();
        stream.discarded += discarded;
        let bits = 8 * (PACKET_CONTEXT_SIZE + stream.events.len()) as u64;
        let context = [stream.packet_start * 1000, micros * 1000, bits, stream.discarded];
        stream.packets.extend(context.map(u64::to_le_bytes).as_flattened());
        stream.packets.extend(cpu.to_le_bytes());
        stream.packets.append(&mut stream.events);
        stream.packet_start = micros;
    }

    pub fn write(mut self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("metadata"), &self.metadata).unwrap();
        for cpu in self.streams.keys().copied().collect::<Vec<_>>() {
            self.end_packet(cpu, self.latest, 0);
            let file = folder.path().join(format!("channel0_{cpu}"));
            fs::write(file, &self.streams[&cpu].packets).unwrap();
        }
        folder
    }
}
