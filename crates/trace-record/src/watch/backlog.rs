//! What waits for the saver. The lookout never does, so a slow disk costs it no event.

use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::history::CpuPages;
use super::incident::beats;
use super::{Incident, Tally};
use crate::limits::run_when_idle;

const MOST_WAITING: usize = 32;
/// With more waiting than this, the worst goes first and not the oldest.
const MOST_IN_ORDER: usize = 4;
/// How long the saver may wait for an idle CPU before it takes its share of a busy one.
const PATIENCE: Duration = Duration::from_secs(3);
/// The count of breaches that are not saved is passed on this often.
const COUNT_PERIOD: Duration = Duration::from_secs(5);

/// An incident with its events.
pub struct Cut {
    pub incident: Incident,
    pub time: RangeInclusive<u64>,
    pub pages: Vec<CpuPages>,
}

#[derive(Default)]
struct State {
    waiting: Vec<Cut>,
    floor: Option<u64>,
    tally: Tally,
    /// The saver's thread, and since when it has been at work.
    working: Option<(i32, Instant)>,
    is_closed: bool,
}

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    news: Condvar,
}

/// Closes a backlog when it is dropped, so that no failure leaves the saver waiting.
pub struct Closer<'a>(&'a Backlog);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Backlog {
    pub fn new(floor: Option<u64>) -> Self {
        Self { state: Mutex::new(State { floor, ..State::default() }), ..Self::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn floor(&self) -> Option<u64> {
        self.state().floor
    }

    pub fn tally(&self) -> Tally {
        self.state().tally
    }

    pub fn count(&self, tally: Tally) {
        self.state().tally = tally;
    }

    /// Gives up the mildest incidents while those that wait hold more than `most_bytes`.
    pub fn push(&self, cut: Cut, most_bytes: usize) {
        let waiting = &mut self.state().waiting;
        waiting.push(cut);
        while waiting.len() > MOST_WAITING || waiting.len() > 1 && size_of(waiting) > most_bytes {
            let mildest = (0..waiting.len()).rev().min_by_key(|&at| waiting[at].incident.rank());
            mildest.map(|at| waiting.remove(at));
        }
        self.news.notify_all();
    }

    /// Gives a saver that has been slow its usual priority. Tells whether it has work.
    pub fn hurry(&self) -> bool {
        let state = self.state();
        if let Some((thread, _)) = state.working.filter(|(_, since)| since.elapsed() > PATIENCE) {
            run_when_idle(thread, false);
        }
        state.working.is_some() || !state.waiting.is_empty()
    }

    pub fn closer(&self) -> Closer<'_> {
        Closer(self)
    }

    pub fn close(&self) {
        let mut state = self.state();
        state.is_closed = true;
        state.working.iter().for_each(|&(thread, _)| run_when_idle(thread, false));
        self.news.notify_all();
    }

    /// For the saver: the next that waits, or `Some(None)` after a while. `None` is the end.
    pub fn next(&self, floor: Option<u64>) -> Option<Option<Cut>> {
        let (mut state, thread) = (self.state(), nix::unistd::gettid().as_raw());
        state.floor = floor;
        state.waiting.retain(|cut| beats(cut.incident.rank(), floor));
        if state.waiting.is_empty() && state.working.take().is_some() {
            run_when_idle(thread, false);
        }
        let is_idle = |state: &mut State| state.waiting.is_empty() && !state.is_closed;
        let waited = self.news.wait_timeout_while(state, COUNT_PERIOD, is_idle);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let waiting = &mut state.waiting;
        let Some(worst) = (0..waiting.len()).rev().max_by_key(|&at| waiting[at].incident.rank())
        else {
            return (!state.is_closed).then_some(None);
        };
        let cut = waiting.remove(if waiting.len() > MOST_IN_ORDER { worst } else { 0 });
        let begins_work = state.working.is_none() && !state.is_closed;
        if begins_work {
            // Saving one incident must not cause the next.
            state.working = Some((thread, Instant::now()));
            // It may lose its CPU at once, and the lookout needs the lock.
            drop(state);
            run_when_idle(thread, true);
            if self.state().is_closed {
                run_when_idle(thread, false);
            }
        }
        Some(Some(cut))
    }
}

/// Incidents that are close together share their pages.
fn size_of(cuts: &[Cut]) -> usize {
    let mut counted = FxHashSet::default();
    let pages = cuts.iter().flat_map(|cut| &cut.pages).flat_map(|(_, pages)| pages);
    pages.filter(|(page, _)| counted.insert(Arc::as_ptr(page))).map(|(page, _)| page.cost()).sum()
}
