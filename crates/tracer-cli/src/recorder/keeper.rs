//! The thread that keeps a recording fit to be recovered: task names, loss counts, and syncing.
//!
//! A sync can take seconds on an SD card, which a pump cannot spare.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use trace_format::write::Addition;
use tracefs::Tracefs;

use super::CHECKPOINT_PERIOD;
use super::destination::Store;
use super::losses::Losses;
use super::pump::Crew;
use super::sources::Sources;
use super::task_names::TaskNames;

/// Lets the pumps' first sweep come before the first sync.
const LAG: Duration = Duration::from_millis(200);

pub struct Keeper<'a> {
    sources: &'a Sources,
    store: &'a dyn Store,
    names: TaskNames,
    lost: u64,
}

impl<'a> Keeper<'a> {
    pub fn new(tracefs: &Tracefs, sources: &'a Sources, store: &'a dyn Store) -> Self {
        Self { sources, store, names: TaskNames::new(tracefs), lost: 0 }
    }

    pub fn run(&mut self, crew: &Crew) -> Result<()> {
        let mut next_checkpoint = Instant::now() + CHECKPOINT_PERIOD + LAG;
        loop {
            let until_checkpoint = next_checkpoint.saturating_duration_since(Instant::now());
            crew.wait([], self.names.period().min(until_checkpoint));
            if crew.is_finishing() {
                return Ok(());
            }
            self.save_names(crew)?;
            if Instant::now() >= next_checkpoint {
                next_checkpoint = Instant::now() + CHECKPOINT_PERIOD;
                self.checkpoint()?;
            }
        }
    }

    pub fn save_names(&mut self, crew: &Crew) -> Result<()> {
        let lines = self.names.news(crew.take_tasks());
        if lines.is_empty() {
            return Ok(());
        }
        self.store.add(&Addition::TaskNames(lines)).context("cannot store the task names")
    }

    fn checkpoint(&mut self) -> Result<()> {
        let losses = Losses::so_far(self.sources)?;
        if losses.total() != self.lost {
            self.lost = losses.total();
            losses.store(self.sources, self.store)?;
        }
        self.store.sync().context("cannot store the trace")
    }
}
