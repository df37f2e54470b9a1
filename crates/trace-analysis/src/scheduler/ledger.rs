//! Time by cause. There can be a ledger for each of very many threads, so it holds no names.

use std::cmp::Reverse;

use super::{NameKey, Names, Scheduler};
use crate::causes::{Cause, Share, Waker};

/// Past this many causes, further ones lose their particulars, so that memory stays bounded.
const MOST_CAUSES: usize = 200;

/// A [`Waker`] with a key for its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum WokenBy {
    #[default]
    Unknown,
    Task(i32),
    Interrupt(Option<NameKey>),
}

impl WokenBy {
    #[inline]
    pub(super) fn named(self, names: &Names) -> Waker {
        match self {
            Self::Unknown => Waker::Unknown,
            Self::Task(pid) => Waker::Task(pid),
            Self::Interrupt(key) => Waker::Interrupt(key.map(|key| names.name(key))),
        }
    }
}

/// A [`Cause`] with keys for its names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charge {
    Running,
    Preempted { pid: i32, priority: i32, cpu: u32 },
    Runnable,
    Waiting { call: Option<NameKey>, function: Option<NameKey>, waker: WokenBy },
    Interrupt(NameKey),
    OtherInterrupts,
    Unknown,
}

impl Charge {
    /// Whether two stretches add up under one heading.
    fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Preempted { pid, .. }, Self::Preempted { pid: other, .. }) => pid == other,
            _ => self == other,
        }
    }

    fn without_particulars(self) -> Self {
        match self {
            Self::Preempted { .. } => Self::Runnable,
            Self::Waiting { .. } => {
                Self::Waiting { call: None, function: None, waker: WokenBy::Unknown }
            }
            Self::Interrupt(_) => Self::OtherInterrupts,
            other => other,
        }
    }

    fn named(self, names: &Names) -> Cause {
        let name = |key| names.name(key);
        match self {
            Self::Running => Cause::Running,
            Self::Preempted { pid, priority, cpu } => Cause::Preempted { pid, priority, cpu },
            Self::Runnable => Cause::Runnable,
            Self::Waiting { call, function, waker } => Cause::Waiting {
                call: call.map(name),
                function: function.map(name),
                waker: waker.named(names),
            },
            Self::Interrupt(key) => Cause::Interrupt(name(key)),
            Self::OtherInterrupts => Cause::Interrupt("other".into()),
            Self::Unknown => Cause::Unknown,
        }
    }
}

/// A [`Share`] of a ledger.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Item {
    pub(crate) charge: Charge,
    pub(crate) total_ns: u64,
    pub(crate) count: u64,
}

/// Causes keep their places, so an older copy can be subtracted.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger(Box<[Item]>);

impl Ledger {
    pub(crate) fn add(&mut self, charge: Charge, total_ns: u64, count: u64) {
        let is_full = self.0.len() >= MOST_CAUSES;
        if let Some(item) = self.0.iter_mut().find(|item| item.charge.is_like(charge)) {
            item.total_ns = item.total_ns.saturating_add(total_ns);
            item.count += count;
        } else if is_full && charge.without_particulars() != charge {
            self.add(charge.without_particulars(), total_ns, count);
        } else {
            self.0 = [&self.0[..], &[Item { charge, total_ns, count }]].concat().into();
        }
    }

    pub(crate) fn items(&self) -> &[Item] {
        &self.0
    }

    pub(crate) fn total_ns(&self, charge: Charge) -> u64 {
        self.0.iter().find(|item| item.charge.is_like(charge)).map_or(0, |item| item.total_ns)
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|item| self.add(item.charge, item.total_ns, item.count));
    }

    /// What was added after `earlier` was copied from this ledger.
    pub(super) fn since(&self, earlier: &Self) -> impl Iterator<Item = (Charge, u64)> {
        let before = earlier.0.iter().map(|item| item.total_ns).chain(std::iter::repeat(0));
        let added = self.0.iter().zip(before);
        added
            .map(|(item, before)| (item.charge, item.total_ns.saturating_sub(before)))
            .filter(|(_, time)| *time > 0)
    }
}

impl Scheduler {
    /// The ledger's causes with their names, largest first.
    pub(crate) fn shares(&self, ledger: &Ledger) -> Vec<Share> {
        let share = |&Item { charge, total_ns, count }| Share {
            cause: charge.named(&self.names),
            total_ns,
            count,
        };
        let mut shares = Vec::from_iter(ledger.0.iter().map(share));
        shares.sort_by_key(|share| Reverse(share.total_ns));
        shares
    }
}
