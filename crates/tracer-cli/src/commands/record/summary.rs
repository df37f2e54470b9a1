//! What the user is told when a file is finished.

use std::collections::BTreeMap;

use trace_print::latency_view::MAY_MISS_LONGER;
use trace_record::{Asked, CpuLosses, LatencySection, Subject, Summary};
use tracefs::EventName;

use crate::units::{format_bytes, format_nanos};

/// A pattern that matches more events than this gets one line for them all.
const EVENTS_LISTED: usize = 4;

pub fn print(summary: &Summary) {
    note!("{}", headline(summary));
    if summary.file.trimmed {
        note!("  with -m, the file has only the newest of them");
    }
    let none = BTreeMap::new();
    let hits_in = |name: &str| {
        let buffer = summary.buffers.iter().find(|buffer| buffer.name == name);
        buffer.map_or(&none, |buffer| &buffer.hits)
    };
    let mut silent = Vec::new();
    for Asked { buffer, what } in &summary.asked {
        let place = if buffer.is_empty() { String::new() } else { format!(" in {buffer}") };
        for (label, count) in rows(what, hits_in(buffer)) {
            note!("{count:>10}  {label}{place}");
            silent
                .extend((count == 0).then(|| format!("{label}{place} had no hits{}", hint(what))));
        }
    }
    hits_in("")
        .get(&EventName::new("ftrace", "print"))
        .inspect(|count| note!("{count:>10}  markers"));
    match &summary.latency {
        Some(LatencySection { tracer, length_us: Some(length), may_miss_longer }) => {
            note!("  {tracer}: the worst section took {}", format_nanos(length * 1000));
            if *may_miss_longer {
                note!("{MAY_MISS_LONGER}");
            }
        }
        Some(LatencySection { tracer, .. }) => silent.push(format!("{tracer} saw no section")),
        None => {}
    }
    for warning in silent {
        warn!("{warning}");
    }
}

fn headline(summary: &Summary) -> String {
    let mut line = format!("{}: {}", summary.file.place, format_bytes(summary.file.size));
    if !summary.buffers.is_empty() {
        let lost = match (summary.lost(), summary.interference.is_empty()) {
            (count, true) => count.to_string(),
            (0, false) => "an unknown number".to_owned(),
            (count, false) => format!("at least {count}"),
        };
        line += &format!(", {} events, {lost} lost", summary.events());
    }
    match summary.elapsed {
        Some(elapsed) => format!("{line}, in {}", format_nanos(elapsed.as_nanos() as u64)),
        None => line,
    }
}

pub fn warn_of_losses(summary: &Summary) {
    let size_kb = summary.losses.iter().map(|cpu| cpu.advised_kb).max().unwrap_or_default();
    let advice = format!("record again with -b {size_kb}, or with fewer events");
    warn_of(&summary.losses, |cpu| cpu.overflowed, "a buffer was full", &advice);
    let advice = "storing failed, or another program was reading the buffer";
    warn_of(&summary.losses, |cpu| cpu.unsaved, "they were not stored", advice);
    warn_of_unplaced_losses(&summary.missed_hits, &summary.interference);
}

/// Warns of the losses that the buffers' own counters do not show.
pub fn warn_of_unplaced_losses(missed_hits: &BTreeMap<String, u64>, interference: &[String]) {
    for (event, count) in missed_hits.iter().filter(|(_, count)| **count > 0) {
        warn!(
            "the kernel missed {count} hits of {event}\n  more calls were open than the probe has slots, or it fired inside another probe"
        );
    }
    interference.iter().for_each(|what| warn!("{what}"));
}

fn warn_of(losses: &[CpuLosses], count: fn(&CpuLosses) -> u64, cause: &str, advice: &str) {
    let (mut total, mut lines) = (0, String::new());
    for loss @ CpuLosses { buffer, cpu, .. } in losses.iter().filter(|loss| count(loss) > 0) {
        let of = if buffer.is_empty() { String::new() } else { format!(" of {buffer}") };
        lines += &format!("\n  CPU {cpu}{of}: {} lost", count(loss));
        total += count(loss);
    }
    if total > 0 {
        warn!("{total} events were lost because {cause}{lines}\n  {advice}");
    }
}

/// Fails if anything went wrong on the way to the file.
pub fn check(summary: &mut Summary) -> anyhow::Result<()> {
    crate::exit::first_failure(summary.failures.drain(..).map(Into::into).collect())
}

/// The summary's lines for one thing that was asked for.
fn rows(subject: &Subject, hits: &BTreeMap<EventName, u64>) -> Vec<(String, u64)> {
    let hits_of = |event: &EventName| hits.get(event).copied().unwrap_or(0);
    match subject {
        Subject::Tracer(name) if tracefs::is_latency_tracer(name) => Vec::new(),
        Subject::Tracer(name) => {
            let is_own = |event: &EventName| {
                let from_elsewhere = ["print", "bprint", "bputs", "kernel_stack", "user_stack"];
                event.system == "ftrace" && !from_elsewhere.contains(&event.name.as_str())
            };
            let own = hits.iter().filter(|(event, _)| is_own(event)).map(|(_, hits)| hits);
            vec![(format!("{name} tracer"), own.sum())]
        }
        Subject::Events { optional: true, .. } => Vec::new(),
        Subject::Events { events, .. } if events.len() <= EVENTS_LISTED => {
            events.iter().map(|event| (event.to_string(), hits_of(event))).collect()
        }
        Subject::Events { pattern, events, .. } => {
            let label = format!("{pattern} ({} events)", events.len());
            vec![(label, events.iter().map(hits_of).sum())]
        }
    }
}

fn hint(subject: &Subject) -> &'static str {
    match subject {
        Subject::Tracer(name) if name == "blk" => {
            "\n  choose a disk first: echo 1 > /sys/block/DISK/trace/enable"
        }
        Subject::Tracer(name) if name == "hwlat" => "\n  no gap was longer than tracing_thresh",
        _ => "",
    }
}
