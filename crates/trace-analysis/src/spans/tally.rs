//! Counts and measures spans as they end.

use super::frame::{Frame, Step};
use super::stack::{Stack, Times};
use super::{Key, Span};
use crate::distribution::Distribution;
use crate::observation::Observation;
use crate::scheduler::{Charge, Mark, Scheduler};
use crate::subject::Subject;
use crate::top::Top;

#[derive(Debug)]
pub(super) struct Tally {
    /// It says which CPUs count.
    pub subject: Subject,
    pub wall: Distribution,
    pub on_cpu: Distribution,
    pub slowest: Top<Span>,
    /// The spans that have ended since they were last taken, if someone takes them.
    pub ended: Option<Vec<Span>>,
    /// The start and end of the latest span of each number of bits in its length.
    pub latest: Vec<(u64, u64)>,
    pub outermost: Times,
    pub unfinished: u64,
    pub unstarted: u64,
    pub left_out: u64,
    pub abandoned: u64,
    pub given_up: u64,
    pub doubted: u64,
}

impl Tally {
    pub fn new(top: usize) -> Self {
        Self {
            subject: Subject::default(),
            wall: Distribution::default(),
            on_cpu: Distribution::default(),
            slowest: Top::new(top),
            ended: None,
            latest: vec![(0, 0); u64::BITS as usize],
            outermost: Times::default(),
            unfinished: 0,
            unstarted: 0,
            left_out: 0,
            abandoned: 0,
            given_up: 0,
            doubted: 0,
        }
    }

    /// Whether a hit of `frame` begins a call. A call that no jump has announced ends any other in its place.
    #[inline]
    pub fn is_new_call(
        &mut self,
        stack: &mut Stack,
        frame: Frame,
        seen: &Observation<'_>,
        scheduler: &Scheduler,
    ) -> bool {
        let open = stack.find(frame).map(|(_, open)| open).filter(|open| open.returns_to(frame));
        if let Step::Loop | Step::TailCall = frame.step {
            open.into_iter().for_each(|open| open.jump = Some(frame.step));
            return false;
        }
        match open.and_then(|open| open.jump.take()) {
            Some(Step::Loop) if frame.step == Step::Entry => return false,
            Some(Step::TailCall) => return frame.step == Step::Entry,
            _ => {}
        }
        while let Some((index, _)) = stack.find(frame) {
            let open = stack.remove(index);
            stack.credit(index, &open, open.inner);
            if !self.subject.has_cpu(open.mark.cpu) {
                continue;
            }
            if scheduler.is_whole_since(&open.mark, seen) {
                self.unfinished += 1;
                self.abandoned +=
                    u64::from(frame.goroutine != 0 || !scheduler.has_exited_since(&open.mark));
            } else {
                self.left_out += 1;
            }
        }
        frame.step == Step::Entry
    }

    /// Ends the span at `index` of `stack`.
    #[inline]
    pub fn close(
        &mut self,
        stack: &mut Stack,
        index: usize,
        seen: &Observation<'_>,
        key: Key,
        scheduler: &Scheduler,
    ) {
        let open = stack.remove(index);
        let times = if !key.is_goroutine() && scheduler.has_exited_since(&open.mark) {
            self.unfinished += 1;
            self.unstarted += 1;
            None
        } else {
            self.measure(&open.mark, seen, key, scheduler)
        };
        let times = times.unwrap_or(open.inner);
        self.outermost.add(times.without(open.inner));
        stack.credit(index, &open, times);
    }

    /// Counts a span, unless events in it were lost.
    #[inline]
    pub fn measure(
        &mut self,
        mark: &Mark,
        seen: &Observation<'_>,
        key: Key,
        scheduler: &Scheduler,
    ) -> Option<Times> {
        if !self.subject.has_cpu(mark.cpu) {
            return None;
        }
        if !scheduler.is_whole_since(mark, seen) {
            self.left_out += 1;
            return None;
        }
        let mut times = Times { wall_ns: seen.ts.saturating_sub(mark.ts), on_cpu_ns: 0 };
        self.wall.add(times.wall_ns);
        self.latest[times.wall_ns.max(1).ilog2() as usize] = (mark.ts, seen.ts);
        // While a goroutine waits, its thread runs others.
        let has_own_thread = !key.is_goroutine();
        if has_own_thread {
            scheduler.explain(mark, seen, |cause, time_ns| {
                if cause == Charge::Running {
                    self.on_cpu.add(time_ns);
                    times.on_cpu_ns = time_ns;
                }
            });
        }
        let span = || {
            let causes =
                if has_own_thread { scheduler.shares_since(mark, seen) } else { Vec::new() };
            Span {
                ts: mark.ts,
                duration_ns: times.wall_ns,
                pid: mark.pid,
                cpu: mark.cpu,
                key,
                causes,
            }
        };
        if let Some(ended) = &mut self.ended {
            ended.push(span());
        }
        self.slowest.offer(times.wall_ns, span);
        Some(times)
    }

    /// What an event on `cpu` adds to a count.
    pub fn weight(&self, cpu: u32) -> u64 {
        self.subject.has_cpu(cpu).into()
    }

    pub fn give_up(&mut self, count: usize) {
        self.unfinished += count as u64;
        self.given_up += count as u64;
    }
}
