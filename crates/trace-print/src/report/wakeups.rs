//! `-w`: the wait on each `sched_switch` line, and trace-cmd's closing figures.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use trace_analysis::type_table::TypeTable;
use trace_format::Event;
use trace_format::format::Field;

use crate::line::{TimeUnit, timestamp};

/// Priorities below this are real-time ones.
const FIRST_NORMAL_PRIORITY: i64 = 100;

enum Role {
    Wakeup { pid: Field, success: Option<Field> },
    Switch { pid: Field, priority: Field },
}

fn role(event: Event<'_>) -> Option<Role> {
    let format = event.format().filter(|format| format.system() == "sched")?;
    let field = |name| format.field(name).cloned();
    match format.name() {
        "sched_wakeup" | "sched_wakeup_new" => {
            Some(Role::Wakeup { pid: field("pid")?, success: field("success") })
        }
        "sched_switch" => {
            Some(Role::Switch { pid: field("next_pid")?, priority: field("next_prio")? })
        }
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Wait {
    nanoseconds: u64,
    ended_at: u64,
}

#[derive(Default)]
struct Totals {
    count: u64,
    sum: u128,
    extremes: Option<(Wait, Wait)>,
}

impl Totals {
    fn add(&mut self, wait: Wait) {
        self.count += 1;
        self.sum += u128::from(wait.nanoseconds);
        let (shortest, longest) = self.extremes.get_or_insert((wait, wait));
        if wait.nanoseconds < shortest.nanoseconds {
            *shortest = wait;
        }
        if wait.nanoseconds > longest.nanoseconds {
            *longest = wait;
        }
    }

    fn write(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        let Some((shortest, longest)) = self.extremes else { return Ok(()) };
        let microseconds = |nanos: u128| format!("{}.{:03} usecs", nanos / 1000, nanos % 1000);
        let average = microseconds(self.sum / u128::from(self.count));
        writeln!(out, "{title}\nAverage wakeup latency: {average}")?;
        for (name, wait) in [("Maximum", longest), ("Minimum", shortest)] {
            let mut time = Vec::new();
            timestamp(&mut time, wait.ended_at, TimeUnit::Microseconds);
            let time = String::from_utf8_lossy(time.trim_ascii());
            let length = microseconds(wait.nanoseconds.into());
            writeln!(out, "{name} Latency: {length} at timestamp: {time}")?;
        }
        writeln!(out)
    }
}

#[derive(Default)]
pub struct Wakeups {
    roles: TypeTable<Option<Role>>,
    /// When each waiting task was woken, by file and pid.
    waiting: FxHashMap<(usize, i64), u64>,
    all: Totals,
    real_time: Totals,
}

impl Wakeups {
    /// The wait that `event` ends, if it brings in a task that was woken.
    pub fn observe(&mut self, event: Event<'_>) -> Option<u64> {
        let (file, data, now) = (event.stream().file, event.data(), event.timestamp());
        match self.roles.get(event, || role(event)).as_ref()? {
            Role::Wakeup { pid, success } => {
                if success.as_ref().is_none_or(|success| success.u64(data) != Some(0)) {
                    self.waiting.insert((file, pid.i64(data)?), now);
                }
                None
            }
            Role::Switch { pid, priority } => {
                let woken_at = self.waiting.remove(&(file, pid.i64(data)?))?;
                let wait = Wait { nanoseconds: now.saturating_sub(woken_at), ended_at: now };
                self.all.add(wait);
                if priority.i64(data)? < FIRST_NORMAL_PRIORITY {
                    self.real_time.add(wait);
                }
                Some(wait.nanoseconds)
            }
        }
    }

    /// After lost events, a task that seems to wait may already have run.
    pub fn forget_waiting(&mut self) {
        self.waiting.clear();
    }

    pub fn count(&self) -> u64 {
        self.all.count
    }

    pub fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        self.all.write("", out)?;
        self.real_time.write("RT task timings:\n", out)
    }
}
