//! Who waits for which lock, for how long, and who had it meanwhile.
//!
//! A program's lock shows as calls of `futex`, and the kernel's as `lock:contention_begin` and
//! `lock:contention_end`. Neither says who owns the lock. But an owner that finds waiters wakes one
//! as it lets go, so the time up to each such release is that thread's.

mod events;
mod kind;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::causes::Name;
use crate::losses::{LossMoment, LossWatch};
use crate::stack_table::{Awaited, Stack, StackTable};
use crate::type_table::TypeTable;
use crate::wall::latest_name;
use crate::{Context, Observation, Observer, Pass, Threads, Totals, UNKNOWN_NAME, What};
use events::{Role, Step};
use kind::Clues;
pub use kind::{LockKind, user_of_lock};

/// A thread's waits nest only as deep as interrupts do; more are left over from missing events.
const MOST_OPEN_WAITS: usize = 8;

/// Where a lock lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockId {
    pub address: u64,
    pub space: Space,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    Kernel,
    Process(i32),
    /// A futex that processes may share, or one of an unknown process.
    Shared,
}

#[derive(Debug)]
pub struct Lock {
    pub id: LockId,
    pub kind: LockKind,
    /// A thread that waited for it.
    pub thread: i32,
    pub waits: Totals,
    /// Those of the waits that last until the trace's end.
    pub unfinished: u64,
    /// The longest first.
    pub waiters: Vec<Party>,
    /// With the stacks at which they let go, and the time that the waiters spent up to then.
    pub holders: Vec<Party>,
}

/// The threads of one name at one stack.
#[derive(Debug)]
pub struct Party {
    pub task: Name,
    pub stack: Stack,
    /// In rising order.
    pub threads: Vec<i32>,
    pub times: Totals,
}

#[derive(Debug)]
pub struct Contention {
    /// The longest waited for first.
    pub locks: Vec<Lock>,
    pub stacks: StackTable,
    /// The waits during which events were lost.
    pub left_out: u64,
    pub span_ns: u64,
}

type Parties = FxHashMap<(Name, Stack), (Totals, Vec<i32>)>;

#[derive(Default)]
struct Tally {
    known: Option<(LockKind, i32)>,
    waits: Totals,
    unfinished: u64,
    waiters: Parties,
    holders: Parties,
}

struct Wait {
    lock: LockId,
    pid: i32,
    task: Name,
    start: u64,
    /// The time before this is some holder's already.
    charged_until: u64,
    clues: Clues,
    stack: Stack,
    loss_moment: LossMoment,
}

/// A release whose stack may be yet to come.
struct Release {
    lock: LockId,
    pid: i32,
    task: Name,
    stack: Stack,
    waited_ns: u64,
}

#[derive(Clone, Copy)]
enum Purpose {
    Wait,
    Release,
}

/// Follows the locks of one file.
pub struct LockWatch<F> {
    /// Takes a waiter's id, its process and its name.
    is_wanted: F,
    roles: TypeTable<Role>,
    stacks: StackTable,
    awaited: Awaited<Purpose>,
    /// By thread, the innermost last.
    open: FxHashMap<i64, Vec<Wait>>,
    /// The threads that wait for each futex.
    queues: FxHashMap<LockId, Vec<i64>>,
    /// By CPU.
    releases: FxHashMap<u32, Release>,
    tallies: FxHashMap<LockId, Tally>,
    losses: LossWatch,
    left_out: u64,
    span: Option<(u64, u64)>,
}

