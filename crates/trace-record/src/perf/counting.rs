//! Counts events for one run of a target.

use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use trace_perf::{Adjustment, CountedRun, Counters, Scope, Split};

use super::{Events, Held, Target};
use crate::workload::Workload;
use crate::{Control, Ending, Result};

/// How soon the end of a process given with -p is noticed.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// How events are counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counting {
    /// Whether new threads and children count too.
    pub inherit: bool,
    pub split: Split,
    /// How often the counts are told, and begin anew.
    pub interval: Option<Duration>,
    /// The counting ends after this many intervals.
    pub most_intervals: Option<u32>,
}

pub enum Progress<'a> {
    /// Told before the start.
    Adjusted(&'a Adjustment),
    /// The time since the start, and each part's counts in the interval that ends now.
    Interval(Duration, &'a [CountedRun]),
}

/// Gives each part's counts, or with intervals, tells them.
pub fn count(
    target: &Target,
    events: &Events,
    counting: Counting,
    control: &Control,
    mut tell: impl FnMut(Progress<'_>) -> std::io::Result<()>,
) -> Result<(Vec<CountedRun>, Ending)> {
    let Held { mut command, scope, specs } = target.hold(events, control)?;
    let counters = Counters::open(specs, &scope, counting.inherit)?;
    counters
        .adjustments()
        .iter()
        .try_for_each(|adjustment| tell(Progress::Adjusted(adjustment)))?;
    let names =
        counters.parts(counting.split).into_iter().map(|part| name_of(part?, counting.split));
    let (names, before) = (Vec::from_iter(names), children_times()?);
    let mut tally = Tally {
        counters,
        names,
        split: counting.split,
        start: Instant::now(),
        taken: Duration::ZERO,
    };
    tally.counters.start()?;
    command.release(target.duration)?;
    let mut intervals = 0;
    let ending = loop {
        let due = counting
            .interval
            .map_or(Duration::MAX, |interval| interval.saturating_mul(intervals + 1));
        match wait(&mut command.workload, &scope, &mut tally, due)? {
            Some(ending) => break ending,
            None if counting.most_intervals == Some(intervals + 1) => break Ending::TimeUp,
            None => intervals += 1,
        }
        let runs = tally.take()?;
        tell(Progress::Interval(tally.taken, &runs))?;
    };
    tally.counters.stop()?;
    let mut runs = tally.take()?;
    command.workload.end();
    if counting.interval.is_some() {
        tell(Progress::Interval(tally.taken, &runs))?;
    }
    let after = children_times()?;
    let cpu_times = (target.scope.is_none() && !target.command.is_empty())
        .then(|| [0, 1].map(|mode| after[mode].saturating_sub(before[mode])));
    runs.iter_mut().for_each(|run| run.cpu_times = cpu_times);
    Ok((runs, ending))
}

struct Tally {
    counters: Counters,
    split: Split,
    /// Of each part. A thread's is read while it still lives.
    names: Vec<Option<String>>,
    start: Instant,
    /// When counts were last taken, since the start.
    taken: Duration,
}

impl Tally {
    fn take(&mut self) -> Result<Vec<CountedRun>> {
        let before = std::mem::replace(&mut self.taken, self.start.elapsed());
        let missed_cpus = self.counters.missed_cpus().to_vec();
        let runs =
            self.counters.take(self.split)?.into_iter().zip(&self.names).map(|(readings, name)| {
                CountedRun {
                    part: name.clone(),
                    readings: readings
                        .into_iter()
                        .map(|(event, reading)| (event.clone(), reading))
                        .collect(),
                    elapsed: self.taken - before,
                    cpu_times: None,
                    missed_cpus: missed_cpus.clone(),
                }
            });
        Ok(runs.collect())
    }
}

fn name_of(part: u32, split: Split) -> Option<String> {
    let comm = || std::fs::read(format!("/proc/{part}/task/{part}/comm")).unwrap_or_default();
    match split {
        Split::None => None,
        Split::Threads => Some(format!("{}-{part}", String::from_utf8_lossy(&comm()).trim_end())),
        Split::Cpus => Some(format!("CPU{part}")),
    }
}

/// `None` if the counting has lasted until `due` without an end.
fn wait(
    workload: &mut Workload,
    scope: &Scope,
    tally: &mut Tally,
    due: Duration,
) -> Result<Option<Ending>> {
    loop {
        tally.counters.missed_cpus();
        let left = due.saturating_sub(tally.start.elapsed());
        if let Some(ending) = workload.wait(left.min(CHECK_INTERVAL))? {
            return Ok(Some(ending));
        }
        if let (Scope::Processes(ids) | Scope::Threads(ids), None) = (scope, workload.pid())
            && !ids.iter().any(|id| is_alive(*id))
        {
            return Ok(Some(Ending::Exited(0)));
        }
        if left <= CHECK_INTERVAL {
            return Ok(None);
        }
    }
}

/// A process that has ended stays in /proc until its parent reaps it.
fn is_alive(id: u32) -> bool {
    let status = std::fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let has_ended = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    !status.is_empty() && !has_ended
}

fn children_times() -> Result<[Duration; 2]> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok([usage.user_time(), usage.system_time()]
        .map(|time| Duration::from_micros(time.num_microseconds().unsigned_abs())))
}
