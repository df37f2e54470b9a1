//! Reading and writing whole files.

mod damage;
mod peer;
mod reading;
mod spool;
mod trimmed;

use trace_format::synthetic::TraceBuilder;
use trace_format::{Compression, Encoding, FileVersion, Lost, Record, Records, Trace};

const ENCODINGS: [Encoding; 4] = [
    Encoding { version: FileVersion::V7, compression: Compression::Zstd },
    Encoding { version: FileVersion::V7, compression: Compression::Zlib },
    Encoding { version: FileVersion::V7, compression: Compression::None },
    Encoding { version: FileVersion::V6, compression: Compression::None },
];

/// A record's time, instance and CPU, and its bytes or its loss.
type Seen = (u64, String, u32, Result<Vec<u8>, Lost>);

fn collect(mut records: Records) -> Vec<Seen> {
    let mut seen = Vec::new();
    while let Some(record) = records.next_record() {
        let content = match record {
            Record::Event(event) => Ok(event.data().to_vec()),
            Record::Lost(loss) => Err(loss.count),
        };
        let stream = record.stream();
        seen.push((record.timestamp(), stream.instance.clone(), stream.cpu, content));
    }
    seen
}

fn times(records: Records) -> Vec<u64> {
    collect(records).into_iter().map(|seen| seen.0).collect()
}

/// Adds `count` events of some 200 bytes: the nth at n microseconds, on CPU n modulo `cpus`.
fn add_ticks(builder: &mut TraceBuilder, count: u32, cpus: u32) {
    let tick = builder.event_type("test", "tick", &["u32 n", "char pad[180]"], r#""n=%u", REC->n"#);
    builder.task(7, "a task");
    for n in 1..=count {
        builder.event(n % cpus, u64::from(n) * 1000, 7, tick, &[n.into(), "".into()]);
    }
}

fn ticks(count: u32, cpus: u32) -> TraceBuilder {
    let mut builder = TraceBuilder::new();
    add_ticks(&mut builder, count, cpus);
    builder
}

fn tick_times(numbers: impl IntoIterator<Item = u64>) -> Vec<u64> {
    numbers.into_iter().map(|n| n * 1000).collect()
}

fn open(bytes: &[u8]) -> Trace {
    Trace::from_bytes(bytes.to_vec()).unwrap()
}
