//! The counts of one or more runs, with the ratios that they imply.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::HumanCount;
use serde::Serialize;
use trace_perf::{CountedRun, EventSpec, Reading};

use super::write_json;
use crate::safe::printable;

/// An event, the one that it is divided by, a factor, and what the result is.
const RATIOS: &[(&str, &str, f64, &str)] = &[
    ("instructions", "cycles", 1.0, "insn per cycle"),
    ("branch-misses", "branches", 100.0, "% of all branches"),
    ("cache-misses", "cache-references", 100.0, "% of all cache references"),
    ("L1-dcache-load-misses", "L1-dcache-loads", 100.0, "% of all L1-dcache loads"),
    ("LLC-load-misses", "LLC-loads", 100.0, "% of all LLC loads"),
];

/// A mean, and its standard error as a percentage if there were several values.
#[derive(Clone, Copy)]
struct Mean {
    value: f64,
    error_percent: Option<f64>,
}

impl Mean {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        let count = values.len() as f64;
        let value = values.iter().sum::<f64>() / count.max(1.0);
        let squares: f64 = values.iter().map(|one| (one - value).powi(2)).sum();
        let error_percent = (values.len() > 1 && value > 0.0)
            .then(|| 100.0 * (squares / (count - 1.0) / count).sqrt() / value);
        Self { value, error_percent }
    }

    fn spread(self) -> String {
        self.error_percent.map(|error| format!("  ( +- {error:5.2}% )")).unwrap_or_default()
    }
}

struct Line<'a> {
    /// The thread or the CPU.
    part: Option<&'a str>,
    event: &'a EventSpec,
    /// Or why there is none.
    count: Result<Mean, &'static str>,
    running_ns: u64,
    running_percent: f64,
}

impl<'a> Line<'a> {
    fn new(part: Option<&'a str>, event: &'a EventSpec, readings: &[Reading]) -> Self {
        let mean = |part: fn(&Reading) -> u64| {
            Mean::of(readings.iter().map(|reading| part(reading) as f64))
        };
        let (running, enabled) =
            (mean(|reading| reading.running_ns).value, mean(|reading| reading.enabled_ns).value);
        let count = match readings {
            [] => Err("<not supported>"),
            _ if running == 0.0 && enabled > 0.0 => Err("<not counted>"),
            _ => Ok(mean(|reading| reading.value)),
        };
        Self {
            part,
            event,
            count,
            running_ns: running as u64,
            running_percent: if enabled > 0.0 { 100.0 * running / enabled } else { 100.0 },
        }
    }

    /// `cycles` for `cycles:u` and for `cpu_core/cycles/u`.
    fn base_name(&self) -> &str {
        let name = &self.event.name;
        name.split('/').nth(1).unwrap_or(name).split(':').next().unwrap_or_default()
    }

    /// The unit and the modifiers: a ratio is true only of events that agree in them.
    fn qualifiers(&self) -> String {
        self.event.name.replacen(self.base_name(), "", 1)
    }

    /// The count as text, and its unit.
    fn amount(&self, grouped: bool) -> (String, &str) {
        let unit = if self.event.is_clock() { Some((1e-6, "msec")) } else { self.event.unit() };
        match (self.count, unit) {
            (Err(reason), _) => (reason.to_owned(), ""),
            (Ok(mean), Some((scale, unit))) => (format!("{:.2}", mean.value * scale), unit),
            (Ok(mean), None) if grouped => (HumanCount(mean.value.round() as u64).to_string(), ""),
            (Ok(mean), None) => (format!("{:.0}", mean.value), ""),
        }
    }
}

pub struct Table<'a> {
    subject: String,
    runs: usize,
    lines: Vec<Line<'a>>,
    elapsed_ns: Mean,
    cpu_ns: Option<[f64; 2]>,
    /// For an interval, when it ended.
    time: Option<Duration>,
}

impl<'a> Table<'a> {
    /// `runs` are those of one part after another, of which each has at least one.
    pub fn new(subject: &str, runs: &'a [CountedRun], time: Option<Duration>) -> Self {
        let parts = Vec::from_iter(runs.chunk_by(|a, b| a.part == b.part));
        let mut lines = Vec::new();
        for (index, (event, _)) in runs[0].readings.iter().enumerate() {
            for runs in &parts {
                let readings = Vec::from_iter(runs.iter().filter_map(|run| run.readings[index].1));
                lines.push(Line::new(runs[0].part.as_deref(), event, &readings));
            }
        }
        let runs = parts[0];
        let cpu = |mode: usize| {
            Mean::of(runs.iter().filter_map(|run| Some(run.cpu_times?[mode].as_nanos() as f64)))
                .value
        };
        Self {
            subject: subject.to_owned(),
            runs: runs.len(),
            lines,
            time,
            elapsed_ns: Mean::of(runs.iter().map(|run| run.elapsed.as_nanos() as f64)),
            cpu_ns: runs[0].cpu_times.map(|_| [cpu(0), cpu(1)]),
        }
    }

