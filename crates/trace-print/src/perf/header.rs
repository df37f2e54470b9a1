//! What a perf.data says about itself: its header, its events and its numbers of records.

use std::io::{self, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use trace_perf::report::{Census, percent};
use trace_perf::{CLOCKS, Event, Group, Metadata};

use crate::safe::printable;

const SECOND: u64 = 1_000_000_000;

/// perf's `--header`.
pub fn write(metadata: &Metadata, path: &Path, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# ========")?;
    for line in [of_file(metadata, path), of_recording(metadata)].concat().into_iter().flatten() {
        writeln!(out, "# {}", printable(&line))?;
    }
    writeln!(out, "# ========\n#")
}

fn of_file(metadata: &Metadata, path: &Path) -> Vec<Option<String>> {
    let modified = || path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
    let details = &metadata.details;
    let fact = |name: &str, value: &Option<String>| Some(format!("{name} : {}", value.as_ref()?));
    vec![
        modified().map(|time| format!("captured on    : {} UTC", date(time.as_secs()))),
        details.data.map(|(offset, _)| format!("data offset    : {offset}")),
        details.data.map(|(_, size)| format!("data size      : {size}")),
        fact("hostname", &metadata.hostname),
        fact("os release", &metadata.os_release),
        fact("perf version", &metadata.recorder_version),
        fact("arch", &metadata.arch),
        metadata.cpus.map(|(_, online)| format!("nrcpus online : {online}")),
        metadata.cpus.map(|(possible, _)| format!("nrcpus avail : {possible}")),
        fact("cpudesc", &details.cpu_description),
        fact("cpuid", &details.cpu_id),
        details.total_memory_kb.map(|size| format!("total memory : {size} kB")),
    ]
}

fn of_recording(metadata: &Metadata) -> Vec<Option<String>> {
    let (details, words) = (&metadata.details, &metadata.command_line);
    let mut lines = vec![(!words.is_empty()).then(|| format!("cmdline : {}", words.join(" ")))];
    for event in &metadata.events {
        lines.push(Some(format!("event : name = {}, {}", event.name, settings(event, " = "))));
    }
    for group in &details.groups {
        let name = group.name.as_deref().unwrap_or_default();
        lines.push(Some(format!("group: {name}{{{}}}", members(group, metadata).join(","))));
    }
    let seconds = |time: u64| format!("{}.{:06}", time / SECOND, time % SECOND / 1000);
    let times = details.sample_times;
    lines.extend([
        times.map(|(first, _)| format!("time of first sample : {}", seconds(first))),
        times.map(|(_, last)| format!("time of last sample : {}", seconds(last))),
        times.map(|(first, last)| {
            format!("sample duration : {:10.3} ms", last.saturating_sub(first) as f64 / 1e6)
        }),
        details
            .compression
            .map(|it| format!("compressed : Zstd, level = {}, ratio = {}", it.level, it.ratio)),
    ]);
    if let Some(clock) = details.clock {
        let name =
            CLOCKS.iter().find(|known| known.1 == clock.id).map_or("unknown", |known| known.0);
        let (day, own) = (clock.time_of_day_ns, clock.time_ns);
        lines.push(Some(format!("clockid: {name} ({})", clock.id)));
        lines.push(Some(format!(
            "reference time: {}.{:06} = {} (TOD) = {}.{:09} ({name})",
            date(day / SECOND),
            day % SECOND / 1000,
            seconds(day),
            own / SECOND,
            own % SECOND
        )));
    }
    lines
}

pub(super) fn members<'a>(group: &Group, metadata: &'a Metadata) -> Vec<&'a str> {
    let events = metadata.events.get(group.events.clone()).unwrap_or_default();
    events.iter().map(|event| event.name.as_str()).collect()
}

fn settings(event: &Event, between: &str) -> String {
    Vec::from_iter(event.settings().iter().map(|(name, value)| format!("{name}{between}{value}")))
        .join(", ")
}

/// Such as `2026-12-31 07:54:16`, in UTC.
fn date(seconds: u64) -> String {
    // Counted from 1 March of the year 0, so that a leap day ends its year.
    let days = seconds / 86_400 + 719_468;
    let (era, day) = (days / 146_097, days % 146_097);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    format!(
        "{}-{:02}-{:02} {:02}:{:02}:{:02}",
        400 * era + year + u64::from(month >= 10),
        (month + 2) % 12 + 1,
        day - (153 * month + 2) / 5 + 1,
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}

/// perf's `evlist`.
pub fn write_events(metadata: &Metadata, verbose: bool, out: &mut impl Write) -> io::Result<()> {
    metadata.events.iter().try_for_each(|event| match printable(&event.name) {
        name if verbose => writeln!(out, "{name}: {}", settings(event, ": ")),
        name => writeln!(out, "{name}"),
    })
}

/// perf's `--stats`.
pub fn write_census(census: &Census, metadata: &Metadata, out: &mut impl Write) -> io::Result<()> {
    let total = census.records.iter().map(|(_, count)| count).sum();
    writeln!(out, "\nAggregated stats:\n{:>20} events: {total:10}", "TOTAL")?;
    for (name, count) in &census.records {
        writeln!(out, "{name:>20} events: {count:10}  ({:4.1}%)", percent(*count, total))?;
    }
    for (event, &(samples, lost)) in metadata.events.iter().zip(&census.events) {
        if (samples, lost) != (0, 0) {
            writeln!(out, "{} stats:", printable(&event.name))?;
        }
        for (name, count) in [("SAMPLE", samples), ("LOST_SAMPLES", lost)] {
            if count > 0 {
                writeln!(out, "{name:>20} events: {count:10}")?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn dates_are_those_of_the_date_command() {
        assert_eq!(super::date(0), "1970-01-01 00:00:00");
        assert_eq!(super::date(1_709_251_199), "2024-02-29 23:59:59");
    }
}
