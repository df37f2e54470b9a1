//! A thread that was ready: who had its CPU, and by what right.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::super::cpu::{Cpu, Slice};
use super::super::thread::State;
use super::super::{Kind, Limit, LinkState, RootCause, is_real_time, length};
use super::Walk;

/// The default period of both limits on real-time tasks.
const THROTTLE_PERIOD_NS: u64 = 1_000_000_000;

/// Why a CPU ran no real-time task.
#[derive(Clone, Copy)]
pub(super) struct Throttle {
    cpu: u32,
    limit: Limit,
    /// The task that had used up the time, and its priority.
    spender: Option<(i32, i32)>,
}

impl Walk<'_> {
    pub(super) fn ready(&mut self, pid: i32, priority: i32, cpu: u32, time: Range<u64>) {
        let Some(past) = self.history.cpus.get(&cpu) else { return self.unknown(&time) };
        self.linked(pid, LinkState::Ready(cpu), time.clone(), |walk| {
            walk.chain.last_mut().into_iter().for_each(|link| link.priority = Some(priority));
            for (piece, slice) in past.slices.over(time.clone()) {
                let Some(&Some(slice)) = slice else {
                    walk.unknown(&piece);
                    continue;
                };
                let is_outranked = is_real_time(priority) && slice.priority > priority;
                if walk.is_throttled(pid, priority, slice, &piece) {
                    walk.throttled(pid, priority, (cpu, past), slice.pid == 0, piece);
                } else if slice.pid == 0 || slice.pid == pid {
                    walk.around_handlers(cpu, piece, |walk, piece| {
                        walk.book(&piece, walk.by(Kind::Runnable, 0, cpu));
                    });
                } else if !is_outranked {
                    walk.preempted(slice, cpu, &piece);
                } else if walk.ran_user_code(past, slice.pid, &piece) {
                    walk.throttled(pid, priority, (cpu, past), false, piece);
                } else {
                    walk.not_preempted(slice.pid, (cpu, past), piece);
                }
            }
        });
    }

    pub(super) fn task_on(&self, cpu: u32, ts: u64) -> i32 {
        let slices = self.history.cpus.get(&cpu).map(|past| &past.slices);
        slices.and_then(|slices| *slices.at(ts.saturating_sub(1))?.1).map_or(0, |slice| slice.pid)
    }

    fn preempted(&mut self, by: Slice, cpu: u32, time: &Range<u64>) {
        let outranks = |priority: Option<i32>| priority.is_some_and(|own| own < by.priority);
        // A waiter lends its urgency to all that it waits for.
        let mut from_urgent = self.chain.iter().skip_while(|link| !outranks(link.priority));
        let is_inversion = from_urgent
            .any(|link| matches!(&link.state, LinkState::Waiting(wait) if wait.for_lock));
        let kind = if is_inversion { Kind::PriorityInversion } else { Kind::Preempted };
        let mut cause = RootCause { priority: Some(by.priority), ..self.by(kind, by.pid, cpu) };
        cause.at = self.place_while_running(by.pid, time.start + length(time) / 2);
        self.book(time, cause);
    }

    /// Whether the scheduler chose `slice` over a task like this one, which is still ready.
    fn is_throttled(&self, pid: i32, priority: i32, slice: Slice, time: &Range<u64>) -> bool {
        let Some(other) = slice.passed_over else { return false };
        let states = self.history.threads.get(&other).map(|thread| &thread.states);
        match states.and_then(|states| states.at(time.start)) {
            Some((_, &State::Ready { priority: level, .. })) => {
                let is_fixed = |priority| priority >= 0 && is_real_time(priority);
                other == pid || is_fixed(priority) && is_fixed(level)
            }
            _ => false,
        }
    }

    fn throttled(
        &mut self,
        pid: i32,
        priority: i32,
        (cpu, past): (u32, &Cpu),
        is_idle: bool,
        time: Range<u64>,
    ) {
        let (limit, spender) = match priority {
            ..0 => (Limit::DeadlineRuntime, Some((pid, priority))),
            _ if !is_real_time(priority) => (Limit::GroupQuota, Some((pid, priority))),
            _ => {
                let throttle =
                    self.throttle.filter(|known| known.cpu == cpu).unwrap_or_else(|| Throttle {
                        cpu,
                        limit: self.real_time_limit(past),
                        spender: busiest_real_time_task(past, time.start),
                    });
                self.throttle = Some(throttle);
                // The fair server never leaves a CPU idle.
                (if is_idle { Limit::RealTimeRuntime } else { throttle.limit }, throttle.spender)
            }
        };
        let (pid, priority) = spender.unzip();
        self.book(&time, RootCause { pid, priority, ..self.by(Kind::Throttled(limit), 0, cpu) });
    }

    fn real_time_limit(&self, past: &Cpu) -> Limit {
        let wait = self.chain.last().map_or(0..0, |link| link.time.clone());
        let ended_by_period = past.expiries.changes(wait).any(|(_, expiry)| {
            self.symbols
                .lookup(expiry.function)
                .is_some_and(|it| it.name == "sched_rt_period_timer")
        });
        let has = |function| self.symbols.address_of(function).is_some();
        match (has("fair_server_init"), has("sched_rt_period_timer")) {
            (true, false) => Limit::FairServer,
            (false, true) => Limit::RealTimeRuntime,
            _ if ended_by_period => Limit::RealTimeRuntime,
            _ => Limit::RealTime,
        }
    }
}

fn busiest_real_time_task(past: &Cpu, until: u64) -> Option<(i32, i32)> {
    let mut times = FxHashMap::<_, u64>::default();
    for (piece, slice) in past.slices.over(until.saturating_sub(THROTTLE_PERIOD_NS)..until) {
        if let Some(Some(slice)) = slice.filter(|it| it.is_some_and(|it| is_real_time(it.priority)))
        {
            *times.entry((slice.pid, slice.priority)).or_default() += length(&piece);
        }
    }
    times.into_iter().max_by_key(|&(task, time_ns)| (time_ns, task)).map(|(task, _)| task)
}