    fn value_beside(&self, own: &Line<'_>, test: impl Fn(&Line<'_>) -> bool) -> Option<f64> {
        Some(self.lines.iter().find(|line| line.part == own.part && test(line))?.count.ok()?.value)
            .filter(|&value| value > 0.0)
    }

    fn ratio(&self, line: &Line<'_>) -> Option<(f64, &'static str)> {
        let value = line.count.ok()?.value;
        if line.event.is_clock() {
            return Some((value / self.elapsed_ns.value, "CPUs utilized"));
        }
        if let Some((_, base, factor, label)) =
            RATIOS.iter().find(|ratio| ratio.0 == line.base_name())
        {
            return Some((
                factor * value
                    / self.value_beside(line, |other| {
                        other.base_name() == *base && other.qualifiers() == line.qualifiers()
                    })?,
                label,
            ));
        }
        let a_second = 1e9 * value / self.value_beside(line, |other| other.event.is_clock())?;
        Some(match a_second {
            // One kind of core has had only a part of the time.
            _ if line.base_name() == "cycles" && line.event.name.contains('/') => return None,
            _ if line.base_name() == "cycles" => (a_second / 1e9, "GHz"),
            1e6.. => (a_second / 1e6, "M/sec"),
            1e3.. => (a_second / 1e3, "K/sec"),
            _ => (a_second, "/sec"),
        })
    }

    /// What stands above the first interval.
    pub fn interval_heading(&self) -> String {
        format!("#           time {:1$}{2:>18} unit events\n", "", self.part_width(), "counts")
    }

    fn part_width(&self) -> usize {
        self.lines
            .iter()
            .filter_map(|line| Some(printable(line.part?).chars().count() + 1))
            .max()
            .unwrap_or(0)
    }

    /// A line for each event, and nothing else.
    pub fn counts(&self) -> String {
        let (mut text, width) = (String::new(), self.part_width());
        for line in &self.lines {
            text.extend(self.time.map(|time| format!("{:16.9} ", time.as_secs_f64())));
            text += &format!("{:width$}", printable(line.part.unwrap_or_default()));
            let (amount, unit) = line.amount(true);
            let ratio = self
                .ratio(line)
                .map(|(value, label)| format!("# {value:8.3} {label}"))
                .unwrap_or_default();
            let spread = line.count.map(Mean::spread).unwrap_or_default();
            let scaled = if line.running_percent < 99.995 {
                format!("  (scaled from {:.2}%)", line.running_percent)
            } else {
                String::new()
            };
            text +=
                format!("{amount:>18} {unit:4} {:32} {ratio:26}{spread}{scaled}", line.event.name)
                    .trim_end();
            text.push('\n');
        }
        text
    }

    pub fn text(&self) -> String {
        let runs = if self.runs > 1 { format!(" ({} runs)", self.runs) } else { String::new() };
        let mut text = format!(
            "\n Performance counter stats for '{}'{runs}:\n\n{}",
            printable(&self.subject),
            self.counts()
        );
        text += &format!(
            "\n{:18.9} seconds time elapsed{}\n\n",
            self.elapsed_ns.value / 1e9,
            self.elapsed_ns.spread()
        );
        if let Some([user, system]) = self.cpu_ns {
            text +=
                &format!("{:18.9} seconds user\n{:18.9} seconds sys\n\n", user / 1e9, system / 1e9);
        }
        text
    }

    pub fn separated(&self, separator: &str) -> String {
        let fields = |line: &Line<'_>| {
            let (amount, unit) = line.amount(false);
            let (running, percent) =
                (line.running_ns.to_string(), format!("{:.2}", line.running_percent));
            let time = self.time.map(|time| format!("{:.9}", time.as_secs_f64()));
            let part = line.part.map(|part| printable(part).replace(separator, "."));
            let counts = [amount.as_str(), unit, &line.event.name, &running, &percent];
            Vec::from_iter(time.as_deref().into_iter().chain(part.as_deref()).chain(counts))
                .join(separator)
                + "\n"
        };
        self.lines.iter().map(fields).collect()
    }

    pub fn write_as_json(&self, out: &mut impl Write) -> io::Result<()> {
        let counters = self.lines.iter().map(|line| CounterJson {
            count: line.count.ok().map(|mean| mean.value.round() as u64),
            error_percent: line.count.ok().and_then(|mean| mean.error_percent),
            event: &line.event.name,
            part: line.part,
            running_ns: line.running_ns,
            running_percent: line.running_percent,
        });
        let json = TableJson {
            counters: counters.collect(),
            elapsed_ns: self.elapsed_ns.value as u64,
            runs: self.runs,
            subject: &self.subject,
            system_ns: self.cpu_ns.map(|times| times[1] as u64),
            time_ns: self.time.map(|time| time.as_nanos() as u64),
            user_ns: self.cpu_ns.map(|times| times[0] as u64),
        };
        write_json(&json, out)
    }
}

#[derive(Serialize)]
struct TableJson<'a> {
    counters: Vec<CounterJson<'a>>,
    elapsed_ns: u64,
    runs: usize,
    subject: &'a str,
    system_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    user_ns: Option<u64>,
}

#[derive(Serialize)]
struct CounterJson<'a> {
    count: Option<u64>,
    error_percent: Option<f64>,
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<&'a str>,
    running_ns: u64,
    running_percent: f64,
}
