//! `-w`: the wait that each selected `sched_switch` ends, on its line or summed up as JSON.

use std::io::{self, Write};
use std::iter::Peekable;
use std::sync::mpsc::{IntoIter, sync_channel};
use std::thread::Scope;

use serde::Serialize;
use trace_analysis::questions::{Wait, find_waits};
use trace_analysis::type_table::TypeTable;
use trace_analysis::{Distribution, Threads};
use trace_format::format::Field;
use trace_format::{Event, RecordSource};
use trace_input::Input;

use crate::line::{TimeUnit, timestamp};
use crate::table::Figures;

const WORST: usize = 10;
const WAITS_AHEAD: usize = 4096;

fn length(wait: &Wait) -> u64 {
    wait.end.saturating_sub(wait.start)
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
        self.sum += u128::from(length(&wait));
        let (shortest, longest) = self.extremes.get_or_insert((wait, wait));
        if length(&wait) < length(shortest) {
            *shortest = wait;
        }
        if length(&wait) > length(longest) {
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
            timestamp(&mut time, wait.end, TimeUnit::Microseconds);
            let time = String::from_utf8_lossy(time.trim_ascii());
            let waited = microseconds(length(&wait).into());
            writeln!(out, "{name} Latency: {waited} at timestamp: {time}")?;
        }
        writeln!(out)
    }
}

/// A selection may hide the wakeup, so another thread finds the waits among all events.
pub struct Wakeups {
    waits: Peekable<IntoIter<Wait>>,
    /// Those that end at the time of the latest switch.
    due: Vec<Wait>,
    next_pid: TypeTable<Option<Field>>,
    all: Totals,
    real_time: Totals,
    left_out: u64,
}

impl Wakeups {
    pub fn start<'scope>(
        input: &'scope Input,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<Self> {
        let (sender, waits) = sync_channel(WAITS_AHEAD);
        // Sending fails only when the report has ended early.
        let find = move || drop(find_waits(&input.unfiltered(), |wait| _ = sender.send(wait)));
        std::thread::Builder::new().spawn_scoped(scope, find)?;
        let (due, next_pid, all, real_time) = Default::default();
        Ok(Self { waits: waits.into_iter().peekable(), due, next_pid, all, real_time, left_out: 0 })
    }

    /// The wait that `event` ends, if it brings in a task that was woken.
    pub fn observe(&mut self, event: Event<'_>) -> Option<Wait> {
        let field = self.next_pid.get(event, || {
            event
                .format()
                .filter(|format| format.name() == "sched_switch")?
                .field("next_pid")
                .cloned()
        });
        let (pid, now) = (field.as_ref()?.i64(event.data())? as i32, event.timestamp());
        self.due.retain(|wait| wait.end == now);
        while let Some(wait) = self.waits.next_if(|wait| wait.end <= now) {
            self.due.extend(Some(wait).filter(|wait| wait.end == now));
        }
        let index = self.due.iter().position(|wait| (wait.pid, wait.cpu) == (pid, event.cpu()))?;
        let wait = self.due.swap_remove(index);
        if !wait.certain {
            self.left_out += 1;
            return None;
        }
        self.all.add(wait);
        if wait.is_real_time {
            self.real_time.add(wait);
        }
        Some(wait)
    }

    pub fn count(&self) -> u64 {
        self.all.count
    }

    pub fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        self.all.write("", out)?;
        self.real_time.write("RT task timings:\n", out)
    }
}

#[derive(Serialize)]
struct WakeupsJson {
    count: u64,
    #[serde(flatten)]
    figures: Option<Figures>,
    worst: Vec<WaitJson>,
    left_out: u64,
}

#[derive(Serialize)]
struct WaitJson {
    duration_ns: u64,
    ts: u64,
    cpu: u32,
    comm: String,
    pid: i32,
}

/// The waits that the text shows, as one object.
pub fn write_json(input: &Input, out: &mut impl Write) -> io::Result<()> {
    let (mut lengths, mut worst) = (Distribution::default(), Vec::<Wait>::new());
    let mut threads = Threads::new(RecordSource::files(input));
    let (count, left_out) = std::thread::scope(|scope| {
        let mut wakeups = Wakeups::start(input, scope)?;
        input.try_for_each_learning(&mut threads, |record, _| {
            if let Some(wait) = record.event().and_then(|event| wakeups.observe(event)) {
                lengths.add(length(&wait));
                worst.insert(worst.partition_point(|other| length(other) >= length(&wait)), wait);
                worst.truncate(WORST);
            }
            io::Result::Ok(())
        })?;
        io::Result::Ok((wakeups.count(), wakeups.left_out))
    })?;
    let row = |wait: &Wait| {
        let Wait { start: ts, cpu, pid, .. } = *wait;
        WaitJson { duration_ns: length(wait), ts, cpu, comm: threads.name(pid).into_owned(), pid }
    };
    let figures = lengths.summary().map(|summary| Figures::of(&summary).without_count());
    crate::json::write(
        &WakeupsJson { count, figures, worst: worst.iter().map(row).collect(), left_out },
        out,
    )
}
