//! `--summary`: how many events there are of each type, task and CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;
use trace_analysis::Threads;
use trace_analysis::type_table::TypeTable;
use trace_format::{Event, Lost, Record, RecordSource};
use trace_input::Input;

use crate::csv;
use crate::line::{Format, Options, TimeUnit, timestamp};
use crate::safe::printable;
use crate::units::format_nanos;

#[derive(Serialize)]
struct EventCount {
    system: String,
    event: String,
    count: u64,
}

#[derive(Serialize)]
struct TaskCount {
    pid: i32,
    comm: String,
    count: u64,
}

#[derive(Serialize)]
struct CpuCount {
    cpu: u32,
    count: u64,
}

#[derive(Default, Serialize)]
struct Summary {
    count: u64,
    first_ts: Option<u64>,
    last_ts: Option<u64>,
    /// The events that are known to be lost.
    lost: u64,
    /// The places where the kernel lost events without counting them.
    uncounted_losses: u64,
    events: Vec<EventCount>,
    tasks: Vec<TaskCount>,
    cpus: Vec<CpuCount>,
}

pub fn write(input: &Input, options: &Options, out: &mut impl Write) -> io::Result<()> {
    let summary = Summary::count(input);
    match options.format {
        Format::Text => {
            summary.write_text(options.time_unit(options.buffers.iter().flatten().next()), out)
        }
        Format::Json => crate::json::write_in_order(&summary, out),
        Format::Csv => summary.write_csv(out),
    }
}

impl EventCount {
    fn new(event: Event<'_>) -> Self {
        let (system, event) = event
            .format()
            .map_or(("unknown", "unknown"), |format| (format.system(), format.name()));
        Self { system: system.to_owned(), event: event.to_owned(), count: 0 }
    }
}

impl Summary {
    fn count(input: &Input) -> Self {
        let mut summary = Self::default();
        let mut types = TypeTable::default();
        let mut places = FxHashMap::<(usize, i32, u32), u64>::default();
        let mut threads = Threads::new(RecordSource::files(input));
        let Ok(()) = input.try_for_each_learning::<Infallible>(&mut threads, |record, _| {
            match record {
                Record::Event(event) => {
                    types.get(event, || EventCount::new(event)).count += 1;
                    *places.entry((event.stream().file, event.pid(), event.cpu())).or_default() +=
                        1;
                    summary.first_ts.get_or_insert(event.timestamp());
                    summary.last_ts = Some(event.timestamp());
                }
                Record::Lost(loss) => match loss.count {
                    Lost::Counted(count) => summary.lost = summary.lost.saturating_add(count),
                    Lost::Unknown => summary.uncounted_losses += 1,
                },
            }
            Ok(())
        });

        let name = |file, pid| threads.name_in(file, pid).into_owned();
        let events = types.into_values().map(|row| ((row.system, row.event), row.count));
        let tasks = places.iter().map(|(&(file, pid, _), &count)| ((pid, name(file, pid)), count));
        let cpus = places.iter().map(|(&(.., cpu), &count)| (cpu, count));
        summary.count = places.values().sum();
        summary.events =
            ranked(events, |(system, event), count| EventCount { system, event, count });
        summary.tasks = ranked(tasks, |(pid, comm), count| TaskCount { pid, comm, count });
        summary.cpus = ranked(cpus, |cpu, count| CpuCount { cpu, count });
        summary.cpus.sort_by_key(|row| row.cpu);
        summary
    }

    /// Each table's name, and its rows' names and counts.
    fn tables(&self) -> [(&str, Vec<(String, u64)>); 3] {
        let event = |row: &EventCount| (format!("{}:{}", row.system, row.event), row.count);
        let task = |row: &TaskCount| (format!("{}-{}", row.comm, row.pid), row.count);
        [
            ("event", self.events.iter().map(event).collect()),
            ("task", self.tasks.iter().map(task).collect()),
            ("cpu", self.cpus.iter().map(|row| (row.cpu.to_string(), row.count)).collect()),
        ]
    }

    fn write_text(&self, unit: TimeUnit, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{} events", self.count)?;
        if let (Some(first), Some(last)) = (self.first_ts, self.last_ts) {
            if unit != TimeUnit::Ticks {
                write!(out, " in {}", format_nanos(last.saturating_sub(first)))?;
            }
            for (before, time) in [(", from ", first), (" to ", last)] {
                let mut text = Vec::new();
                timestamp(&mut text, time, unit);
                write!(out, "{before}{}", String::from_utf8_lossy(text.trim_ascii()))?;
            }
        }
        match (self.lost, self.uncounted_losses) {
            (0, 0) => writeln!(out)?,
            (0, _) => writeln!(out, "; an unknown number lost")?,
            (lost, 0) => writeln!(out, "; {lost} lost")?,
            (lost, _) => writeln!(out, "; more than {lost} lost")?,
        }
        for (title, rows) in self.tables().iter().filter(|(_, rows)| !rows.is_empty()) {
            let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0).max(title.len());
            writeln!(out, "\n{title:width$} {:>10} {:>7}", "count", "share")?;
            for (name, count) in rows {
                let share = 100.0 * *count as f64 / self.count as f64;
                writeln!(out, "{:width$} {count:>10} {share:>5.1} %", printable(name))?;
            }
        }
        Ok(())
    }

    fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let mut text = b"by,name,count\n".to_vec();
        for (title, rows) in self.tables() {
            for (name, count) in rows {
                text.extend_from_slice(title.as_bytes());
                csv::name_cell(&mut text, name.as_bytes());
                writeln!(text, ",{count}")?;
            }
        }
        out.write_all(&text)
    }
}

/// Adds up the counts of equal keys, and gives a row for each, the largest first.
fn ranked<K: Ord, R>(counts: impl Iterator<Item = (K, u64)>, row: impl Fn(K, u64) -> R) -> Vec<R> {
    let mut sums = BTreeMap::<K, u64>::new();
    counts.for_each(|(key, count)| *sums.entry(key).or_default() += count);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|&(_, count)| Reverse(count));
    sums.into_iter().map(|(key, count)| row(key, count)).collect()
}
