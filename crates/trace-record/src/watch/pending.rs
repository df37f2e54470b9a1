//! The incidents whose time after has not passed yet.

use std::time::Duration;

use trace_analysis::questions::Breach;

use super::backlog::{Backlog, Cut};
use super::history::History;
use super::incident::{beats, rank};
use super::{Incident, Tally, Trigger, Watch};
use crate::causes::PlacesOnDemand;

/// In a storm, only the worst so many wait. The rest are counted.
const MOST_WAITING: usize = 64;

pub struct Pending<'a> {
    watch: &'a Watch,
    backlog: &'a Backlog,
    places: Option<&'a PlacesOnDemand>,
    waiting: Vec<(Trigger, Breach)>,
    /// The breaches, requests and crashes.
    triggers: u64,
    has_news: bool,
    pub tally: Tally,
}

impl<'a> Pending<'a> {
    pub fn new(watch: &'a Watch, backlog: &'a Backlog, places: Option<&'a PlacesOnDemand>) -> Self {
        let (waiting, tally) = Default::default();
        Self { watch, backlog, places, waiting, triggers: 0, has_news: false, tally }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn has_reached_count(&self) -> bool {
        self.watch.count.is_some_and(|count| self.triggers >= count)
    }

    /// Whether the saver has work.
    pub fn hurry_saver(&self) -> bool {
        self.backlog.hurry()
    }

    /// Whether a breach waits that ended within `slack_ns` of `ts`.
    pub fn has_end_near(&self, ts: u64, slack_ns: u64) -> bool {
        self.waiting.iter().any(|(_, breach)| breach.until.abs_diff(ts) <= slack_ns)
    }

    /// Saves the places for a breach of `duration_ns` that the kernel has told of. Judging it may
    /// take longer than its samples last.
    pub fn expect(&self, duration_ns: u64) {
        if let Some(places) = self.places.filter(|_| beats(duration_ns, self.backlog.floor())) {
            places.gather();
        }
    }

    pub fn add(&mut self, trigger: Trigger, mut breach: Breach) {
        let new = breach;
        let parts = Vec::from_iter(self.waiting.extract_if(.., |(_, old)| old.is_one_with(&new)));
        if parts.is_empty() && self.has_reached_count() {
            return;
        }
        for (_, part) in &parts {
            breach = if part.duration_ns > breach.duration_ns { *part } else { breach };
        }
        self.triggers = self.triggers + 1 - parts.len() as u64;
        if trigger == Trigger::Breach {
            self.tally.breaches = self.tally.breaches + 1 - parts.len() as u64;
        }
        self.waiting.push((trigger, breach));
        self.has_news = true;
        if self.waiting.len() > MOST_WAITING {
            let ranks = self.waiting.iter().map(|(trigger, it)| rank(*trigger, it.duration_ns));
            let least = ranks.enumerate().rev().min_by_key(|&(_, rank)| rank);
            least.map(|(index, _)| self.waiting.remove(index));
        }
    }

    /// Hands on those that are complete at `horizon`, or that the history could not hold for longer.
    /// `epoch_ns` is the time of day at which the trace clock read zero.
    pub fn cut_due(&mut self, history: &History, horizon: u64, epoch_ns: u64) {
        let floor = self.backlog.floor();
        let is_wanted =
            |(trigger, it): &(Trigger, Breach)| beats(rank(*trigger, it.duration_ns), floor);
        if std::mem::take(&mut self.has_news) && self.waiting.iter().any(is_wanted) {
            self.places.iter().for_each(|places| places.gather());
        }
        let after_ns = nanos(self.watch.after);
        let is_due = |(_, breach): &mut (Trigger, Breach)| {
            breach.until.saturating_add(after_ns) <= horizon
                || breach.until <= horizon
                    && history.size_since(breach.since) > history.capacity / 2
        };
        for (trigger, breach) in Vec::from_iter(self.waiting.extract_if(.., is_due)) {
            if is_wanted(&(trigger, breach)) {
                let end = breach.until.saturating_add(after_ns).min(horizon);
                self.backlog
                    .push(self.cut(trigger, &breach, history, end, epoch_ns), history.capacity);
            }
        }
        self.backlog.count(self.tally);
    }

    fn cut(
        &self,
        trigger: Trigger,
        breach: &Breach,
        history: &History,
        end: u64,
        epoch_ns: u64,
    ) -> Cut {
        let Breach { ts, duration_ns, since, until, pid, cpu, .. } = *breach;
        let wanted = ts.saturating_sub(nanos(self.watch.before)).min(since);
        // The file begins where every CPU's events do, so that it reads as one without losses.
        let gap_ends = history.gaps().map(|gap| gap.end).filter(|&end| end <= since);
        let time = gap_ends.fold(wanted, u64::max)..=end;
        let incident = Incident {
            watched: self.watch.watched.clone(),
            trigger,
            ts,
            duration_ns,
            pid,
            cpu,
            unix_ns: epoch_ns.wrapping_add(ts),
            is_whole: history.is_whole(since..=until),
        };
        Cut { incident, pages: history.pages(&time), time }
    }
}

pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
