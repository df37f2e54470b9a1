//! Reads the scheduler's events of a perf.data, with the tasks as perf knows them.

mod tasks;

use trace_analysis::{Departure, Observation, TaskRef, What};
use trace_format::format::{EventFormat, Field};
use trace_perf::{Frame, Loss, Metadata, Profile};

use super::abi_of;
pub use tasks::{Task, TaskId, Tasks};

#[derive(Debug, thiserror::Error)]
#[error(
    "the file does not have every sched:sched_switch\n  record one with `tcmd perf sched record`"
)]
pub struct NoSwitches;

pub struct SchedEvent<'a> {
    pub seen: Observation<'a>,
    /// The task on the CPU.
    pub task: TaskId,
    pub detail: Detail,
    pub stack: &'a [Frame],
}

#[derive(Clone, Copy)]
pub enum Detail {
    /// With the kernel's letter for the state in which the task leaves.
    Switch {
        state: char,
        next: TaskId,
    },
    Wakeup(TaskId),
    Migration {
        task: TaskId,
        from: u32,
        to: u32,
    },
    /// The scheduler charged a task for its time on a CPU.
    Runtime {
        task: TaskId,
        time_ns: u64,
    },
    Lost(Loss),
}

struct TaskFields {
    pid: Field,
    comm: Field,
    priority: Option<Field>,
}

#[allow(clippy::large_enum_variant, reason = "one value for each type of event")]
enum Fields {
    Switch { next: TaskFields, state: Field, letters: Vec<(u64, char)> },
    Wakeup { queue: Option<Field> },
    Migration { from: Field, to: Field },
    Runtime { time: Field },
}

struct Rule {
    format: EventFormat,
    /// The task that the event is about; of a switch, the one that leaves.
    subject: TaskFields,
    fields: Fields,
}

pub struct SchedReader {
    /// By event.
    rules: Vec<Option<Rule>>,
    pub tasks: Tasks,
}

impl SchedReader {
    /// A piped file describes its events as it goes, so this reads up to the first sample.
    pub fn new(profile: &mut Profile) -> Result<Self, NoSwitches> {
        let mut tasks = Tasks::default();
        tasks.follow(profile);
        let mut rules = rules_of(profile.metadata());
        let is_named =
            |rule: &Option<Rule>, name| rule.as_ref().is_some_and(|it| it.format.name() == name);
        if rules.iter().any(|rule| is_named(rule, "sched_waking")) {
            rules
                .iter_mut()
                .filter(|rule| is_named(rule, "sched_wakeup"))
                .for_each(|it| *it = None);
        }
        let has_switches = rules.iter().any(|rule| is_named(rule, "sched_switch"));
        has_switches.then_some(Self { rules, tasks }).ok_or(NoSwitches)
    }

    pub fn has_wakeups(&self) -> bool {
        self.rules
            .iter()
            .flatten()
            .any(|rule| matches!(rule.format.name(), "sched_waking" | "sched_wakeup"))
    }

    pub fn has_runtimes(&self) -> bool {
        self.rules.iter().flatten().any(|rule| matches!(rule.fields, Fields::Runtime { .. }))
    }

    pub fn try_for_each<E>(
        &mut self,
        profile: &mut Profile,
        mut take: impl FnMut(&SchedEvent<'_>, &Tasks) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            self.tasks.follow(profile);
            let Some(sample) = profile.next_sample() else { return Ok(()) };
            let (ts, cpu, data) =
                (sample.time_ns.unwrap_or(0), sample.cpu.unwrap_or(0), sample.raw);
            for &loss in sample.losses {
                let seen = Observation::new(ts, loss.cpu.unwrap_or(cpu), -1, What::Lost);
                let event = SchedEvent {
                    seen,
                    task: self.tasks.id(0, &[]),
                    detail: Detail::Lost(loss),
                    stack: &[],
                };
                take(&event, &self.tasks)?;
            }
            let Some(Some(rule)) = self.rules.get(sample.event_index) else { continue };
            let pid = rule.format.pid(data).unwrap_or(sample.tid);
            self.tasks.check_ids(sample.tid, pid);
            if let Some((what, detail)) = rule.apply(data, &mut self.tasks) {
                let (seen, task) = (Observation::new(ts, cpu, pid, what), self.tasks.id(pid, &[]));
                let stack = if sample.event.has_stacks() { sample.stack } else { &[] };
                take(&SchedEvent { seen, task, detail, stack }, &self.tasks)?;
            }
        }
    }
}

