//! Moments in a thread's life, from which its time can later be accounted for.

use std::rc::Rc;

use super::task::Account;
use super::{Charge, Ledger, NameKey, Scheduler, TaskState};
use crate::causes::Share;
use crate::losses::LossMoment;
use crate::observation::Observation;

/// A moment at which a thread was seen running. While a mark exists, the scheduler keeps that
/// thread's ledger.
#[derive(Debug, Clone)]
pub(crate) struct Mark {
    pub(crate) ts: u64,
    pub(crate) pid: i32,
    pub(crate) cpu: u32,
    ledger: Option<Rc<Ledger>>,
    _watch: Rc<()>,
    /// The handler in which the mark was made. Its time is the work that is being measured.
    handler: Option<NameKey>,
    doubts: u32,
    exits: u32,
    cpu_changes: u64,
    loss_moment: LossMoment,
}

impl Scheduler {
    #[inline]
    pub(crate) fn mark(&mut self, seen: &Observation<'_>) -> Mark {
        let task = self.tasks.entry(seen.pid).or_default();
        let is_running = seen.pid > 0 && matches!(task.state, None | Some(TaskState::Running));
        let account = task.account.get_or_insert_with(|| Account::new(&self.empty_ledger));
        if !account.is_watched() {
            account.ledger = Rc::clone(&self.empty_ledger);
        }
        Mark {
            ts: seen.ts,
            pid: seen.pid,
            cpu: seen.cpu,
            ledger: is_running.then(|| Rc::clone(&account.ledger)),
            _watch: Rc::clone(&account.watch),
            handler: self.processors.at(seen.cpu).innermost_interrupt(),
            doubts: task.doubts,
            exits: task.exits,
            cpu_changes: self.processors.at(seen.cpu).changes,
            loss_moment: self.losses.now(),
        }
    }

    /// Whether the trace holds all that happened to the thread between `mark` and `seen`. Another
    /// CPU's loss matters unless the thread provably never left its own.
    #[inline]
    pub(crate) fn is_whole_since(&self, mark: &Mark, seen: &Observation<'_>) -> bool {
        let never_left = || {
            let is_unchanged =
                self.processors.get(mark.cpu).is_some_and(|on| on.changes == mark.cpu_changes);
            let is_pinned = self.saw_switch || mark.pid == 0;
            is_pinned && is_unchanged && (seen.pid, seen.cpu) == (mark.pid, mark.cpu)
        };
        self.losses.is_whole_since(mark.loss_moment) || never_left()
    }

    pub(crate) fn has_lost_events_since(&self, mark: &Mark) -> bool {
        !self.losses.is_whole_since(mark.loss_moment)
    }

    /// Whether the marked thread has ended, so that its id now means another.
    #[inline]
    pub(crate) fn has_exited_since(&self, mark: &Mark) -> bool {
        self.tasks.get(&mark.pid).is_some_and(|task| task.exits != mark.exits)
    }

    /// Gives `visit` each cause of the time between `mark` and `seen`. Together they are all of it.
    #[inline]
    pub(crate) fn explain(
        &self,
        mark: &Mark,
        seen: &Observation<'_>,
        mut visit: impl FnMut(Charge, u64),
    ) {
        let mut rest = seen.ts.saturating_sub(mark.ts);
        let task = self.tasks.get(&mark.pid).filter(|task| {
            let is_running = matches!(task.state, None | Some(TaskState::Running));
            seen.pid == mark.pid && is_running && task.doubts == mark.doubts
        });
        let account = task.and_then(|task| task.account.as_ref());
        let (Some(account), Some(earlier)) = (account, &mark.ledger) else {
            return visit(Charge::Unknown, rest);
        };
        if !Rc::ptr_eq(&account.ledger, earlier) {
            let own = mark.handler.map(Charge::Interrupt);
            let others = account.ledger.since(earlier).filter(|&(it, _)| Some(it) != own);
            for (cause, time_ns) in others {
                // An outer handler that was open at the mark is booked whole.
                visit(cause, time_ns.min(rest));
                rest = rest.saturating_sub(time_ns);
            }
        }
        visit(Charge::Running, rest);
    }

    /// The same, added up, and largest first.
    pub(crate) fn shares_since(&self, mark: &Mark, seen: &Observation<'_>) -> Vec<Share> {
        let mut ledger = Ledger::default();
        self.explain(mark, seen, |cause, time_ns| ledger.add(cause, time_ns, 1));
        self.shares(&ledger)
    }
}
