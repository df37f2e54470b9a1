//! `report --profile`: what each task spent its time on.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::Totals;
use trace_analysis::profile::{Activity, Tally, TaskProfile};
use trace_analysis::scheduler::TaskState;
use trace_format::Metadata;

use super::names::TaskNames;
use crate::safe::printable;
use crate::table::timestamp;

const STACKS: usize = 3;

pub struct View<'a> {
    pub tasks: &'a [TaskProfile],
    pub left_out: u64,
    pub metadata: &'a Metadata,
    pub names: &'a TaskNames<'a>,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.tasks.iter().try_for_each(|task| self.write_task(task, out))
    }

    pub fn to_json(&self) -> impl Serialize {
        let tasks = self.tasks.iter().map(|task| self.task_to_json(task)).collect();
        ProfileJson { tasks, left_out: self.left_out }
    }

    /// trace-cmd's name for the activity, where it has one.
    fn name(&self, activity: &Activity) -> String {
        match activity {
            Activity::State(TaskState::Running) => "running".to_owned(),
            Activity::State(TaskState::Preempted) => "sched_switch:R".to_owned(),
            Activity::State(TaskState::Sleeping) => "sched_switch:S".to_owned(),
            Activity::State(TaskState::Blocked) => "sched_switch:D".to_owned(),
            Activity::State(_) => "sched_wakeup".to_owned(),
            Activity::Syscall(name) => format!("sys_enter:{name}"),
            Activity::Function(address) => format!("func: {}()", self.function(*address)),
            Activity::Interrupt { soft: true, name } => format!("softirq_entry:{name}"),
            Activity::Interrupt { name, .. } => format!("irq_handler_entry:{name}"),
            Activity::Event(id) => self
                .metadata
                .formats()
                .by_id(*id)
                .map_or(format!("event {id}"), |format| format.name().to_owned()),
            _ => "other".to_owned(),
        }
    }

    fn function(&self, address: u64) -> String {
        super::places::function_at(self.metadata.symbols(), address)
    }

    fn write_task(&self, task: &TaskProfile, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\ntask: {}", self.names.task(task.pid))?;
        for (activity, tally) in &task.activities {
            let Totals { count, total_ns, min_ns, max_ns, .. } = tally.totals;
            write!(out, "  Event: {} ({count})", printable(&self.name(activity)))?;
            if !matches!(activity, Activity::Event(_)) {
                let (max_ts, min_ts, mean) =
                    (timestamp(tally.max_ts), timestamp(tally.min_ts), tally.totals.mean_ns());
                write!(
                    out,
                    " Total: {total_ns} Avg: {mean} Max: {max_ns}(ts:{max_ts}) Min:{min_ns}(ts:{min_ts})"
                )?;
            }
            writeln!(out)?;
            for (stack, totals) in tally.stacks.iter().take(STACKS) {
                let share = crate::words::percent(totals.total_ns, total_ns);
                let stack = self.stack(stack).join(" < ");
                writeln!(out, "    {share:>5} ({}) {}", totals.count, printable(&stack))?;
            }
        }
        Ok(())
    }

    /// Without the tracer's frames, which lie above the scheduler's.
    fn stack(&self, addresses: &[u64]) -> Vec<String> {
        let mut functions: Vec<_> =
            addresses.iter().map(|&address| self.function(address)).collect();
        functions.drain(
            ..functions.iter().position(|function| function.contains("schedule")).unwrap_or(0),
        );
        functions
    }

    fn task_to_json(&self, task: &TaskProfile) -> TaskJson {
        let activity = |(activity, tally): &(Activity, Tally)| {
            let stacks = tally.stacks.iter().map(|(stack, totals)| StackJson {
                stack: self.stack(stack),
                count: totals.count,
                total_ns: totals.total_ns,
            });
            let Totals { count, total_ns, min_ns, max_ns, .. } = tally.totals;
            let (event, stacks) = (self.name(activity), stacks.collect());
            ActivityJson { event, count, total_ns, min_ns, max_ns, stacks }
        };
        let events = task.activities.iter().map(activity).collect();
        TaskJson { comm: self.names.comm(task.pid), pid: task.pid, events }
    }
}

#[derive(Serialize)]
struct ProfileJson {
    tasks: Vec<TaskJson>,
    left_out: u64,
}

#[derive(Serialize)]
struct TaskJson {
    comm: String,
    pid: i32,
    events: Vec<ActivityJson>,
}

#[derive(Serialize)]
struct ActivityJson {
    event: String,
    count: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    stacks: Vec<StackJson>,
}

#[derive(Serialize)]
struct StackJson {
    stack: Vec<String>,
    count: u64,
    total_ns: u64,
}
