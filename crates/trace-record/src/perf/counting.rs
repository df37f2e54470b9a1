//! Counts events for one run of a target.

use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use trace_perf::{Adjustment, CountedRun, Counters, Scope};

use super::{Events, Held, Target};
use crate::workload::Workload;
use crate::{Control, Ending, Result};

/// How soon the end of a process given with -p is noticed.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// With `inherit`, new threads and children count too. Adjustments are told before the start.
pub fn count(
    target: &Target,
    events: &Events,
    inherit: bool,
    control: &Control,
    tell: impl FnMut(&Adjustment),
) -> Result<(CountedRun, Ending)> {
    let Held { mut command, scope, specs } = target.hold(events, control)?;
    let mut counters = Counters::open(specs, &scope, inherit)?;
    counters.adjustments().iter().for_each(tell);
    let before = children_times()?;
    let start = Instant::now();
    counters.start()?;
    command.release(target.duration)?;
    let ending = wait(&mut command.workload, &scope, &mut counters)?;
    let missed_cpus = counters.missed_cpus().to_vec();
    counters.stop()?;
    let elapsed = start.elapsed();
    command.workload.end();
    let after = children_times()?;
    let cpu_times = (target.scope.is_none() && !target.command.is_empty())
        .then(|| [0, 1].map(|mode| after[mode].saturating_sub(before[mode])));
    let readings =
        counters.read()?.into_iter().map(|(event, reading)| (event.clone(), reading)).collect();
    Ok((CountedRun { readings, elapsed, cpu_times, missed_cpus }, ending))
}

fn wait(workload: &mut Workload, scope: &Scope, counters: &mut Counters) -> Result<Ending> {
    loop {
        counters.missed_cpus();
        if let Some(ending) = workload.wait(CHECK_INTERVAL)? {
            return Ok(ending);
        }
        if let (Scope::Processes(ids) | Scope::Threads(ids), None) = (scope, workload.pid())
            && !ids.iter().any(|id| is_alive(*id))
        {
            return Ok(Ending::Exited(0));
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
