//! `perf sched timehist`: a line for each turn of a task on a CPU.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use trace_analysis::turns::{Turn, Turns};
use trace_analysis::{TaskRef, What};
use trace_input::perf::sched::{Detail, SchedEvent, Task, TaskId, Tasks};
use trace_perf::{Frame, UNKNOWN};

use super::summary::{Summary, Times};
use super::{millis, seconds};
use crate::safe::printable;

pub(super) const NAME_WIDTH: usize = 30;
/// Every stack of a switch begins with these.
const SCHEDULER: [&str; 3] = ["__schedule", "schedule", "preempt_schedule"];

pub struct Options {
    pub lines: bool,
    pub summary: bool,
    pub wakeups: bool,
    pub migrations: bool,
    pub next: bool,
    pub state: bool,
    pub priority: bool,
    pub cpu_visual: bool,
    /// `None` leaves stacks out.
    pub max_stack: Option<usize>,
    /// An empty list allows all.
    pub pids: Vec<i32>,
    pub tids: Vec<i32>,
    pub cpus: Vec<u32>,
    pub window: RangeInclusive<u64>,
    /// How many the machine had.
    pub cpu_count: u32,
}

impl Options {
    pub(super) fn shows_task(&self, task: &Task) -> bool {
        (self.pids.is_empty() || self.pids.contains(&task.process.unwrap_or(task.tid)))
            && (self.tids.is_empty() || self.tids.contains(&task.tid))
    }

    pub(super) fn shows_cpu(&self, cpu: u32) -> bool {
        self.cpus.is_empty() || self.cpus.contains(&cpu)
    }
}

pub struct Printer<W> {
    options: Options,
    turns: Turns,
    summary: Summary,
    out: W,
}

impl<W: Write> Printer<W> {
    pub fn start(options: Options, out: W) -> io::Result<Self> {
        let mut printer =
            Self { options, turns: Turns::default(), summary: Summary::default(), out };
        if printer.options.lines {
            printer.write_heading()?;
        }
        Ok(printer)
    }