fn rules_of(metadata: &Metadata) -> Vec<Option<Rule>> {
    let rule = |event: &trace_perf::Event| {
        let known = metadata.tracepoints.as_ref().filter(|_| event.samples_every_hit())?;
        let (system, text) = known.format_of(event).filter(|(system, _)| system == "sched")?;
        Rule::of(EventFormat::parse(system, text, abi_of(metadata)).ok()?)
    };
    metadata.events.iter().map(rule).collect()
}

impl Rule {
    fn of(format: EventFormat) -> Option<Self> {
        let field = |name: &str| format.field(name).cloned();
        let task = |prefix: &str| {
            let part = |name| field(&format!("{prefix}{name}"));
            Some(TaskFields { pid: part("pid")?, comm: part("comm")?, priority: part("prio") })
        };
        let fields = match format.name() {
            "sched_switch" => Fields::Switch {
                next: task("next_")?,
                state: field("prev_state")?,
                letters: state_letters(format.print_format()),
            },
            "sched_waking" => Fields::Wakeup { queue: None },
            "sched_wakeup" | "sched_wakeup_new" => Fields::Wakeup { queue: field("target_cpu") },
            "sched_migrate_task" => {
                Fields::Migration { from: field("orig_cpu")?, to: field("dest_cpu")? }
            }
            "sched_stat_runtime" => Fields::Runtime { time: field("runtime")? },
            _ => return None,
        };
        let subject = task("prev_").or_else(|| task(""))?;
        Some(Self { format, subject, fields })
    }

    fn apply<'a>(&self, data: &'a [u8], tasks: &mut Tasks) -> Option<(What<'a>, Detail)> {
        let subject = self.subject.read(data)?;
        let task = tasks.id(subject.pid, subject.comm);
        Some(match &self.fields {
            Fields::Switch { next, state, letters } => {
                let (next, state) = (next.read(data)?, state.u64(data)?);
                let letter = letters.iter().find(|(bit, _)| state & bit != 0);
                let what = What::Switch {
                    previous: subject,
                    departure: Departure::from_state(state),
                    next,
                };
                let state = letter.map_or('R', |&(_, letter)| letter);
                (what, Detail::Switch { state, next: tasks.id(next.pid, next.comm) })
            }
            Fields::Wakeup { queue } => {
                let queue = queue.as_ref().and_then(|queue| queue.u64(data)).map(|cpu| cpu as u32);
                (What::Wakeup { task: subject, queue }, Detail::Wakeup(task))
            }
            Fields::Migration { from, to } => {
                let (from, to) = (from.u64(data)? as u32, to.u64(data)? as u32);
                (What::Migration { pid: subject.pid, to }, Detail::Migration { task, from, to })
            }
            Fields::Runtime { time } => {
                (What::Other, Detail::Runtime { task, time_ns: time.u64(data)? })
            }
        })
    }
}

impl TaskFields {
    fn read<'a>(&self, data: &'a [u8]) -> Option<TaskRef<'a>> {
        let priority = self.priority.as_ref().and_then(|field| field.i64(data)).unwrap_or(0) as i32;
        Some(TaskRef { pid: self.pid.u64(data)? as i32, priority, comm: self.comm.string(data)? })
    }
}

/// The print format lists a letter for each bit, from the lowest on, as in `{ 0x01, "S" }`.
fn state_letters(print_format: &str) -> Vec<(u64, char)> {
    let entries = print_format.split('{').skip(1);
    let letters = entries.filter_map(|entry| entry.split('"').nth(1)?.chars().next());
    (0..u64::BITS).map(|bit| 1 << bit).zip(letters.filter(char::is_ascii_alphabetic)).collect()
}
