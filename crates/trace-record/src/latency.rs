//! Saves a latency tracer's worst section, which the kernel gives only as text.

use std::io::{BufRead, BufReader, Read};

use trace_format::Extras;
use trace_format::latency::LatencyReader;
use trace_format::write::Addition;
use tracefs::Instance;

use crate::destination::Store;
use crate::error::Context;
use crate::ring_buffers::parse_seconds;
use crate::{LatencySection, Result};

const PIECE: u64 = 256 * 1024;
const LATENCY_FORMAT: &str = "options/latency-format";
const CANNOT_STORE: &str = "cannot store the latency trace";

/// Stores the text of a stopped buffer, and where its section lies on the trace clock.
pub fn save(buffer: &Instance, store: &dyn Store) -> Result<LatencySection> {
    let mut text = buffer.open("trace")?;
    let mut head = None;
    loop {
        let mut piece = Vec::new();
        (&mut text).take(PIECE).read_to_end(&mut piece).context("cannot read the latency trace")?;
        if piece.is_empty() {
            break;
        }
        head.get_or_insert_with(|| String::from_utf8_lossy(&piece).into_owned());
        store.add(&Addition::LatencyText(piece)).context(CANNOT_STORE)?;
    }
    drop(text);
    let head = head.unwrap_or_default();
    let length_us = length_us(&head).filter(|_| first_entry(&head).is_some());
    if let (Some(length_us), Some(start)) = (length_us, start_ns(buffer, &head)) {
        let mut extras = Extras::default();
        for (key, time) in [("start", start), ("end", start + length_us * 1000)] {
            extras.notes.insert(format!("latency_{key}_ns"), time.to_string());
        }
        store.add(&Addition::Extras(extras)).context(CANNOT_STORE)?;
    }
    let may_miss_longer =
        LatencyReader::new(head.as_bytes()).is_ok_and(|reader| reader.header().may_miss_longer());
    Ok(LatencySection { tracer: buffer.tracer()?, length_us, may_miss_longer })
}

/// The longest section until now.
pub fn worst_us(buffer: &Instance) -> Option<u64> {
    buffer.read("tracing_max_latency").ok()?.trim().parse().ok()
}

/// The latency layout counts from the section's start, and the plain one gives the clock's time.
fn start_ns(buffer: &Instance, head: &str) -> Option<u64> {
    let since_start = time_since_start(first_entry(head)?)?;
    let layout = buffer.read(LATENCY_FORMAT).ok()?;
    buffer.write(LATENCY_FORMAT, "0").ok()?;
    let plain = buffer.open("trace");
    buffer.write(LATENCY_FORMAT, layout.trim()).ok()?;
    let mut lines = BufReader::new(plain.ok()?).split(b'\n').map_while(Result::ok);
    let entry = lines.find(|line| !line.starts_with(b"#"))?;
    clock_time(&String::from_utf8_lossy(&entry))?.checked_sub(since_start)
}

fn first_entry(text: &str) -> Option<&str> {
    text.lines().find(|line| !line.starts_with('#') && !line.is_empty())
}

/// Unlike the whole header, this line is readable whatever the task's name holds.
fn length_us(text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix("# latency: ")?.split(' ').next()?.parse().ok())
}

fn time_since_start(entry: &str) -> Option<u64> {
    let micros = |word: &str| word.split_once("us")?.0.parse::<u64>().ok();
    entry.split_whitespace().find_map(micros).map(|micros| micros * 1000)
}

fn clock_time(entry: &str) -> Option<u64> {
    let mut times = entry.split_whitespace().filter_map(|word| word.strip_suffix(':'));
    times.find_map(parse_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_found_in_both_layouts() {
        assert_eq!(time_since_start("irq_test-121  1d....  212us+: f <-g"), Some(212_000));
        assert_eq!(clock_time("irq_test-121 [001] d....  14.000212: f <-g"), Some(14_000_212_000));
        assert_eq!(length_us("#\n# latency: 50073 us, #4/4, CPU#1 | (M:preempt"), Some(50073));
    }
}