impl<F: Fn(i32, Option<i32>, &str) -> bool> Observer for LockWatch<F> {
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        let Some(event) = pass.event else {
            return self.losses.edge(seen.cpu, matches!(seen.what, What::LossBegins));
        };
        self.span = Some((self.span.map_or(seen.ts, |(start, _)| start), seen.ts));
        if let Some(half) = self.stacks.read(seen, event) {
            let stack = match self.awaited.get(seen) {
                Some(Purpose::Wait) => {
                    let waits = self.open.get_mut(&seen.thread());
                    waits.and_then(|waits| waits.last_mut()).map(|wait| &mut wait.stack)
                }
                Some(Purpose::Release) => self.releases.get_mut(&seen.cpu).map(|it| &mut it.stack),
                None => None,
            };
            return stack.into_iter().for_each(|stack| stack.join(half));
        }
        if let Some(release) = self.releases.remove(&seen.cpu) {
            self.book_release(release);
        }
        let process = || pass.threads.process(seen.pid);
        let step = self.roles.get(event, || Role::of(event)).step(event.data(), process);
        let purpose = match (step, seen.what) {
            (Some(Step::Wait(lock, clues)), _) => self.begin(seen, lock, clues, pass.threads),
            (Some(Step::End(lock)), _) => self.end(seen, lock),
            (Some(Step::Wake(lock)), _) => {
                let waiters = self.queues.get(&lock).cloned().unwrap_or_default();
                self.release(seen, lock, &waiters, pass.threads)
            }
            (_, What::Wakeup { task, queue: None }) if seen.context == Context::Task => {
                let waits = self.open.get(&task.pid.into());
                let wait = waits.and_then(|waits| waits.last()).filter(|it| it.clues.is_kernel());
                let lock = wait.map(|wait| wait.lock);
                lock.and_then(|lock| self.release(seen, lock, &[task.pid.into()], pass.threads))
            }
            _ => None,
        };
        self.awaited.set(seen, purpose);
    }
}

impl<F: Fn(i32, Option<i32>, &str) -> bool> LockWatch<F> {
    pub fn new(is_wanted: F) -> Self {
        Self {
            is_wanted,
            roles: TypeTable::default(),
            stacks: StackTable::default(),
            awaited: Awaited::default(),
            open: FxHashMap::default(),
            queues: FxHashMap::default(),
            releases: FxHashMap::default(),
            tallies: FxHashMap::default(),
            losses: LossWatch::default(),
            left_out: 0,
            span: None,
        }
    }

    pub fn finish(mut self, threads: &Threads) -> Contention {
        let (start, end) = self.span.unwrap_or_default();
        std::mem::take(&mut self.releases).into_values().for_each(|it| self.book_release(it));
        for wait in std::mem::take(&mut self.open).into_values().flatten() {
            self.book_wait(wait, end, false);
        }
        let locks = self.tallies.into_iter().filter_map(|(id, tally)| {
            let Tally { known, waits, unfinished, waiters, holders } = tally;
            let ((kind, thread), [waiters, holders]) =
                (known?, [waiters, holders].map(|parties| ranked(parties, threads)));
            Some(Lock { id, kind, thread, waits, unfinished, waiters, holders })
        });
        let mut locks = Vec::from_iter(locks);
        locks.sort_by_key(|lock| (Reverse(lock.waits.total_ns), lock.id));
        let span_ns = end.saturating_sub(start);
        Contention { locks, stacks: self.stacks, left_out: self.left_out, span_ns }
    }

    fn begin(
        &mut self,
        seen: &Observation<'_>,
        lock: LockId,
        clues: Clues,
        threads: &Threads,
    ) -> Option<Purpose> {
        let (pid, task) = (seen.pid, latest_name(threads, seen.pid));
        if !(self.is_wanted)(pid, threads.process(pid), &task) {
            return None;
        }
        let thread = seen.thread();
        let mut waits = self.open.remove(&thread).unwrap_or_default();
        // A mutex says "begin" again when it goes from spinning to sleeping.
        let goes_on = waits.last().is_some_and(|wait| {
            clues.is_kernel() && wait.lock == lock && self.losses.is_whole_since(wait.loss_moment)
        });
        if !goes_on {
            // A thread that enters a system call waits for nothing else.
            let is_stale = |wait: &mut Wait| !clues.is_kernel() || wait.lock == lock;
            let is_full = waits.len() == MOST_OPEN_WAITS;
            for stale in waits.extract_if(.., |wait| is_full || is_stale(wait)) {
                self.left_out += 1;
                self.leave_queue(stale.lock, thread);
            }
            let (start, stack, loss_moment) = (seen.ts, Stack::default(), self.losses.now());
            waits.push(Wait {
                lock,
                pid,
                task,
                start,
                charged_until: start,
                clues,
                stack,
                loss_moment,
            });
            if !clues.is_kernel() {
                self.queues.entry(lock).or_default().push(thread);
            }
        }
        self.open.insert(thread, waits);
        (!goes_on).then_some(Purpose::Wait)
    }

