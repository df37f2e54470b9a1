//! Gives the counts of `perf stat record` to the `stat__` hooks, an interval at a time.

use std::collections::BTreeMap;
use std::io;

use trace_perf::{Metadata, StatRecord};

use crate::message::Message;
use crate::runner::Runner;

/// A value, the time for which its counter was enabled, and the time for which it ran.
type Reading = [u64; 3];

#[derive(Default)]
pub struct Rounds {
    threads: Vec<i32>,
    /// By event, thread's index and CPU: the readings of the round before and of this one.
    readings: BTreeMap<(usize, u32, i32), (Reading, Reading)>,
}

impl Rounds {
    pub fn follow(
        &mut self,
        record: &StatRecord,
        metadata: &Metadata,
        runner: &mut Runner<'_>,
    ) -> io::Result<()> {
        match *record {
            StatRecord::Threads(ref threads) => self.threads.clone_from(threads),
            StatRecord::Count { event_index, cpu, thread_index, value, enabled_ns, running_ns } => {
                let (_, now) = self.readings.entry((event_index, thread_index, cpu)).or_default();
                *now = [value, enabled_ns, running_ns];
            }
            StatRecord::Round { time_ns } => {
                for (&(event, thread, cpu), (before, now)) in &mut self.readings {
                    let hook = format!("stat__{}", metadata.events[event].name.replace(':', "_"));
                    let thread = self.threads.get(thread as usize).copied().unwrap_or(-1);
                    let place = [cpu.into(), thread.into(), time_ns.into()];
                    let gains = [0, 1, 2].map(|at| i128::from(now[at].saturating_sub(before[at])));
                    runner.send(&Message::Hook(&hook, &[place, gains].concat()))?;
                    *before = *now;
                }
                runner.send(&Message::Hook("stat__interval", &[time_ns.into()]))?;
                runner.flush()?;
            }
        }
        Ok(())
    }
}
