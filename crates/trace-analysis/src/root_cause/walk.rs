//! Divides a delay by its victim's states, and books each piece to what spent it.

mod held_off;
mod ready;
mod running;
mod waiting;

use std::cmp::Reverse;
use std::ops::Range;

use trace_format::format::SymbolTable;

use super::cpu::Handler;
use super::history::History;
use super::thread::State;
use super::timerlat::TimerlatSplit;
use super::{
    CodePlace, Delay, Explanation, Kind, Link, LinkState, Missing, RootCause, UserPlaces, Victim,
    length,
};
use crate::observation::Context;

/// Past this many parts of one delay, the rest are booked as unknown.
const MOST_PARTS: usize = 256;
/// Past this many places of one part, no further ones are weighed.
const MOST_PLACES: usize = 64;
/// A spinning thread that runs for less than this between two interruptions sees them as one.
const SHORTEST_TURN_NS: u64 = 20_000;

/// What wrote the event that ended a delay.
#[derive(Debug, Clone, Copy)]
pub(super) enum Author {
    Thread(i32),
    Interrupt(u32),
    Disk,
}

/// The pieces that add up under one heading.
struct Part {
    /// The sums, and the particulars of the longest piece.
    cause: RootCause,
    longest_ns: u64,
    places: Vec<(CodePlace, u64)>,
    /// What some pieces lacked, and their time.
    lacking: (Option<Missing>, u64),
}