    /// The end of a futex call does not say which futex it was.
    fn end(&mut self, seen: &Observation<'_>, lock: Option<LockId>) -> Option<Purpose> {
        let thread = seen.thread();
        let waits = self.open.get_mut(&thread)?;
        let is_it = |wait: &Wait| lock.map_or(!wait.clues.is_kernel(), |lock| lock == wait.lock);
        let wait = waits.remove(waits.iter().rposition(is_it)?);
        if waits.is_empty() {
            self.open.remove(&thread);
        }
        self.leave_queue(wait.lock, thread);
        self.book_wait(wait, seen.ts, true);
        None
    }

    fn leave_queue(&mut self, lock: LockId, thread: i64) {
        if let Some(queue) = self.queues.get_mut(&lock) {
            queue.retain(|&waiter| waiter != thread);
            if queue.is_empty() {
                self.queues.remove(&lock);
            }
        }
    }

    fn release(
        &mut self,
        seen: &Observation<'_>,
        lock: LockId,
        waiters: &[i64],
        threads: &Threads,
    ) -> Option<Purpose> {
        let mut waited_ns = 0u64;
        for thread in waiters {
            let waits = self.open.get_mut(thread).into_iter().flatten();
            for wait in waits
                .filter(|wait| wait.lock == lock && self.losses.is_whole_since(wait.loss_moment))
            {
                let since = std::mem::replace(&mut wait.charged_until, seen.ts);
                waited_ns = waited_ns.saturating_add(seen.ts.saturating_sub(since));
            }
        }
        if waited_ns == 0 {
            return None;
        }
        let (pid, task, stack) = (seen.pid, latest_name(threads, seen.pid), Stack::default());
        self.releases.insert(seen.cpu, Release { lock, pid, task, stack, waited_ns });
        Some(Purpose::Release)
    }

    fn book_release(&mut self, Release { lock, pid, task, stack, waited_ns }: Release) {
        let holders = &mut self.tallies.entry(lock).or_default().holders;
        add_to(holders, (task, telling_part(lock, stack, &self.stacks)), pid, waited_ns);
    }

    fn book_wait(&mut self, wait: Wait, end: u64, is_finished: bool) {
        if !self.losses.is_whole_since(wait.loss_moment) {
            self.left_out += 1;
            return;
        }
        let kind = wait.clues.kind(self.stacks.user(wait.stack));
        let tally = self.tallies.entry(wait.lock).or_default();
        if tally.known.is_none_or(|(known, _)| known == LockKind::Futex) {
            tally.known = Some((kind, wait.pid));
        }
        let time_ns = end.saturating_sub(wait.start);
        tally.waits.add(time_ns);
        tally.unfinished += u64::from(!is_finished);
        let stack = telling_part(wait.lock, wait.stack, &self.stacks);
        add_to(&mut tally.waiters, (wait.task, stack), wait.pid, time_ns);
    }
}

/// The way into the kernel says nothing about a program's lock.
fn telling_part(lock: LockId, stack: Stack, stacks: &StackTable) -> Stack {
    let has_user_part = lock.space != Space::Kernel && !stacks.user(stack).is_empty();
    if has_user_part { stack.without_kernel() } else { stack }
}

fn add_to(parties: &mut Parties, key: (Name, Stack), pid: i32, time_ns: u64) {
    let (times, threads) = parties.entry(key).or_default();
    times.add(time_ns);
    if let Err(place) = threads.binary_search(&pid) {
        threads.insert(place, pid);
    }
}

fn ranked(parties: Parties, names: &Threads) -> Vec<Party> {
    let mut parties =
        Vec::from_iter(parties.into_iter().map(|((task, stack), (times, threads))| {
            // A busy thread gets its name only when it leaves its CPU.
            let task = match threads[..] {
                [pid] if &*task == UNKNOWN_NAME => latest_name(names, pid),
                _ => task,
            };
            Party { task, stack, threads, times }
        }));
    parties.sort_by_key(|party| (Reverse(party.times.total_ns), party.stack));
    parties
}
