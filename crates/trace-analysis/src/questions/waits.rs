//! The waits of `report -w`. As in trace-cmd they run from `sched_wakeup`, when the task is on a
//! CPU's queue. Only in a trace without that event do they run from `sched_waking`.

use trace_format::{Event, RecordSource};

use crate::scheduler::{Scheduler, Stretch, StretchKind, TaskState};
use crate::survey::Survey;
use crate::type_table::TypeTable;
use crate::{Observation, Observer, Pass, Question, Threads, What};

/// A woken task's wait for a CPU.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub start: u64,
    pub end: u64,
    /// The CPU that it got.
    pub cpu: u32,
    pub pid: i32,
    pub is_real_time: bool,
    /// False if lost events may hide an earlier end.
    pub certain: bool,
}

/// Gives `take` each wait in the order of their ends, also those that a loss makes uncertain.
pub fn find_waits(source: &impl RecordSource, take: impl FnMut(Wait)) -> Threads {
    let (mut survey, mut types) = (Survey::default(), TypeTable::default());
    source.read(|record| {
        survey.observe(&record);
        if let Some(event) = record.event() {
            types.get(event, || is_queueing(event));
        }
    });
    let from_queueing = types.into_values().any(|is_queueing| is_queueing);
    let finder = WaitFinder { scheduler: Scheduler::default(), from_queueing, take };
    Question::default().ask_around(source, &survey.finish(source), finder).threads
}

fn is_queueing(event: Event<'_>) -> bool {
    event.format().is_some_and(|format| format.name() == "sched_wakeup")
}

struct WaitFinder<F> {
    scheduler: Scheduler,
    from_queueing: bool,
    take: F,
}

impl<F: FnMut(Wait)> Observer for WaitFinder<F> {
    fn observe(&mut self, seen: &Observation<'_>, _: &Pass<'_>) {
        const FIRST_NORMAL_PRIORITY: i32 = 100;
        let is_real_time = match seen.what {
            What::Wakeup { queue: None, .. } if self.from_queueing => return,
            What::Switch { next, .. } => next.priority < FIRST_NORMAL_PRIORITY,
            _ => false,
        };
        self.scheduler.observe(seen, |stretch| {
            if matches!(stretch.kind, StretchKind::Task { state: TaskState::Woken, .. }) {
                let Stretch { start, end, cpu, pid, certain, .. } = stretch;
                (self.take)(Wait { start, end, cpu, pid, is_real_time, certain });
            }
        });
    }
}
