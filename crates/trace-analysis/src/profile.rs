//! What each task spent its time on, by every kind of pair that the trace has.

mod hooks;
mod shape;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_format::format::SymbolTable;

use crate::calls::CallTracker;
use crate::causes::Name;
use crate::distribution::Totals;
use crate::losses::{LossMoment, LossWatch};
use crate::observation::{Departure, Observation, What};
use crate::scheduler::{Scheduler, Stretch, StretchKind, TaskState};
use hooks::HookTimer;
#[doc(hidden)]
pub use hooks::{BadHook, Hook};
#[doc(hidden)]
pub use shape::{Holder, merge_by_name};

/// Past this many stacks of one activity, further ones are only counted in its totals.
const MOST_STACKS: usize = 64;

/// Something that a task did.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// It was in this state.
    State(TaskState),
    /// It was in this system call.
    Syscall(Name),
    /// It was in the function that holds this address.
    Function(u64),
    /// A handler interrupted it.
    Interrupt {
        /// Whether it is a softirq.
        soft: bool,
        /// The handler, vector or softirq.
        name: Name,
    },
    /// It hit the event of this id, which takes no time.
    Event(u16),
    /// It was between two events that the user tied together.
    Pair {
        /// The first event.
        name: Name,
        /// The value that both carried; `None` for all those that found no room of their own.
        value: Option<u64>,
    },
}

/// All occurrences of one activity in one task.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Tally {
    /// Their lengths.
    pub totals: Totals,
    /// When the longest ended.
    pub max_ts: u64,
    /// When the shortest ended.
    pub min_ts: u64,
    /// For time off the CPU, the stacks at which it began, innermost first; the costliest first.
    pub stacks: Vec<(Vec<u64>, Totals)>,
}

/// One task's activities.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskProfile {
    /// The thread.
    pub pid: i32,
    /// Its activities, the one with most time first.
    pub activities: Vec<(Activity, Tally)>,
}

#[derive(Debug, Default)]
struct Thread {
    tallies: FxHashMap<Activity, Tally>,
    syscall: Option<(Name, u64, LossMoment)>,
    is_off_cpu: bool,
    stack: Vec<u64>,
}

/// Tallies every task's activities.
#[derive(Debug)]
pub struct Profile {
    scheduler: Scheduler,
    calls: CallTracker,
    losses: LossWatch,
    threads: FxHashMap<i32, Thread>,
    left_out: u64,
    hooks: Vec<HookTimer>,
    interrupts_by_cpu: bool,
    /// What is no task's.
    shared: BTreeMap<Holder, Thread>,
}

impl Profile {
    /// A profile of the kernel that has these symbols.
    pub fn new(symbols: &SymbolTable) -> Self {
        let (scheduler, losses, threads, hooks, shared) = Default::default();
        Self {
            scheduler,
            calls: CallTracker::new(symbols),
            losses,
            threads,
            left_out: 0,
            hooks,
            interrupts_by_cpu: false,
            shared,
        }
    }

    /// Takes the next observation, and the id of its event.
    pub fn observe(&mut self, seen: &Observation<'_>, event_id: u16) {
        let Self { scheduler, calls, threads, left_out, shared, interrupts_by_cpu, .. } = self;
        scheduler.observe(seen, |stretch| {
            if *interrupts_by_cpu && matches!(stretch.kind, StretchKind::Interrupt { .. }) {
                shared.entry(Holder::Cpu(stretch.cpu)).or_default().add_stretch(stretch);
            } else if stretch.certain {
                threads.entry(stretch.pid).or_default().add_stretch(stretch);
            } else {
                *left_out += 1;
            }
        });
        match calls.observe(seen) {
            Some(call) if call.certain => {
                threads.entry(call.pid).or_default().add(
                    Activity::Function(call.function),
                    call.total_ns,
                    seen.ts,
                );
            }
            Some(_) => *left_out += 1,
            None => {}
        }
        match seen.what {
            What::LossBegins | What::Lost => {
                self.losses.edge(seen.cpu, matches!(seen.what, What::LossBegins))
            }
            What::CallEntry { .. } | What::CallExit { .. } => {}
            What::InterruptEntry { .. } | What::InterruptExit { .. } => {}
            _ => self.observe_thread(seen, event_id),
        }
    }

