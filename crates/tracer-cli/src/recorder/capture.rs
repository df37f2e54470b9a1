//! The time during which tracing is on: starts the threads, waits, and gathers what they found.

use std::sync::mpsc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::unistd::gettid;
use tracefs::Tracefs;

use super::catalog::Catalog;
use super::destination::Store;
use super::keeper::Keeper;
use super::latency::{self, Section};
use super::live_line::LiveLine;
use super::losses::Losses;
use super::pump::{self, Crew, Lane};
use super::setup::Tracing;
use super::sources::{Source, Sources};
use super::symbols::Symbols;
use super::tally::{Lens, Tally};
use super::{Request, limits};
use crate::workload::{Ending, Workload, request_stop, stop_requested};

/// Hundreds of threads with the default stack would use up a 32-bit address space.
const STACK_SIZE: usize = 512 * 1024;

pub struct Capture<'a> {
    pub tracefs: &'a Tracefs,
    pub sources: &'a Sources,
    pub store: &'a dyn Store,
    pub catalog: &'a Catalog,
    pub lens: Lens,
    pub request: &'a Request,
}

/// A recording that started. What went wrong after that does not cost its data.
pub struct Captured {
    pub ending: Ending,
    pub elapsed: Duration,
    /// One for each binary buffer.
    pub tallies: Vec<Tally>,
    pub losses: Losses,
    pub latency: Option<Section>,
    pub failures: Vec<anyhow::Error>,
}

/// How the time with tracing on went.
struct Run {
    ending: Ending,
    elapsed: Duration,
    failures: Vec<anyhow::Error>,
}

impl Capture<'_> {
    /// Fails only if nothing was recorded.
    pub fn run(
        &self,
        tracing: &mut Tracing,
        workload: &mut Workload,
        mut symbols: Symbols,
    ) -> Result<Captured> {
        symbols.store(self.store)?;
        let mut lanes = self.open_lanes()?;
        let mut losses = Losses::before(self.sources)?;
        let mut keeper = Keeper::new(self.tracefs, self.sources, self.store);
        let crew = Crew::new()?;
        let (run, thread_failures) = thread::scope(|scope| {
            let mut threads = Threads::new(scope, &crew);
            let pacing = self.request.pacing;
            for (cpu, lanes) in self.sources.cpus.iter().zip(&mut lanes) {
                let crew = &crew;
                let work = move || pump::run(lanes, pacing, crew);
                threads.start(format!("tcmd-cpu{cpu}"), pacing.priority, work)?;
            }
            threads.start("tcmd-keeper".to_owned(), None, || keeper.run(&crew))?;
            let watch = || symbols.watch(self.tracefs, self.store, &crew);
            threads.start("tcmd-symbols".to_owned(), None, watch)?;
            let run = self.trace(tracing, workload, &threads.ids()?)?;
            anyhow::Ok((run, threads.join()))
        })?;

        let mut tallies = vec![Tally::default(); self.sources.binary.len()];
        for (cpu, lanes) in self.sources.cpus.iter().zip(lanes) {
            for (buffer, lane) in lanes.into_iter().enumerate() {
                losses.saved(buffer, *cpu, lane.tally.events);
                tallies[buffer].merge(&lane.tally);
            }
        }
        let mut failures = run.failures;
        failures.extend(thread_failures);
        let latency = self.sources.latency.as_ref().map(|buffer| latency::save(buffer, self.store));
        let latency = latency.and_then(|saved| saved.map_err(|error| failures.push(error)).ok());
        failures.extend(losses.settle(self.sources, self.store).err());
        failures.extend(keeper.save_names(&crew).err());
        let needed = self.catalog.has_surprises(&tallies);
        failures.extend(symbols.finish(self.tracefs, self.store, needed).err());
        let Run { ending, elapsed, .. } = run;
        Ok(Captured { ending, elapsed, tallies, losses, latency, failures })
    }

    /// For each CPU, a lane from each buffer. With no binary buffer, no CPU needs a thread.
    fn open_lanes(&self) -> Result<Vec<Vec<Lane>>> {
        let lanes_of = |cpu: u32| {
            let lane = |(buffer, source): (usize, &Source)| {
                let sink = self.store.cpu_sink(buffer, cpu).context("cannot store the trace")?;
                Ok(Lane::new(source, source.instance.reader(cpu)?, sink, self.lens.clone()))
            };
            self.sources.binary.iter().enumerate().map(lane).collect()
        };
        let cpus = self.sources.cpus.iter().filter(|_| !self.sources.binary.is_empty());
        cpus.copied().map(lanes_of).collect()
    }

    fn trace(&self, tracing: &mut Tracing, workload: &mut Workload, ids: &[u32]) -> Result<Run> {
        let setup = &self.request.setup;
        if let Err(error) = tracing.start(ids, workload, setup.duration) {
            let _ = tracing.session().stop();
            return Err(error);
        }
        let (start, started) = (Instant::now(), !stop_requested());
        if started && !self.request.quiet && setup.command.is_empty() {
            note!("recording; Ctrl-C ends it");
        }
        let mut line = LiveLine::new(!self.request.quiet);
        let ending = loop {
            match workload.wait(line.period()).transpose() {
                Some(ending) => break ending,
                None => line.show(start.elapsed(), self.sources, self.store),
            }
        };
        let turned_off = self.sources.instances().any(|buffer| matches!(buffer.is_on(), Ok(false)));
        let mut failures = Vec::from_iter(tracing.session().stop().err().map(Into::into));
        drop(line);
        if turned_off && started {
            warn!("tracing was turned off before the end, by a trigger or another program");
        }
        let ending = ending.map_err(|error| failures.push(error)).unwrap_or(Ending::Interrupted);
        Ok(Run { ending, elapsed: start.elapsed(), failures })
    }
}

