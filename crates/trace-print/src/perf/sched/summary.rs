//! The summary of `perf sched timehist`: each task's turns, and each CPU's idle time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use trace_analysis::{Departure, Totals};
use trace_input::perf::sched::{TaskId, Tasks};

use super::millis;
use super::timehist::{NAME_WIDTH, Options, label};

/// One turn on a CPU, and what came before it.
pub(super) struct Times {
    pub wait_ns: u64,
    /// How that wait began.
    pub departure: Option<Departure>,
    pub delay_ns: u64,
    pub run_ns: u64,
}

#[derive(Default)]
struct Tally {
    runs: Totals,
    sum_of_squares: f64,
    sleep_ns: u64,
    blocked_ns: u64,
    preempted_ns: u64,
    delay_ns: u64,
    migrations: u64,
}

#[derive(Default)]
pub(super) struct Summary {
    tasks: FxHashMap<TaskId, Tally>,
    idle: BTreeMap<u32, Tally>,
    /// The times of the first switch and of the latest.
    span: Option<(u64, u64)>,
}

impl Tally {
    /// The standard error of the mean run, as a share of that mean.
    fn error_percent(&self) -> f64 {
        let (count, total) = (self.runs.count as f64, self.runs.total_ns as f64);
        if self.runs.count < 2 || self.runs.total_ns == 0 {
            return 0.0;
        }
        let variance = (self.sum_of_squares - total * total / count).max(0.0) / (count - 1.0);
        100.0 * (variance / count).sqrt() / (total / count)
    }
}

impl Summary {
    pub(super) fn reach(&mut self, ts: u64) {
        self.span = Some((self.span.map_or(ts, |(start, _)| start), ts));
    }

    /// `None` is the CPU's idle task.
    pub(super) fn add(&mut self, task: Option<TaskId>, cpu: u32, times: &Times) {
        let tally = match task {
            Some(task) => self.tasks.entry(task).or_default(),
            None => self.idle.entry(cpu).or_default(),
        };
        tally.runs.add(times.run_ns);
        tally.sum_of_squares += (times.run_ns as f64).powi(2);
        tally.delay_ns = tally.delay_ns.saturating_add(times.delay_ns);
        let waits = match times.departure {
            Some(Departure::Preempted) => &mut tally.preempted_ns,
            Some(Departure::Blocked) => &mut tally.blocked_ns,
            _ => &mut tally.sleep_ns,
        };
        *waits = waits.saturating_add(times.wait_ns);
    }

    pub(super) fn count_migration(&mut self, task: TaskId) {
        self.tasks.entry(task).or_default().migrations += 1;
    }

    pub(super) fn write(
        &self,
        options: &Options,
        tasks: &Tasks,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write_heading(options.state, out)?;
        let mut rows = Vec::from_iter(self.tasks.iter().filter(|(_, tally)| tally.runs.count > 0));
        rows.sort_by_key(|(id, _)| (tasks[**id].tid, **id));
        for &(&id, tally) in &rows {
            let Totals { count, total_ns, min_ns, max_ns, .. } = tally.runs;
            let (name, parent) = (label(&tasks[id]), tasks[id].parent.unwrap_or(-1));
            write!(out, "{name:>NAME_WIDTH$}   {parent:5}  {count:9} {}", millis(total_ns, 8))?;
            let columns =
                |times: &[u64]| Vec::from_iter(times.iter().map(|&it| millis(it, 6))).join(" ");
            if options.state {
                writeln!(
                    out,
                    "{}",
                    columns(&[
                        tally.sleep_ns,
                        tally.blocked_ns,
                        tally.preempted_ns,
                        tally.delay_ns
                    ])
                )?;
            } else {
                let runs = columns(&[min_ns, tally.runs.mean_ns(), max_ns]);
                writeln!(out, "{runs}  {:5.2}   {:5}", tally.error_percent(), tally.migrations)?;
            }
        }
        // Of chosen tasks, the idle task is none.
        if !options.pids.is_empty() || !options.tids.is_empty() {
            return Ok(());
        }
        let span_ns = self.span.map_or(0, |(start, end)| end.saturating_sub(start));
        self.write_idle(options, span_ns, out)?;
        let all = || rows.iter().map(|(_, tally)| tally.runs);
        let switches: u64 =
            all().chain(self.idle.values().map(|it| it.runs)).map(|runs| runs.count).sum();
        let run_ns = all().fold(0u64, |sum, runs| sum.saturating_add(runs.total_ns));
        writeln!(out, "\n{:>32}: {}", "Total number of unique tasks", rows.len())?;
        writeln!(out, "Total number of context switches: {switches}")?;
        writeln!(out, "{:>32}: {}", "Total run time (msec)", millis(run_ns, 2))?;
        writeln!(
            out,
            "{:>32}: {} (x {})",
            "Total scheduling time (msec)",
            millis(span_ns, 2),
            options.cpu_count
        )
    }

    fn write_idle(&self, options: &Options, span_ns: u64, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\nIdle stats:")?;
        let cpus =
            (0..options.cpu_count).chain(self.idle.range(options.cpu_count..).map(|(&cpu, _)| cpu));
        for cpu in cpus.filter(|&cpu| options.shows_cpu(cpu)) {
            match self.idle.get(&cpu).map(|tally| tally.runs.total_ns) {
                Some(idle_ns) => {
                    let share = 100.0 * idle_ns as f64 / span_ns.max(1) as f64;
                    writeln!(
                        out,
                        "    CPU {cpu:2} idle for {} msec  ({share:6.2}%)",
                        millis(idle_ns, 6)
                    )?;
                }
                None => writeln!(
                    out,
                    "    CPU {cpu:2} never switched from idle: it was idle or busy throughout"
                )?,
            }
        }
        Ok(())
    }
}

fn write_heading(by_state: bool, out: &mut impl Write) -> io::Result<()> {
    let (title, columns, last_unit) = if by_state {
        ("Wait-time", "     sleep      iowait     preempt       delay", "(msec)")
    } else {
        ("Runtime", "   min-run     avg-run     max-run  stddev  migrations", "%")
    };
    writeln!(out, "\n{title} summary")?;
    writeln!(out, "{:>NAME_WIDTH$}  parent   sched-in     run-time {columns}", "comm")?;
    let units = "(count)       (msec)     (msec)      (msec)      (msec)";
    writeln!(out, "{:NAME_WIDTH$}            {units}       {last_unit}", "")?;
    writeln!(out, "{}", "-".repeat(117))
}