    fn observe_thread(&mut self, seen: &Observation<'_>, event_id: u16) {
        let thread = self.threads.entry(seen.pid).or_default();
        match seen.what {
            What::Switch { departure, .. } => {
                thread.is_off_cpu = departure != Departure::Exited;
                thread.stack.clear();
            }
            What::Stack(frames) if thread.is_off_cpu && seen.pid != 0 => {
                thread.stack = frames.addresses().collect()
            }
            What::Stack(_) => {}
            What::SyscallEntry(name) => {
                thread.syscall = Some((name.into(), seen.ts, self.losses.now()))
            }
            What::SyscallExit => match thread.syscall.take() {
                Some((name, start, moment)) if self.losses.is_whole_since(moment) => {
                    thread.add(Activity::Syscall(name), seen.ts.saturating_sub(start), seen.ts);
                }
                Some(_) => self.left_out += 1,
                None => {}
            },
            _ => _ = thread.add(Activity::Event(event_id), 0, seen.ts),
        }
    }

    /// The scheduler's view of the tasks, for their names.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Pairs left out because events between them were lost.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    /// The tasks by thread id.
    pub fn tasks(&self) -> Vec<TaskProfile> {
        let profile =
            |(&pid, thread): (&i32, &Thread)| TaskProfile { pid, activities: thread.activities() };
        let mut tasks: Vec<_> = self
            .threads
            .iter()
            .filter(|(_, thread)| !thread.tallies.is_empty())
            .map(profile)
            .collect();
        tasks.sort_by_key(|task| task.pid);
        tasks
    }
}

impl Thread {
    fn activities(&self) -> Vec<(Activity, Tally)> {
        let mut activities: Vec<_> = self.tallies.clone().into_iter().collect();
        activities.sort_by_key(|(_, tally)| {
            (Reverse((tally.totals.total_ns, tally.totals.count)), tally.max_ts)
        });
        for (_, tally) in &mut activities {
            tally.stacks.sort_by_key(|(_, totals)| Reverse(totals.total_ns));
        }
        activities
    }

    fn add(&mut self, activity: Activity, duration_ns: u64, end: u64) -> &mut Tally {
        let tally = self.tallies.entry(activity).or_default();
        let is_first = tally.totals.count == 0;
        if is_first || duration_ns > tally.totals.max_ns {
            tally.max_ts = end;
        }
        if is_first || duration_ns < tally.totals.min_ns {
            tally.min_ts = end;
        }
        tally.totals.add(duration_ns);
        tally
    }

    fn add_stretch(&mut self, stretch: Stretch) {
        let duration_ns = stretch.end.saturating_sub(stretch.start);
        let (activity, stack) = match stretch.kind {
            StretchKind::Interrupt { soft, name } => {
                (Activity::Interrupt { soft, name }, Vec::new())
            }
            StretchKind::Task { state, .. } => {
                self.is_off_cpu = false;
                (Activity::State(state), std::mem::take(&mut self.stack))
            }
        };
        self.add(activity, duration_ns, stretch.end).add_stack(stack, duration_ns);
    }
}

impl Tally {
    fn add_stack(&mut self, stack: Vec<u64>, duration_ns: u64) {
        let stacks = &mut self.stacks;
        let known = stacks.iter().position(|(other, _)| *other == stack);
        if known.is_none() && !stack.is_empty() && stacks.len() < MOST_STACKS {
            let mut totals = Totals::default();
            totals.add(duration_ns);
            stacks.push((stack, totals));
        } else if let Some(index) = known {
            stacks[index].1.add(duration_ns);
        }
    }
}