pub(super) struct Walk<'a> {
    history: &'a History,
    symbols: &'a SymbolTable,
    places: &'a UserPlaces,
    /// When the victim's timer was due, if the delay's measurer knows that.
    due: Option<u64>,
    /// The threads that wait for the piece in hand.
    chain: Vec<Link>,
    parts: Vec<Part>,
    /// The CPU on which real-time tasks were last found throttled.
    throttle: Option<ready::Throttle>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        history: &'a History,
        symbols: &'a SymbolTable,
        places: &'a UserPlaces,
    ) -> Self {
        let (chain, parts) = Default::default();
        Self { history, symbols, places, due: None, chain, parts, throttle: None }
    }

    pub(super) fn explain(mut self, delay: &Delay, author: Option<Author>) -> Explanation {
        let mut time = delay.time.clone();
        let timerlat = match delay.victim {
            Victim::Sleeper(_) | Victim::TimerInterrupt => {
                TimerlatSplit::of(self.history, self.symbols, delay)
            }
            _ => None,
        };
        match (delay.victim, author, &timerlat) {
            (Victim::Sleeper(_) | Victim::TimerInterrupt, _, Some(split))
                if !self.history.saw.switches || delay.victim == Victim::TimerInterrupt =>
            {
                self.timerlat(delay, split);
            }
            (Victim::Sleeper(pid), ..) => {
                self.due = Some(time.start);
                self.thread(pid, time.clone());
            }
            (Victim::Thread(pid), ..) | (_, Some(Author::Thread(pid)), _) => {
                self.thread(pid, time.clone());
            }
            (Victim::Spinner { pid, noise_ns }, ..) => time = self.spinner(delay, pid, noise_ns),
            (_, Some(Author::Disk), _) => {
                self.book(&time, RootCause { disk_ns: length(&time), ..RootCause::new(Kind::Io) });
            }
            (_, Some(Author::Interrupt(cpu)), _) => self.until_interrupt(cpu, &time),
            _ => self.book(&time, RootCause::new(Kind::Unknown)),
        }
        let parts = self.parts.into_iter().map(Part::finish).collect();
        let mut explanation = Explanation { time, parts, timerlat };
        explanation.sort();
        explanation
    }

    /// Books all of `time`, by what thread `pid` did in it.
    fn thread(&mut self, pid: i32, time: Range<u64>) {
        let Some(thread) = self.history.threads.get(&pid).filter(|_| self.history.saw.switches)
        else {
            return self.unknown(&time);
        };
        for (piece, state) in thread.states.over(time) {
            let whole = thread.states.at(piece.start).map_or(piece.clone(), |(whole, _)| whole);
            match state {
                Some(&State::Running { cpu }) => self.running(pid, thread, cpu, piece),
                // Lost events may hide that it woke, ran and slept again.
                _ if self.history.has_loss_in(&(whole.start..piece.end)) => {
                    self.book(&piece, lacking(Kind::Unknown, Missing::LostEvents));
                }
                Some(&State::Ready { cpu: Some(cpu), priority, .. }) => {
                    self.ready(pid, priority, cpu, piece);
                }
                Some(State::Asleep(sleep)) => self.asleep(pid, thread, sleep, whole, piece),
                _ => self.unknown(&piece),
            }
        }
    }

    fn unknown(&mut self, time: &Range<u64>) {
        let missing = match self.history.has_loss_in(time) {
            true => Some(Missing::LostEvents),
            false => (!self.history.saw.switches).then_some(Missing::Switches),
        };
        self.book(time, RootCause { missing, ..RootCause::new(Kind::Unknown) });
    }

    /// Books the handlers that ran on `cpu` in `time`, and gives each piece between them to `rest`.
    fn around_handlers(
        &mut self,
        cpu: u32,
        time: Range<u64>,
        mut rest: impl FnMut(&mut Self, Range<u64>),
    ) {
        let Some(past) = self.history.cpus.get(&cpu) else { return rest(self, time) };
        for (piece, handler) in past.handlers.over(time) {
            match handler {
                Some(Some(handler)) => self.book(&piece, interrupted_by(handler, cpu)),
                _ => rest(self, piece),
            }
        }
    }

    /// A delay that an interrupt ended lies within its handler, or else waited for it.
    fn until_interrupt(&mut self, cpu: u32, time: &Range<u64>) {
        let handlers = self.history.cpus.get(&cpu).map(|past| &past.handlers);
        let handler = handlers.and_then(|all| all.at(time.end.saturating_sub(1))?.1.as_ref());
        let cause = match handler {
            Some(handler) if handler.start <= time.start => interrupted_by(handler, cpu),
            Some(handler) => RootCause { kind: Kind::Waiting, ..interrupted_by(handler, cpu) },
            None => RootCause::new(Kind::Unknown),
        };
        self.book(time, cause);
    }

    /// Finds and explains the interruption that is nearest in length to the one that was measured.
    fn spinner(&mut self, delay: &Delay, pid: i32, noise_ns: u64) -> Range<u64> {
        let past = self.history.cpus.get(&delay.cpu);
        let mut absences: Vec<Range<u64>> = Vec::new();
        if let Some(past) = past {
            let slices = past.slices.over(delay.time.clone());
            let others =
                slices.filter(|(_, slice)| matches!(slice, Some(Some(it)) if it.pid != pid));
            absences.extend(others.map(|(time, _)| time));
            let handlers = past.handlers.over(delay.time.clone());
            absences.extend(handlers.filter(|it| matches!(it.1, Some(Some(_)))).map(|it| it.0));
            absences.extend(past.noise.changes(delay.time.clone()).map(|(end, it)| it.start..end));
        }
        absences.sort_by_key(|time| time.start);
        absences.dedup_by(|next, kept| {
            let is_joined = next.start < kept.end.saturating_add(SHORTEST_TURN_NS);
            kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
            is_joined
        });
        let nearest = absences.into_iter().min_by_key(|time| length(time).abs_diff(noise_ns));
        let Some(time) = nearest.filter(|time| length(time).abs_diff(noise_ns) <= noise_ns / 2)
        else {
            let time = delay.time.end.saturating_sub(noise_ns)..delay.time.end;
            let cause = match (self.history.saw.switches, self.history.saw.interrupts) {
                _ if self.history.has_loss_in(&delay.time) => {
                    lacking(Kind::Unknown, Missing::LostEvents)
                }
                (true, true) => {
                    RootCause { cpu: Some(delay.cpu), ..RootCause::new(Kind::Hardware) }
                }
                (true, false) => lacking(Kind::Unknown, Missing::Interrupts),
                (false, _) => lacking(Kind::Unknown, Missing::Switches),
            };
            self.book(&time, cause);
            return time;
        };
        match past.filter(|_| !self.history.saw.switches) {
            Some(past) => {
                let noise = past.noise.changes(time.start..time.end.saturating_add(1));
                self.noise(delay.cpu, time.clone(), noise.map(|(_, noise)| noise));
            }
            None => self.thread(pid, time.clone()),
        }
        // The thread may have measured more than its absence.
        let rest = time.end..time.start.saturating_add(noise_ns).max(time.end);
        self.book(&rest, RootCause::new(Kind::Unknown));
        time.start..rest.end
    }

    /// Explains a sample of timerlat without the scheduler's events.
    fn timerlat(&mut self, delay: &Delay, split: &TimerlatSplit) {
        let Range { start, end } = delay.time;
        let came = start.saturating_add(split.irq_latency_ns).min(end);
        self.late_interrupt(delay.cpu, start..came, split.blocking_pid);
        let blocked_until = came.saturating_add(split.blocking_ns).min(end);
        let kind = if split.blocking_pid == 0 { Kind::Runnable } else { Kind::PreemptOff };
        let mut cause = self.by(kind, split.blocking_pid, delay.cpu);
        let stack = super::stack::TaskStack { symbols: self.symbols, frames: &split.stack };
        (cause.at, cause.stack) = (stack.place().map(CodePlace::Kernel), split.stack.clone());
        self.book(&(came..blocked_until), cause);
        self.noise(delay.cpu, blocked_until..end, split.interference.iter());
    }

    /// Books the kernel's own measures of noise, as far as they fit into `time`.
    fn noise<'n>(
        &mut self,
        cpu: u32,
        mut time: Range<u64>,
        all: impl Iterator<Item = &'n super::Noise>,
    ) {
        for noise in all {
            let cause = match noise.source {
                Context::Task => self.by(Kind::Preempted, noise.pid, cpu),
                _ => RootCause {
                    name: Some(noise.name.clone()),
                    ..self.by(Kind::Interrupts, 0, cpu)
                },
            };
            let end = time.start.saturating_add(noise.duration_ns).min(time.end);
            self.book(&(std::mem::replace(&mut time.start, end)..end), cause);
        }
        self.book(&time, self.by(Kind::Runnable, 0, cpu));
    }

    /// A cause of task `pid` on `cpu`. The idle task is never named.
    fn by(&self, kind: Kind, pid: i32, cpu: u32) -> RootCause {
        RootCause { cpu: Some(cpu), ..self.of_task(kind, pid) }
    }

    fn of_task(&self, kind: Kind, pid: i32) -> RootCause {
        let priority = self.history.threads.get(&pid).and_then(|thread| thread.priority);
        RootCause { pid: (pid > 0).then_some(pid), priority, ..RootCause::new(kind) }
    }

    /// Runs `explain` with one more link on the chain.
    fn linked(
        &mut self,
        pid: i32,
        state: LinkState,
        time: Range<u64>,
        explain: impl FnOnce(&mut Self),
    ) {
        let states = self.history.threads.get(&pid).map(|thread| (&thread.states, thread.priority));
        let priority = states.and_then(|(states, latest)| {
            let mut next = states.changes(time.start..time.end.saturating_add(1));
            let ready = next.find_map(|(_, state)| match state {
                State::Ready { priority, .. } => Some(*priority),
                _ => None,
            });
            ready.or(latest)
        });
        self.chain.push(Link { pid, priority, state, time });
        explain(self);
        self.chain.pop();
    }

    fn book(&mut self, time: &Range<u64>, cause: RootCause) {
        let mut piece = RootCause { total_ns: length(time), ..cause };
        if piece.total_ns == 0 {
            return;
        }
        let known = self.parts.iter().position(|part| part.cause.is_like(&piece));
        if known.is_none() && self.parts.len() >= MOST_PARTS && piece.kind != Kind::Unknown {
            return self.book(time, RootCause::new(Kind::Unknown));
        }
        let index = known.unwrap_or_else(|| {
            let cause = RootCause {
                pid: piece.pid,
                name: piece.name.clone(),
                ..RootCause::new(piece.kind)
            };
            self.parts.push(Part { cause, longest_ns: 0, places: Vec::new(), lacking: (None, 0) });
            self.parts.len() - 1
        });
        let part = &mut self.parts[index];
        part.cause.add(&piece);
        if piece.missing.is_some() {
            part.lacking = (piece.missing, part.lacking.1.saturating_add(piece.total_ns));
        }
        if let Some(at) = piece.at.take() {
            match part.places.iter().position(|(place, _)| *place == at) {
                Some(index) => part.places[index].1 += piece.total_ns,
                None if part.places.len() < MOST_PLACES => part.places.push((at, piece.total_ns)),
                None => {}
            }
        }
        if piece.total_ns > part.longest_ns {
            part.longest_ns = piece.total_ns;
            let cause = &mut part.cause;
            let thread = piece.pid.and_then(|pid| self.history.threads.get(&pid));
            cause.comm = cause.comm.take().or_else(|| thread.map(|thread| thread.comm()));
            (cause.priority, cause.cpu, cause.stack) = (piece.priority, piece.cpu, piece.stack);
            cause.chain.clone_from(&self.chain);
        }
    }
}

impl Part {
    fn finish(self) -> RootCause {
        let at = self.places.into_iter().min_by_key(|(_, time_ns)| Reverse(*time_ns));
        let missing = self.lacking.0.filter(|_| self.lacking.1 > self.cause.total_ns / 2);
        RootCause { at: at.map(|(place, _)| place), missing, ..self.cause }
    }
}

fn lacking(kind: Kind, missing: Missing) -> RootCause {
    RootCause { missing: Some(missing), ..RootCause::new(kind) }
}

fn interrupted_by(handler: &Handler, cpu: u32) -> RootCause {
    let name = Some(handler.name.clone());
    RootCause { name, cpu: Some(cpu), ..RootCause::new(Kind::Interrupts) }
}
