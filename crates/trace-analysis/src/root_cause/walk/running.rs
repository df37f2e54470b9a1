//! A thread that ran: its own code, page faults, system calls, and the interrupts on top of it.

use std::ops::Range;

use super::super::stack::TaskStack;
use super::super::thread::{Activity, State, Thread};
use super::super::{CodePlace, Kind, LinkState, Missing, Occasion, RootCause};
use super::Walk;
use super::held_off::stalled_since;

/// No event ends a page fault. It is taken to last until the next event of its thread, but no
/// longer than this unless an interrupt finds it still going on.
const LONGEST_FAULT_NS: u64 = 100_000;
/// A sample speaks for the running within this time of it: one tick of the slowest kernel.
const SAMPLE_REACH_NS: u64 = 10_000_000;

impl<'a> Walk<'a> {
    pub(super) fn running(&mut self, pid: i32, thread: &'a Thread, cpu: u32, time: Range<u64>) {
        let turn = thread.states.at(time.start).map_or(time.clone(), |(turn, _)| turn);
        self.linked(pid, LinkState::Running(cpu), time.clone(), |walk| {
            walk.around_handlers(cpu, time, |walk, between| {
                for (piece, _) in thread.activities.over(between) {
                    walk.activity(pid, thread, cpu, &turn, piece);
                }
            });
        });
    }

    fn activity(
        &mut self,
        pid: i32,
        thread: &Thread,
        cpu: u32,
        turn: &Range<u64>,
        time: Range<u64>,
    ) {
        let mut plain = time.clone();
        let mut stretch = turn.clone();
        if let Some((whole, activity)) = thread.activity_at(time.start) {
            stretch = whole.start.max(turn.start)..whole.end.min(turn.end);
            match activity {
                Activity::Call { name, .. } => {
                    // These have no work of their own that could take long.
                    let only_waits =
                        ["sleep", "futex", "poll", "select"].iter().any(|it| name.contains(it));
                    let time = if only_waits { self.without_stall(pid, cpu, time) } else { time };
                    let at = self
                        .places
                        .latest(pid, Occasion::Tick, whole)
                        .cloned()
                        .map(CodePlace::User);
                    let name = Some(name.clone());
                    return self.book(
                        &time,
                        RootCause { name, at, ..self.by(Kind::SystemCall, pid, cpu) },
                    );
                }
                &Activity::Work { function } => {
                    let at = Some(CodePlace::Kernel(function));
                    return self.book(&time, RootCause { at, ..self.by(Kind::Running, pid, cpu) });
                }
                &Activity::Fault { ip } => {
                    // If it sleeps before its next entry into the kernel, that is still this fault.
                    let mut states = thread.states.changes(time.start..whole.end).take(8);
                    let is_major =
                        thread.has_calls && states.any(|(_, it)| matches!(it, State::Asleep(_)));
                    let end = if is_major {
                        time.end
                    } else {
                        stretch.start.saturating_add(LONGEST_FAULT_NS)
                    };
                    plain.start = end.clamp(time.start, time.end);
                    let faults = u64::from(whole.start == time.start);
                    let at = self.place_of_fault(pid, whole, ip);
                    let cause = RootCause { at, faults, ..self.by(Kind::PageFaults, pid, cpu) };
                    self.book(&(time.start..plain.start), cause);
                }
                Activity::Plain => {}
            }
        }
        if !plain.is_empty() {
            self.sampled(pid, thread, cpu, stretch, plain);
        }
    }

    /// Books the end of `time` in which the CPU took no interrupts, and gives the rest.
    fn without_stall(&mut self, pid: i32, cpu: u32, time: Range<u64>) -> Range<u64> {
        let past = self.history.cpus.get(&cpu);
        let Some((past, since)) = past.and_then(|past| Some((past, stalled_since(past, &time)?)))
        else {
            return time;
        };
        let mut cause = self.suspect(pid, (cpu, past), &(since..time.end));
        // A running thread takes the kernel's locks all the time, so a stall often ends in one.
        if !(TaskStack { symbols: self.symbols, frames: &cause.stack }).is_in_module() {
            cause.kind = Kind::TimerLate;
        }
        self.book(&(since..time.end), cause);
        time.start..since
    }

    /// Books running that no event accounts for, by what the nearest interrupt in `stretch` found.
    fn sampled(
        &mut self,
        pid: i32,
        thread: &Thread,
        cpu: u32,
        stretch: Range<u64>,
        mut time: Range<u64>,
    ) {
        let past = self.history.cpus.get(&cpu);
        let after = time.end..stretch.end.min(time.end.saturating_add(SAMPLE_REACH_NS));
        let before = stretch.start.max(time.end.saturating_sub(SAMPLE_REACH_NS))..time.end;
        let stack = past.and_then(|past| {
            self.stacks(past, pid, after)
                .next()
                .or_else(|| self.stacks(past, pid, before).next_back())
        });
        // On 32-bit ARM an interrupt's stack ends before the task's, so only ticks tell.
        let in_kernel = self.places.was_in_kernel(pid, near(time.end)).filter(|_| stack.is_none());
        if stack.map_or(in_kernel == Some(false), |stack| !stack.is_in_fault()) {
            time = self.without_stall(pid, cpu, time);
        }
        let mut cause = self.by(Kind::Running, pid, cpu);
        cause.at = self.place_while_running(pid, time.end);
        match stack.filter(|stack| !stack.is_user()) {
            Some(stack) if stack.call().is_some() => {
                (cause.kind, cause.name) = (Kind::SystemCall, stack.call().map(Into::into));
            }
            Some(stack) if stack.is_in_fault() => cause.kind = Kind::PageFaults,
            Some(stack) if stack.is_kernel_thread() => {
                cause.at = stack.place().map(CodePlace::Kernel)
            }
            _ => {
                let activity = thread.activities.at(time.start);
                let is_after_fault = matches!(activity, Some((_, Activity::Fault { .. })));
                if is_after_fault && in_kernel == Some(true) {
                    return self.book(&time, RootCause { kind: Kind::PageFaults, ..cause });
                }
                let saw = self.history.saw;
                let has_all_entries = thread.has_calls && saw.interrupts && saw.faults;
                let is_proven = stack.is_some()
                    || in_kernel == Some(false)
                    || has_all_entries && !is_after_fault;
                cause.missing = (!is_proven).then_some(Missing::KernelEntries);
            }
        }
        self.book(&time, cause);
    }

    /// The place of the sample that speaks for the running just before `ts`.
    pub(super) fn place_while_running(&self, pid: i32, ts: u64) -> Option<CodePlace> {
        self.places.latest(pid, Occasion::Tick, near(ts)).cloned().map(CodePlace::User)
    }

    pub(super) fn place_of_fault(&self, pid: i32, time: Range<u64>, ip: u64) -> Option<CodePlace> {
        let sampled = self.places.latest(pid, Occasion::Fault, time);
        let named =
            sampled.or_else(|| self.places.of_instruction(pid, ip)).cloned().map(CodePlace::User);
        named.or((ip != 0).then_some(CodePlace::UserAddress(ip)))
    }
}

/// The times of the samples that speak for the running just before `ts`.
fn near(ts: u64) -> Range<u64> {
    /// A sample is taken in the interrupt that ends a piece of running.
    const IN_HANDLER_NS: u64 = 500_000;
    ts.saturating_sub(SAMPLE_REACH_NS)..ts.saturating_add(IN_HANDLER_NS)
}
