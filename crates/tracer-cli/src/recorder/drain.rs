//! Empties buffers that nothing writes to any more.

use std::num::NonZero;
use std::thread;

use anyhow::{Context, Result, anyhow};
use tracefs::{CpuReader, Instance};

use super::destination::Store;
use super::pump::{Crew, Lane};
use super::sources::Sources;
use super::tally::{Lens, Tally};

/// Opens a buffer's data for one CPU.
pub type Opener = fn(&Instance, u32) -> tracefs::Result<CpuReader>;

/// What one CPU of one buffer held.
pub struct Drained {
    pub buffer: usize,
    pub cpu: u32,
    pub tally: Tally,
    pub result: Result<()>,
}

/// Moves everything from `sources` to `store`, on as many threads as there are processors.
pub fn drain_all(
    sources: &Sources,
    open: Opener,
    store: &dyn Store,
    lens: &Lens,
    crew: &Crew,
) -> Result<Vec<Drained>> {
    let drain_one = |&(buffer, cpu): &(usize, u32)| {
        let source = &sources.binary[buffer];
        let mut tally = Tally::default();
        let mut attempt = || {
            let sink = store.cpu_sink(buffer, cpu).context("cannot store the trace")?;
            let mut lane = Lane::new(source, open(&source.instance, cpu)?, sink, lens.clone());
            let result = lane.drain(&mut Vec::new(), crew);
            tally = lane.tally;
            result
        };
        let result = attempt();
        Drained { buffer, cpu, tally, result }
    };
    let lanes: Vec<_> = sources.lanes().collect();
    let workers = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let shares = lanes.chunks(lanes.len().div_ceil(workers).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(drain_one).collect::<Vec<_>>()))
            .collect();
        let mut drained = Vec::new();
        for thread in threads {
            drained.extend(thread.join().map_err(|_| anyhow!("a reading thread crashed"))?);
        }
        Ok(drained)
    })
}