/// The recorder's threads. One that fails ends the recording; dropping this ends them all.
struct Threads<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    crew: &'env Crew,
    handles: Vec<ScopedJoinHandle<'scope, Result<()>>>,
    roll_call: (mpsc::Sender<Result<u32>>, mpsc::Receiver<Result<u32>>),
}

impl<'scope, 'env> Threads<'scope, 'env> {
    fn new(scope: &'scope Scope<'scope, 'env>, crew: &'env Crew) -> Self {
        Self { scope, crew, handles: Vec::new(), roll_call: mpsc::channel() }
    }

    fn start(
        &mut self,
        name: String,
        priority: Option<u8>,
        work: impl FnOnce() -> Result<()> + Send + 'scope,
    ) -> Result<()> {
        let answer = self.roll_call.0.clone();
        let body = move || {
            let ready = priority.map_or(Ok(()), limits::run_in_real_time);
            let _ = answer.send(ready.map(|()| gettid().as_raw().cast_unsigned()));
            work().inspect_err(|_| request_stop())
        };
        let builder = thread::Builder::new().name(name).stack_size(STACK_SIZE);
        let handle = builder.spawn_scoped(self.scope, body);
        self.handles.push(handle.context("cannot start a thread\n  raise `ulimit -u`")?);
        Ok(())
    }

    /// Waits until all run, and returns their ids with the caller's.
    fn ids(&self) -> Result<Vec<u32>> {
        let own = Ok(gettid().as_raw().cast_unsigned());
        [own].into_iter().chain(self.roll_call.1.iter().take(self.handles.len())).collect()
    }

    fn join(mut self) -> Vec<anyhow::Error> {
        self.crew.finish();
        let crashed = |_| Err(anyhow!("a recording thread crashed"));
        let results = self.handles.drain(..).map(|handle| handle.join().unwrap_or_else(crashed));
        results.filter_map(Result::err).collect()
    }
}

impl Drop for Threads<'_, '_> {
    fn drop(&mut self) {
        self.crew.finish();
    }
}
