//! Finds the breaches in the history, each once.

use std::sync::Arc;

use trace_analysis::endpoints::Endpoints;
use trace_analysis::questions::{Breach, BreachFinder, Measure};
use trace_format::{Event, Metadata, Stream};

use super::family::Family;
use super::history::History;
use crate::{Error, Result};

/// An analysis begins this long before what it must find, to learn the state of each CPU.
const LEAD_NS: u64 = 100_000_000;
/// An analysis remembers every thread that it has seen, so it starts afresh after so many forks.
const MOST_FORKS: u64 = 16_384;

pub struct Judge<'a> {
    metadata: &'a Arc<Metadata>,
    measure: &'a Measure,
    limit_ns: u64,
    streams: Vec<Stream>,
    finder: BreachFinder<'a>,
    /// The time from which the finder has seen every event, and the count of forks then.
    began: (u64, u64),
    /// The time up to which breaches have been given.
    judged_until: u64,
    pub has_seen_hit: bool,
}

impl<'a> Judge<'a> {
    pub fn new(
        metadata: &'a Arc<Metadata>,
        measure: &'a Measure,
        limit_ns: u64,
        cpus: &[u32],
    ) -> Result<Self> {
        let Endpoints { from, to } = measure.endpoints();
        for end in [from, to].iter().filter(|end| end.formats(metadata.formats()).next().is_none())
        {
            if let Some(name) = end.events.first() {
                let advice = "`tcmd list -e` shows their names; only `watch event` takes a pattern";
                return Err(Error::Invalid(format!("`{name}` is not one event\n  {advice}")));
            }
        }
        let streams = cpus.iter().map(|&cpu| Stream::new(Arc::clone(metadata), "", cpu)).collect();
        let finder = finder(metadata, measure, limit_ns)?;
        Ok(Self {
            metadata,
            measure,
            limit_ns,
            streams,
            finder,
            began: (0, 0),
            judged_until: 0,
            has_seen_hit: false,
        })
    }

    /// Gives `found` the new breaches up to `until`. All that begin from `since` on are among them;
    /// without it, the analysis goes on from where it was.
    pub fn look(
        &mut self,
        history: &mut History,
        family: &Family,
        since: Option<u64>,
        until: u64,
        mut found: impl FnMut(Breach),
    ) -> Result<()> {
        let from = since.map(|since| since.saturating_sub(LEAD_NS));
        let from = from.filter(|from| !(self.began.0..=self.judged_until).contains(from));
        let is_bloated = family.forks - self.began.1 > MOST_FORKS;
        let restart = from.or(is_bloated.then_some(self.began.0));
        if let Some(from) = restart {
            self.finder = finder(self.metadata, self.measure, self.limit_ns)?;
            self.began = (from, family.forks);
            history.seek(from);
        }
        let repeats_until = restart.map(|_| self.judged_until);
        self.finder.subject = family.subject();
        let mut edges = history.losses_ahead().replay();
        history.replay(until, |index, ts, data| {
            while let Some(edge) = edges.next_before(ts) {
                self.finder.observe_edge(&edge);
            }
            let breaches = self.finder.observe(Event::new(&self.streams[index], ts, data));
            if repeats_until.is_none_or(|until| ts > until) {
                breaches.into_iter().filter(|it| !family.is_own_wait(it.pid)).for_each(&mut found);
            }
        });
        self.has_seen_hit |= self.finder.has_seen_hit;
        self.judged_until = self.judged_until.max(until);
        Ok(())
    }
}

fn finder<'a>(
    metadata: &'a Arc<Metadata>,
    measure: &Measure,
    limit_ns: u64,
) -> Result<BreachFinder<'a>> {
    BreachFinder::new(metadata, measure, limit_ns)
        .map_err(|error| Error::Refused(error.to_string()))
}
