//! `report --profile`: what each task spent its time on.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::Totals;
use trace_analysis::profile::{Activity, Holder, Tally, TaskProfile};
use trace_analysis::scheduler::TaskState;
use trace_format::Metadata;

use crate::safe::printable;
use crate::table::timestamp;

const STACKS: usize = 3;

pub struct TaskName {
    pub comm: String,
    /// With its id, and safe for a terminal.
    pub title: String,
}

pub struct View<'a> {
    pub tasks: &'a [TaskProfile],
    /// The activities that are no task's.
    pub shared: &'a [(Holder, Vec<(Activity, Tally)>)],
    /// Whether each of `tasks` stands for all of its name.
    pub is_by_name: bool,
    pub left_out: u64,
    pub metadata: &'a Metadata,
    pub name: &'a dyn Fn(i32) -> TaskName,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (holder, activities) in self.shared {
            match cpu_of(*holder) {
                Some(cpu) => writeln!(out, "\nGlobal CPU[{cpu}] Events"),
                None => writeln!(out, "\nGlobal Events"),
            }?;
            self.write_activities(activities, out)?;
        }
        for task in self.tasks {
            let TaskName { comm, title } = (self.name)(task.pid);
            match self.is_by_name {
                true => writeln!(out, "\ngroup: {}", printable(&comm)),
                false => writeln!(out, "\ntask: {title}"),
            }?;
            self.write_activities(&task.activities, out)?;
        }
        Ok(())
    }

    pub fn to_json(&self) -> impl Serialize {
        let tasks = self.tasks.iter().map(|task| TaskJson {
            comm: (self.name)(task.pid).comm,
            pid: (!self.is_by_name).then_some(task.pid),
            events: self.activities_to_json(&task.activities),
        });
        let global = self.shared.iter().map(|(holder, activities)| GlobalJson {
            cpu: cpu_of(*holder),
            events: self.activities_to_json(activities),
        });
        ProfileJson { tasks: tasks.collect(), global: global.collect(), left_out: self.left_out }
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
            Activity::Pair { name, value: Some(value) } => match value.cast_signed() {
                small @ -4095..0x1_0000_0000 => format!("{name}:{small}"),
                _ => format!("{name}:{value:#x}"),
            },
            Activity::Pair { name, .. } => format!("{name}:others"),
            _ => "other".to_owned(),
        }
    }

    fn function(&self, address: u64) -> String {
        super::places::function_at(self.metadata.symbols(), address)
    }

    fn write_activities(
        &self,
        activities: &[(Activity, Tally)],
        out: &mut impl Write,
    ) -> io::Result<()> {
        for (activity, tally) in activities {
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

    fn activities_to_json(&self, activities: &[(Activity, Tally)]) -> Vec<ActivityJson> {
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
        activities.iter().map(activity).collect()
    }
}

fn cpu_of(holder: Holder) -> Option<u32> {
    if let Holder::Cpu(cpu) = holder { Some(cpu) } else { None }
}

#[derive(Serialize)]
struct GlobalJson {
    cpu: Option<u32>,
    events: Vec<ActivityJson>,
}

#[derive(Serialize)]
struct ProfileJson {
    tasks: Vec<TaskJson>,
    global: Vec<GlobalJson>,
    left_out: u64,
}

#[derive(Serialize)]
struct TaskJson {
    comm: String,
    pid: Option<i32>,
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
