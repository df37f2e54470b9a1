//! `report --profile` and the JSON of `report -w`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};
use trace_analysis::profile::{Activity, Profile, Tally, TaskProfile};
use trace_analysis::scheduler::{Scheduler, TaskState};
use trace_analysis::sections::Ranking;
use trace_analysis::{Decoder, Observation, Totals};
use trace_format::{Metadata, Record};

use super::names::TaskNames;
use super::table::{summary_to_json, timestamp};
use crate::console::printable;
use crate::exit::UsageError;
use crate::input::Input;

const STACKS: usize = 3;
const WORST_WAKEUPS: usize = 10;

/// Visits each selected record, with its event's id.
fn observe(input: &Input, mut visit: impl FnMut(&Observation<'_>, u16)) -> Result<()> {
    let decoder = Decoder::new(only_metadata(input)?);
    input.for_each(|record| {
        let id = if let Record::Event(event) = &record { event.id() } else { 0 };
        visit(&decoder.decode(&record), id);
        Ok(())
    })
}

fn only_metadata(input: &Input) -> Result<&Metadata> {
    match input.files() {
        [file] => Ok(file.trace.metadata()),
        _ => Err(UsageError::new("this summary is of one trace\n  give -i once").into()),
    }
}

/// What each task spent its time on.
pub fn profile(input: &Input, json: bool, out: &mut impl Write) -> Result<()> {
    let metadata = only_metadata(input)?;
    let mut profile = Profile::new(metadata.symbols());
    observe(input, |seen, id| profile.observe(seen, id))?;
    let view = View { metadata, names: TaskNames::new(Some(metadata), profile.scheduler()) };
    let tasks = profile.tasks();
    if json {
        let tasks: Value = tasks.iter().map(|task| view.to_json(task)).collect();
        writeln!(out, "{}", json!({"tasks": tasks, "left_out": profile.left_out()}))?;
    } else {
        tasks.iter().try_for_each(|task| view.write(task, out))?;
    }
    if profile.left_out() > 0 {
        warn!("{} pairs span lost events, and are left out", profile.left_out());
    }
    Ok(())
}

/// The time from each wakeup until its task ran, as JSON.
pub fn wakeups(input: &Input, out: &mut impl Write) -> Result<()> {
    let (mut scheduler, mut ranking) = (Scheduler::default(), Ranking::new(WORST_WAKEUPS));
    observe(input, |seen, _| scheduler.observe(seen, |stretch| ranking.add_wakeup(stretch)))?;
    let (report, names) =
        (ranking.finish(), TaskNames::new(Some(only_metadata(input)?), &scheduler));
    let mut object = report.summary.as_ref().map_or(json!({"count": 0}), summary_to_json);
    let worst = report.worst.iter().map(|wait| {
        json!({"duration_ns": wait.duration_ns, "ts": wait.ts, "cpu": wait.cpu, "comm": names.comm(wait.pid), "pid": wait.pid})
    });
    object["worst"] = worst.collect();
    object["left_out"] = report.left_out.into();
    writeln!(out, "{object}")?;
    Ok(())
}

struct View<'a> {
    metadata: &'a Metadata,
    names: TaskNames<'a>,
}

impl View<'_> {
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

    fn write(&self, task: &TaskProfile, out: &mut impl Write) -> io::Result<()> {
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
                let share = super::words::percent(totals.total_ns, total_ns);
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

    fn to_json(&self, task: &TaskProfile) -> Value {
        let activity = |(activity, tally): &(Activity, Tally)| {
            let stacks = tally.stacks.iter().map(|(stack, totals)| {
                json!({"stack": self.stack(stack), "count": totals.count, "total_ns": totals.total_ns})
            });
            let Totals { count, total_ns, min_ns, max_ns, .. } = tally.totals;
            json!({
                "event": self.name(activity), "count": count, "total_ns": total_ns,
                "min_ns": min_ns, "max_ns": max_ns, "stacks": stacks.collect::<Value>(),
            })
        };
        let events: Value = task.activities.iter().map(activity).collect();
        json!({"comm": self.names.comm(task.pid), "pid": task.pid, "events": events})
    }
}
