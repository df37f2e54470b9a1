//! `perf sched latency`: how long each task waited for a CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::Serialize;
use trace_analysis::turns::Turns;
use trace_input::perf::sched::{Detail, SchedEvent, TaskId, Tasks};

use super::seconds;
use crate::safe::printable;

#[derive(Debug, Clone, Copy)]
pub enum SortKey {
    Average,
    Longest,
    Count,
    Runtime,
    Pid,
}

impl FromStr for SortKey {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.trim() {
            "avg" => Self::Average,
            "max" => Self::Longest,
            "switch" => Self::Count,
            "runtime" => Self::Runtime,
            "pid" => Self::Pid,
            _ => return Err("the keys are avg, max, switch, runtime and pid"),
        })
    }
}

#[derive(Debug, Clone, Default, Serialize)]
struct Delays {
    runtime_ns: u64,
    count: u64,
    total_ns: u64,
    max_ns: u64,
    max_start: u64,
    max_end: u64,
}

impl Delays {
    fn one(Range { start, end }: Range<u64>) -> Self {
        let time_ns = end.saturating_sub(start);
        Self {
            runtime_ns: 0,
            count: 1,
            total_ns: time_ns,
            max_ns: time_ns,
            max_start: start,
            max_end: end,
        }
    }

    fn add(&mut self, other: &Self) {
        self.runtime_ns = self.runtime_ns.saturating_add(other.runtime_ns);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.count += other.count;
        if other.max_ns > self.max_ns {
            (self.max_ns, self.max_start, self.max_end) =
                (other.max_ns, other.max_start, other.max_end);
        }
    }

    fn average_ns(&self) -> u64 {
        self.total_ns / self.count.max(1)
    }
}

#[derive(Serialize)]
pub struct Row {
    comm: String,
    /// The highest first.
    tids: Vec<i32>,
    #[serde(flatten)]
    delays: Delays,
}

#[derive(Default)]
pub struct Latencies {
    turns: Turns,
    delays: FxHashMap<TaskId, Delays>,
}

impl Latencies {
    pub fn take(&mut self, event: &SchedEvent<'_>) {
        let change = match event.detail {
            Detail::Lost(_) => return self.turns.lose(event.seen.ts, event.seen.cpu),
            _ => self.turns.observe(&event.seen),
        };
        // A row says how many threads it stands for, whether or not each had to wait.
        let (task, more) = match event.detail {
            Detail::Switch { next, .. } => {
                self.delays.entry(event.task).or_default();
                (next, change.and_then(|change| change.delay).map(Delays::one).unwrap_or_default())
            }
            Detail::Runtime { task, time_ns } => {
                (task, Delays { runtime_ns: time_ns, ..Delays::default() })
            }
            Detail::Wakeup(task) => (task, Delays::default()),
            Detail::Migration { .. } | Detail::Lost(_) => return,
        };
        self.delays.entry(task).or_default().add(&more);
    }

    pub fn warnings(&self) -> Vec<String> {
        super::warnings(&self.turns)
    }

    /// A row for each name, or with `by_thread` for each thread.
    pub fn rows(&self, tasks: &Tasks, by_thread: bool, keys: &[SortKey]) -> Vec<Row> {
        let mut threads = Vec::from_iter(self.delays.iter().filter(|(id, _)| tasks[**id].tid != 0));
        threads.sort_by_key(|(id, _)| Reverse((tasks[**id].tid, **id)));
        let mut rows = BTreeMap::new();
        for (place, (&id, delays)) in threads.into_iter().enumerate() {
            let comm = &tasks[id].comm;
            let key = if by_thread { (place, Reverse("")) } else { (0, Reverse(comm.as_str())) };
            let row = rows.entry(key).or_insert_with(|| Row {
                comm: comm.clone(),
                tids: Vec::new(),
                delays: Delays::default(),
            });
            row.tids.push(tasks[id].tid);
            row.delays.add(delays);
        }
        let mut rows = Vec::from_iter(rows.into_values().filter(|row| row.delays.count > 0));
        rows.sort_by_cached_key(|row| {
            Reverse(Vec::from_iter(keys.iter().map(|&key| row.value(key))))
        });
        rows
    }
}

impl Row {
    fn value(&self, key: SortKey) -> u64 {
        match key {
            SortKey::Average => self.delays.average_ns(),
            SortKey::Longest => self.delays.max_ns,
            SortKey::Count => self.delays.count,
            SortKey::Runtime => self.delays.runtime_ns,
            SortKey::Pid => self.tids[0].unsigned_abs().into(),
        }
    }
}

pub fn write_json(tasks: &[Row], out: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        tasks: &'a [Row],
    }
    crate::json::write_in_order(&Answer { tasks }, out)
}

pub fn write(rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    let millis = |time_ns: u64| time_ns as f64 / 1e6;
    let rule = |length| "-".repeat(length);
    writeln!(out, "\n {}", rule(139))?;
    writeln!(
        out,
        "  {:22}|{:>13}  |  {:8}| {:16}| {:16}| {:26}| {:23}|",
        "Task",
        "Runtime ms",
        "Count",
        "Avg delay ms",
        "Max delay ms",
        "Max delay start",
        "Max delay end"
    )?;
    writeln!(out, " {}", rule(139))?;
    let mut all = Delays::default();
    for Row { comm, tids, delays } in rows {
        let task = match tids[..] {
            [tid] => format!("{}:{tid} ", printable(comm)),
            _ => format!("{}:({}) ", printable(comm), tids.len()),
        };
        let [runtime, average, longest] =
            [delays.runtime_ns, delays.average_ns(), delays.max_ns].map(millis);
        let (count, [start, end]) = (delays.count, [delays.max_start, delays.max_end].map(seconds));
        writeln!(
            out,
            "  {task:22}|{runtime:11.3} ms |{count:9} | avg:{average:8.3} ms | max:{longest:8.3} ms | max start: {start:>12} s | max end: {end:>12} s"
        )?;
        all.add(delays);
    }
    writeln!(out, " {}", rule(113))?;
    writeln!(out, "  {:22}|{:11.3} ms |{:9} |", "TOTAL:", millis(all.runtime_ns), all.count)?;
    writeln!(out, " {}\n", rule(51))
}
