//! `report --profile`: what each task spent its time on.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use trace_analysis::Totals;
use trace_analysis::profile::{Activity, Holder, Profile, Tally};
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
    pub profile: &'a Profile,
    /// The tasks to show, in order of their ids.
    pub pids: &'a [i32],
    /// Whether the tasks of a name are added up.
    pub is_by_name: bool,
    pub metadata: &'a Metadata,
    pub name: &'a dyn Fn(i32) -> TaskName,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (holder, activities) in &self.profile.shared() {
            match cpu_of(*holder) {
                Some(cpu) => writeln!(out, "\nGlobal CPU[{cpu}] Events"),
                None => writeln!(out, "\nGlobal Events"),
            }?;
            self.write_activities(activities, out)?;
        }
        for group in self.groups() {
            let TaskName { comm, title } = (self.name)(group[0]);
            match self.is_by_name {
                true => writeln!(out, "\ngroup: {}", printable(&comm)),
                false => writeln!(out, "\ntask: {title}"),
            }?;
            self.write_activities(&self.profile.activities_of(&group), out)?;
        }
        Ok(())
    }

    /// Its keys are in alphabetical order, and each task's part is made as it is written.
    pub fn to_json(&self) -> impl Serialize {
        let global = self.profile.shared().into_iter().map(|(holder, activities)| GlobalJson {
            cpu: cpu_of(holder),
            events: self.activities_to_json(&activities),
        });
        ProfileJson { global: global.collect(), left_out: self.profile.left_out(), tasks: self }
    }

    /// The tasks that are shown as one.
    fn groups(&self) -> impl Iterator<Item = Vec<i32>> {
        let (named, alone) =
            if self.is_by_name { (self.pids, &[][..]) } else { (&[][..], self.pids) };
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        named.iter().for_each(|&pid| by_name.entry((self.name)(pid).comm).or_default().push(pid));
        by_name.into_values().chain(alone.iter().map(|&pid| vec![pid]))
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
struct ProfileJson<'a> {
    global: Vec<GlobalJson>,
    left_out: u64,
    #[serde(serialize_with = "tasks_to_json")]
    tasks: &'a View<'a>,
}

fn tasks_to_json<S: Serializer>(view: &View<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(view.groups().map(|group| TaskJson {
        comm: (view.name)(group[0]).comm,
        events: view.activities_to_json(&view.profile.activities_of(&group)),
        pid: (!view.is_by_name).then_some(group[0]),
    }))
}

#[derive(Serialize)]
struct TaskJson {
    comm: String,
    events: Vec<ActivityJson>,
    pid: Option<i32>,
}

#[derive(Serialize)]
struct ActivityJson {
    count: u64,
    event: String,
    max_ns: u64,
    min_ns: u64,
    stacks: Vec<StackJson>,
    total_ns: u64,
}

#[derive(Serialize)]
struct StackJson {
    count: u64,
    stack: Vec<String>,
    total_ns: u64,
}
