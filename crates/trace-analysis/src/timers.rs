//! When each high-resolution timer was due, on the trace's clock.

use rustc_hash::FxHashMap;

use crate::losses::{LossMoment, LossWatch};
use crate::observation::{Context, Observation, What};
use crate::per_cpu::PerCpu;

/// Cancelled timers are never taken out, so the table starts afresh at this size.
const MOST_ARMED: usize = 1 << 16;
/// In a trace without `hrtimer_expire_exit`, a timer's function is taken to end after this long.
const LONGEST_FUNCTION_NS: u64 = 500_000;

/// One run of a timer's function.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expiry {
    /// Unknown if the trace lacks the timer's start.
    pub due: Option<u64>,
    pub fired: u64,
    pub cpu: u32,
    /// The task on the CPU.
    pub pid: i32,
    pub context: Context,
    pub function: u64,
}

#[derive(Debug, Default)]
struct CpuTimers {
    /// A hard interrupt's timer may run on top of a softirq's.
    open: [Option<Expiry>; 2],
    /// An interrupt reads the clock once for all its timers: that reading, and its time.
    reading: (i64, u64),
}

#[derive(Debug, Default)]
pub(crate) struct Timers {
    /// Each timer's expiry on its own clock, and when it was armed.
    armed: FxHashMap<u64, (i64, u64, LossMoment)>,
    cpus: PerCpu<CpuTimers>,
    losses: LossWatch,
    saw_exit: bool,
}

impl Timers {
    /// Gives the expiry that `seen` begins.
    #[inline]
    pub(crate) fn observe(&mut self, seen: &Observation<'_>) -> Option<Expiry> {
        match seen.what {
            What::TimerStart { timer, expires } => {
                if self.armed.len() == MOST_ARMED {
                    self.armed.clear();
                }
                self.armed.insert(timer, (expires, seen.ts, self.losses.now()));
            }
            What::TimerExpiry { timer, now, function } => {
                return Some(self.expire(seen, timer, now, function));
            }
            What::TimerExit => {
                self.saw_exit = true;
                self.cpus.at(seen.cpu).open[level(seen.context)] = None;
            }
            What::InterruptExit { soft } => self.cpus.at(seen.cpu).open[usize::from(!soft)] = None,
            What::Switch { .. } => self.cpus.at(seen.cpu).open = [None; 2],
            What::LossBegins | What::Lost => {
                self.losses.edge(seen.cpu, matches!(seen.what, What::LossBegins));
                self.cpus.at(seen.cpu).open = [None; 2];
            }
            _ => {}
        }
        None
    }

    /// The timer in whose function `seen` happens.
    #[inline]
    pub(crate) fn around(&self, seen: &Observation<'_>) -> Option<Expiry> {
        let expiry = self.cpus.get(seen.cpu)?.open[level(seen.context)]?;
        let is_open = self.saw_exit || seen.ts.saturating_sub(expiry.fired) < LONGEST_FUNCTION_NS;
        (is_open && (expiry.context, expiry.pid) == (seen.context, seen.pid)).then_some(expiry)
    }

    fn expire(&mut self, seen: &Observation<'_>, timer: u64, now: i64, function: u64) -> Expiry {
        let timers = self.cpus.at(seen.cpu);
        if timers.reading.0 != now {
            timers.reading = (now, seen.ts);
        }
        let armed = self.armed.remove(&timer).filter(|armed| self.losses.is_whole_since(armed.2));
        let due = armed.map(|(expires, armed_at, _)| match now.saturating_sub(expires) {
            // Within its slack a timer is not late.
            ..=0 => seen.ts,
            // Nor is it late for the time before it was armed.
            late_ns => timers.reading.1.saturating_sub(late_ns.cast_unsigned()).max(armed_at),
        });
        let Observation { ts: fired, cpu, pid, context, .. } = *seen;
        let expiry = Expiry { due, fired, cpu, pid, context, function };
        timers.open[level(context)] = Some(expiry);
        expiry
    }
}

fn level(context: Context) -> usize {
    usize::from(context != Context::SoftIrq)
}
