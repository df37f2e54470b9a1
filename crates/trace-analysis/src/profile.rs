//! What each task spent its time on, by every kind of pair that the trace has.

mod hooks;
mod shape;
mod tallies;

use std::collections::BTreeMap;

use trace_format::format::SymbolTable;

use crate::calls::CallTracker;
use crate::causes::Name;
use crate::distribution::Totals;
use crate::losses::{LossMoment, LossWatch};
use crate::observation::{Departure, Observation, What};
use crate::scheduler::{Scheduler, Stretch, StretchKind, TaskState};
use crate::sweep::ThreadTable;
use hooks::HookTimer;
#[doc(hidden)]
pub use hooks::{BadHook, Hook};
#[doc(hidden)]
pub use shape::Holder;
use tallies::{ActivityKey, Catalog, Tallies};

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
    tallies: Tallies,
    syscall: Option<(ActivityKey, u64, LossMoment)>,
    is_off_cpu: bool,
    stack: Box<[u64]>,
}

/// Tallies every task's activities.
#[derive(Debug)]
pub struct Profile {
    scheduler: Scheduler,
    calls: CallTracker,
    losses: LossWatch,
    threads: ThreadTable<i32, Thread>,
    catalog: Catalog,
    left_out: u64,
    hooks: Vec<HookTimer>,
    interrupts_by_cpu: bool,
    /// What is no task's.
    shared: BTreeMap<Holder, Thread>,
}

impl Profile {
    /// A profile of the kernel that has these symbols.
    pub fn new(symbols: &SymbolTable) -> Self {
        let (scheduler, losses, threads, catalog, hooks, shared) = Default::default();
        Self {
            scheduler,
            calls: CallTracker::new(symbols),
            losses,
            threads,
            catalog,
            left_out: 0,
            hooks,
            interrupts_by_cpu: false,
            shared,
        }
    }

    /// Takes the next observation, and the id of its event.
    pub fn observe(&mut self, seen: &Observation<'_>, event_id: u16) {
        let Self {
            scheduler, calls, threads, catalog, left_out, shared, interrupts_by_cpu, ..
        } = self;
        scheduler.observe(seen, |stretch| {
            if *interrupts_by_cpu && matches!(stretch.kind, StretchKind::Interrupt { .. }) {
                shared.entry(Holder::Cpu(stretch.cpu)).or_default().add_stretch(stretch, catalog);
            } else if stretch.certain {
                threads.entry(stretch.pid).or_default().add_stretch(stretch, catalog);
            } else {
                *left_out += 1;
            }
        });
        match calls.observe(seen) {
            Some(call) if call.certain => {
                let tallies = &mut threads.entry(call.pid).or_default().tallies;
                let function = catalog.key(Activity::Function(call.function));
                catalog.add(tallies, function, (call.total_ns, seen.ts), &[]);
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
        let (thread, catalog) = (self.threads.entry(seen.pid).or_default(), &mut self.catalog);
        match seen.what {
            What::Switch { departure, .. } => {
                thread.is_off_cpu = departure != Departure::Exited;
                thread.stack = Box::default();
            }
            What::Stack(frames) if thread.is_off_cpu && seen.pid != 0 => {
                thread.stack = frames.addresses().collect()
            }
            What::Stack(_) => {}
            What::SyscallEntry(name) => {
                let call = catalog.key(Activity::Syscall(name.into()));
                thread.syscall = Some((call, seen.ts, self.losses.now()));
            }
            What::SyscallExit => match thread.syscall.take() {
                Some((call, start, moment)) if self.losses.is_whole_since(moment) => {
                    catalog.add(
                        &mut thread.tallies,
                        call,
                        (seen.ts.saturating_sub(start), seen.ts),
                        &[],
                    );
                }
                Some(_) => self.left_out += 1,
                None => {}
            },
            _ => {
                let event = catalog.key(Activity::Event(event_id));
                catalog.add(&mut thread.tallies, event, (0, seen.ts), &[]);
            }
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
        let profile = |pid| TaskProfile { pid, activities: self.activities_of(&[pid]) };
        self.pids().into_iter().map(profile).collect()
    }
}

impl Thread {
    fn add_stretch(&mut self, stretch: Stretch, catalog: &mut Catalog) {
        let duration_ns = stretch.end.saturating_sub(stretch.start);
        let (activity, stack) = match stretch.kind {
            StretchKind::Interrupt { soft, name } => {
                (Activity::Interrupt { soft, name }, Box::default())
            }
            StretchKind::Task { state, .. } => {
                self.is_off_cpu = false;
                (Activity::State(state), std::mem::take(&mut self.stack))
            }
        };
        let activity = catalog.key(activity);
        catalog.add(&mut self.tallies, activity, (duration_ns, stretch.end), &stack);
    }
}