    pub fn take(&mut self, event: &SchedEvent<'_>, tasks: &Tasks) -> io::Result<()> {
        let (ts, cpu) = (event.seen.ts, event.seen.cpu);
        if let Detail::Lost(loss) = event.detail {
            self.turns.lose(ts, cpu);
            let count = loss.count.map_or("some".to_owned(), |count| count.to_string());
            return writeln!(self.out, "{:>15} lost {count} events on cpu {cpu}", seconds(ts));
        }
        match (self.turns.observe(&event.seen), event.detail) {
            (Some(change), Detail::Switch { state, .. }) => {
                self.end_turn(event, &change.turn, state, tasks)
            }
            (_, Detail::Wakeup(woken)) if self.options.wakeups => self.write_remark(
                event,
                woken,
                format!("awakened: {}", label(&tasks[woken])),
                tasks,
            ),
            (_, Detail::Migration { task, from, to }) => {
                if self.options.window.contains(&ts) {
                    self.summary.count_migration(task);
                }
                let remark = format!("migrated: {} cpu {from} => {to}", label(&tasks[task]));
                if self.options.migrations {
                    self.write_remark(event, task, remark, tasks)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// Gives the warnings.
    pub fn finish(mut self, tasks: &Tasks) -> io::Result<Vec<String>> {
        if self.options.summary {
            self.summary.write(&self.options, tasks, &mut self.out)?;
        }
        self.out.flush()?;
        Ok(super::warnings(&self.turns))
    }

    fn end_turn(
        &mut self,
        event: &SchedEvent<'_>,
        turn: &Turn,
        state: char,
        tasks: &Tasks,
    ) -> io::Result<()> {
        let What::Switch { previous, next, .. } = event.seen.what else { return Ok(()) };
        let (since, until) = (*self.options.window.start(), *self.options.window.end());
        let (end, cpu, task) = (event.seen.ts.min(until), event.seen.cpu, &tasks[event.task]);
        if event.seen.ts < since || turn.start.unwrap_or(event.seen.ts) > until {
            return Ok(());
        }
        self.summary.reach(end);
        if !self.options.shows_task(task) || !self.options.shows_cpu(cpu) {
            return Ok(());
        }
        let start = turn.start.map(|start| start.max(since));
        let before =
            |ts: Option<u64>| start.zip(ts).map_or(0, |(start, ts)| start.saturating_sub(ts));
        let times = Times {
            wait_ns: before(turn.left.map(|(ts, _)| ts)),
            departure: turn.left.map(|(_, departure)| departure),
            delay_ns: before(turn.ready),
            run_ns: start.map_or(0, |start| end.saturating_sub(start)),
        };
        self.summary.add((task.tid != 0).then_some(event.task), cpu, &times);
        if !self.options.lines {
            return Ok(());
        }
        self.write_start(end, cpu, if task.tid == 0 { 'i' } else { 's' }, &label(task))?;
        if self.options.priority {
            write!(self.out, " {:<8} ", previous.priority)?;
        }
        [times.wait_ns, times.delay_ns, times.run_ns]
            .iter()
            .try_for_each(|&it| write!(self.out, "{}", millis(it, 6)))?;
        self.write_end(if task.tid == 0 { 'I' } else { state }, next)?;
        if let Some(depth) =
            self.options.max_stack.filter(|_| task.tid != 0 && !event.stack.is_empty())
        {
            write!(self.out, "   {}", printable(&callers(event.stack, depth)))?;
        }
        writeln!(self.out)
    }

    fn write_start(&mut self, ts: u64, cpu: u32, mark: char, task: &str) -> io::Result<()> {
        write!(self.out, "{:>15} [{cpu:04}] ", seconds(ts))?;
        if self.options.cpu_visual {
            let marks =
                (0..=self.options.cpu_count).map(|column| if column == cpu { mark } else { ' ' });
            write!(self.out, " {} ", String::from_iter(marks))?;
        }
        write!(self.out, " {task:NAME_WIDTH$} ")
    }

    fn write_end(&mut self, state: char, next: TaskRef<'_>) -> io::Result<()> {
        if self.options.state {
            write!(self.out, " {state:>5} ")?;
        }
        if self.options.next {
            let next =
                format!("next: {}[{}]", printable(&String::from_utf8_lossy(next.comm)), next.pid);
            write!(self.out, " {next:NAME_WIDTH$}")?;
        } else if self.options.wakeups {
            write!(self.out, "  {:NAME_WIDTH$}", "")?;
        }
        Ok(())
    }

    /// A line about what the running task did to `other`.
    fn write_remark(
        &mut self,
        event: &SchedEvent<'_>,
        other: TaskId,
        remark: String,
        tasks: &Tasks,
    ) -> io::Result<()> {
        let (ts, cpu, task) = (event.seen.ts, event.seen.cpu, &tasks[event.task]);
        let is_chosen = self.options.shows_task(task) || self.options.shows_task(&tasks[other]);
        if !(self.options.lines
            && is_chosen
            && self.options.window.contains(&ts)
            && self.options.shows_cpu(cpu))
        {
            return Ok(());
        }
        let mark = if matches!(event.detail, Detail::Migration { .. }) { 'm' } else { ' ' };
        let name = if task.tid == 0 { "swapper".to_owned() } else { label(task) };
        self.write_start(ts, cpu, mark, &name)?;
        let times_width = if self.options.priority { 44 } else { 34 };
        writeln!(self.out, "{:times_width$}{remark}", "")
    }

    fn write_heading(&mut self) -> io::Result<()> {
        let Options { cpu_visual, priority, state, cpu_count, .. } = self.options;
        let digits =
            String::from_iter((0..=cpu_count).filter_map(|cpu| char::from_digit(cpu % 16, 16)));
        let dashes = "-".repeat(NAME_WIDTH.max(digits.len()));
        let rows = [
            [
                "time",
                "cpu",
                &digits,
                "task name",
                "prio",
                "wait time",
                "sch delay",
                "run time",
                "state",
            ],
            ["", "", "", "[tid/pid]", "", "(msec)", "(msec)", "(msec)", ""],
            [dashes.as_str(); 9],
        ];
        for [time, cpu, visual, task, prio, wait, delay, run, letter] in rows {
            write!(self.out, "{time:>15.15} {cpu:>6.6} ")?;
            if cpu_visual {
                write!(self.out, " {visual:width$.width$} ", width = digits.len())?;
            }
            write!(self.out, " {task:NAME_WIDTH$.NAME_WIDTH$}")?;
            if priority {
                write!(self.out, "  {prio:8.8}")?;
            }
            write!(self.out, "  {wait:>9.9}  {delay:>9.9}  {run:>9.9}")?;
            if state {
                write!(self.out, "  {letter:5.5}")?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }
}

/// `name[tid]`, or `name[tid/pid]` for a thread that is not its process's first.
pub(super) fn label(task: &Task) -> String {
    let (comm, tid) = (printable(&task.comm), task.tid);
    match task.process {
        _ if tid == 0 => "<idle>".to_owned(),
        Some(pid) if pid != tid => format!("{comm}[{tid}/{pid}]"),
        _ => format!("{comm}[{tid}]"),
    }
}

fn callers(stack: &[Frame], depth: usize) -> String {
    // The scheduler's two frames do not count.
    let names = stack.iter().take(depth.saturating_add(2)).flat_map(|frame| {
        let inlined = frame.site.inlined.iter().map(|name| format!("{name} (inlined)"));
        inlined.chain([frame.site.symbol.as_deref().unwrap_or(UNKNOWN).to_owned()])
    });
    Vec::from_iter(names.filter(|name| !SCHEDULER.contains(&name.as_str()))).join(" <- ")
}
