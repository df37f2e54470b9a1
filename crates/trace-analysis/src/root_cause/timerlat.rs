//! The stages of one sample of the timerlat tracer, as `rtla timerlat` divides them.

use std::ops::Range;

use trace_format::format::SymbolTable;

use super::cpu::Cpu;
use super::history::History;
use super::stack::TaskStack;
use super::{Delay, length};
use crate::causes::Name;
use crate::observation::{Context, Interference, Observation};

/// Code that ran on a CPU while a tracer's thread wanted it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Noise {
    /// What kind of code.
    pub source: Context,
    /// The name of the interrupt, the softirq or the thread.
    pub name: Name,
    /// The thread, or the one under the interrupt.
    pub pid: i32,
    /// When it began.
    pub start: u64,
    /// Its time, without what interrupted it in turn.
    pub duration_ns: u64,
}

impl Noise {
    pub(super) fn of(seen: &Observation<'_>, noise: &Interference<'_>, name: Name) -> Self {
        /// More than the event takes to write, and than a text trace rounds its time by.
        const SLACK_NS: u64 = 1_000_000;
        let Interference { source, start, duration_ns, .. } = *noise;
        let latest = seen.ts.saturating_sub(duration_ns);
        // The event's own start is of no use if the trace has another clock.
        let is_our_clock = start.abs_diff(latest) < SLACK_NS.saturating_add(duration_ns);
        Self {
            source,
            name,
            pid: seen.pid,
            start: if is_our_clock { start } else { latest },
            duration_ns,
        }
    }
}

/// Where the time of a timerlat sample went.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TimerlatSplit {
    /// From when the timer was due until its interrupt's handler began, if the trace shows that.
    pub irq_delay_ns: Option<u64>,
    /// From when the timer was due until its function ran.
    pub irq_latency_ns: u64,
    /// The time of that handler.
    pub irq_duration_ns: Option<u64>,
    /// An interrupt that still ran when the timer was due.
    pub previous_irq: Option<Noise>,
    /// The task that the interrupt landed on.
    pub blocking_pid: i32,
    /// The time for which that task kept the CPU afterwards.
    pub blocking_ns: u64,
    /// That task's stack when the interrupt came, innermost first.
    pub stack: Vec<u64>,
    /// All else that ran between the interrupt and timerlat's thread, summed up by source.
    pub interference: Vec<Noise>,
}

impl TimerlatSplit {
    /// `None` unless timerlat's interrupt came within the delay.
    pub(super) fn of(history: &History, symbols: &SymbolTable, delay: &Delay) -> Option<Self> {
        let (past, end) = (history.cpus.get(&delay.cpu)?, delay.time.end.saturating_add(1));
        let (came, &(irq_latency_ns, blocking_pid)) =
            past.timerlat.changes(delay.time.start..end).next_back()?;
        let due = came.saturating_sub(irq_latency_ns);
        let mut split = Self { irq_latency_ns, blocking_pid, ..Self::default() };

        let is_irq = |noise: &&Noise| noise.source == Context::HardIrq;
        let derived;
        let (earlier, later): (Vec<_>, Vec<_>) = if past.noise.last().is_some() {
            let noise = |time| past.noise.changes(time).map(|(_, noise)| noise).collect();
            // The handler ends after a sample that was taken in it.
            let handler_end = past.noise.changes(came..u64::MAX).find(|(_, it)| is_irq(it));
            (noise(due..came), noise(came..end.max(handler_end.map_or(0, |(ts, _)| ts + 1))))
        } else {
            derived = from_scheduler(past, due, came..delay.time.end, delay);
            derived.iter().partition(|it| is_irq(it) && it.start + it.duration_ns <= came)
        };
        split.previous_irq = earlier.into_iter().rfind(|it| it.source != Context::Task).cloned();
        for noise in later {
            if is_irq(&noise) && split.irq_duration_ns.is_none() && noise.start <= came + 1000 {
                split.irq_delay_ns = Some(noise.start.saturating_sub(due));
                split.irq_duration_ns = Some(noise.duration_ns);
            } else if (noise.source, noise.pid, split.blocking_ns)
                == (Context::Task, blocking_pid, 0)
            {
                split.blocking_ns = noise.duration_ns;
            } else {
                split.add_interference(noise);
            }
        }
        split.interference.sort_by_key(|noise| std::cmp::Reverse(noise.duration_ns));

        let handler_start = split.irq_delay_ns.map_or(due, |delay_ns| due + delay_ns).min(came);
        let mut stacks = past.stacks.changes(handler_start..u64::MAX).take(1);
        if let Some((_, (_, stack))) = stacks.find(|(_, (pid, _))| *pid == blocking_pid) {
            let task = TaskStack::interrupted(symbols, stack);
            split.stack = task.map_or(&**stack, |task| task.frames).to_vec();
        }
        Some(split)
    }

    fn add_interference(&mut self, noise: &Noise) {
        let is_same = |other: &&mut Noise| match noise.source {
            Context::Task => (other.source, other.pid) == (noise.source, noise.pid),
            _ => (other.source, &other.name) == (noise.source, &noise.name),
        };
        match self.interference.iter_mut().find(is_same) {
            Some(sum) => sum.duration_ns = sum.duration_ns.saturating_add(noise.duration_ns),
            None => self.interference.push(noise.clone()),
        }
    }
}

/// What the `osnoise` events would say, worked out from handlers and switches.
fn from_scheduler(past: &Cpu, due: u64, after_irq: Range<u64>, delay: &Delay) -> Vec<Noise> {
    let mut all = Vec::new();
    let handler_end = past.handlers.at(after_irq.start).filter(|(_, handler)| handler.is_some());
    let end = handler_end.map_or(0, |(time, _)| time.end % u64::MAX).max(after_irq.end);
    for (piece, handler) in past.handlers.over(due..end) {
        if let Some(Some(handler)) = handler.filter(|it| {
            it.as_ref().is_some_and(|handler| !handler.soft || piece.start >= after_irq.start)
        }) {
            let source = if handler.soft { Context::SoftIrq } else { Context::HardIrq };
            let (name, start) = (handler.name.clone(), piece.start);
            all.push(Noise { source, name, pid: 0, start, duration_ns: length(&piece) });
        }
    }
    for (turn, slice) in past.slices.over(after_irq) {
        let Some(Some(slice)) = slice else { continue };
        if delay.victim != super::Victim::Sleeper(slice.pid) {
            let own = past.handlers.over(turn.clone()).filter(|it| !matches!(it.1, Some(Some(_))));
            let duration_ns = own.map(|(piece, _)| length(&piece)).sum();
            let (source, name) = (Context::Task, Name::from(""));
            all.push(Noise { source, name, pid: slice.pid, start: turn.start, duration_ns });
        }
    }
    all
}
