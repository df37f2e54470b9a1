//! The page's data: little-endian columns, each gzipped and in base64, which no text of the trace
//! can break out of. `web/timeline/trace.js` reads them.

use std::io::{self, BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::{Compression, write::GzEncoder};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Lane, Page, Track};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub fn write(page: &Page<'_>, out: &mut impl Write) -> io::Result<()> {
    let events = &page.timeline.events;
    let lanes = page.order.iter().flat_map(|track| page.timeline.tracks[track].values());
    let spans = lanes.flatten();
    let numbers =
        |values: &[u32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();

    column(out, "index", [index(page).to_string()])?;
    column(out, "event-step", steps(events.timestamps.iter().map(|time| page.time(*time))))?;
    column(out, "event-cpu", [numbers(&events.cpus)])?;
    column(out, "event-task", [numbers(&events.tasks)])?;
    column(out, "event-kind", [numbers(&events.kinds)])?;
    column(out, "text-length", [numbers(&events.text_lengths)])?;
    column(out, "text", [&events.text])?;
    column(out, "span-step", steps(spans.clone().map(|span| page.time(span.start))))?;
    let lengths = spans.clone().map(|span| ((span.end - span.start) as f64).to_le_bytes());
    column(out, "span-length", lengths)?;
    column(out, "span-value", spans.map(|span| span.value.to_le_bytes()))
}

/// Differences compress far better than the times themselves.
fn steps(times: impl Iterator<Item = u64>) -> impl Iterator<Item = [u8; 8]> {
    times.scan(0.0, |last, time| {
        let time = time as f64;
        Some((time - std::mem::replace(last, time)).to_le_bytes())
    })
}

fn column(
    out: &mut impl Write,
    name: &str,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> io::Result<()> {
    write!(out, r#"<script type="application/gzip" id="column-{name}">"#)?;
    let base64 = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
    let mut packer = BufWriter::new(GzEncoder::new(base64, Compression::new(3)));
    parts.into_iter().try_for_each(|part| packer.write_all(part.as_ref()))?;
    packer.into_inner()?.finish()?.finish()?;
    writeln!(out, "</script>")
}

fn index(page: &Page<'_>) -> Value {
    let timeline = page.timeline;
    let places: FxHashMap<_, _> = page.order.iter().zip(0i64..).collect();
    let mut tasks = vec![Value::Null; timeline.tasks.len()];
    for (&(pid, comm), &number) in &timeline.tasks {
        let track = places.get(&Track::Task(pid)).unwrap_or(&-1);
        tasks[number as usize] =
            json!({"name": timeline.task_label(pid, Some(comm)), "track": track});
    }
    let kinds = timeline.kinds.texts.iter().zip(&timeline.notable_kinds);
    let kinds: Vec<_> =
        kinds.map(|(name, notable)| json!({"name": name, "notable": notable})).collect();
    json!({
        "originSeconds": page.extent.start / NANOS_PER_SECOND,
        "originNanos": page.extent.start % NANOS_PER_SECOND,
        "length": page.time(page.extent.end),
        "labels": timeline.labels.texts,
        "kinds": kinds,
        "tasks": tasks,
        "tracks": tracks(page),
    })
}

fn tracks(page: &Page<'_>) -> Vec<Value> {
    let mut end = 0;
    let describe = |track: &Track| {
        let lanes = page.timeline.tracks[track].iter().map(|(lane, spans)| {
            end += spans.len();
            json!({"kind": kind(*track, *lane), "first": end - spans.len(), "end": end})
        });
        let cpu = if let Track::Cpu(cpu) = track { Some(cpu) } else { None };
        json!({"cpu": cpu, "lanes": lanes.collect::<Vec<_>>()})
    };
    page.order.iter().map(describe).collect()
}

fn kind(track: Track, lane: Lane) -> &'static str {
    match lane {
        Lane::Tasks => "tasks",
        Lane::SoftIrqs => "softirqs",
        Lane::Irqs => "irqs",
        Lane::States => "states",
        Lane::Calls(_) => "calls",
        Lane::Lost => "lost",
        Lane::Counter if matches!(track, Track::Idle(_)) => "idle",
        Lane::Counter => "frequency",
    }
}
