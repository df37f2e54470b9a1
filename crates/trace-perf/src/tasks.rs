//! Follows the names of threads and the memory maps of processes through a recording.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::symbols::Object;

/// A task is still sampled for a while after its exit record, so it is forgotten only after this
/// many later exits.
const EXITS_REMEMBERED: usize = 4096;

#[derive(Clone)]
pub(crate) struct Mapping<O = Rc<Object>> {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub object: O,
}

impl<O> Mapping<O> {
    pub(crate) fn offset_of(&self, address: u64) -> u64 {
        (address - self.start).wrapping_add(self.file_offset)
    }
}

/// Mappings that do not overlap. The kernel reports no unmapping: a new one replaces what it covers.
#[derive(Clone)]
pub(crate) struct AddressSpace<O = Rc<Object>>(BTreeMap<u64, Mapping<O>>);

impl<O> Default for AddressSpace<O> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<O: Clone> AddressSpace<O> {
    pub(crate) fn find(&self, address: u64) -> Option<&Mapping<O>> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(_, mapping)| mapping)
            .filter(|mapping| address < mapping.end)
    }

    /// The last mapping that starts at or before `address`, and the first after it.
    pub(crate) fn neighbours(&self, address: u64) -> impl Iterator<Item = &Mapping<O>> {
        let (before, after) =
            (self.0.range(..=address).next_back(), self.0.range(address..).next());
        before.into_iter().chain(after).map(|(_, mapping)| mapping)
    }

    pub(crate) fn last_address(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(_, mapping)| mapping.end - 1)
    }

    /// The mappings that reach into `start..end`, the last first.
    pub(crate) fn within(&self, start: u64, end: u64) -> impl Iterator<Item = &Mapping<O>> {
        self.0.range(..end).rev().map(|(_, old)| old).take_while(move |old| old.end > start)
    }

    pub(crate) fn insert(&mut self, new: Mapping<O>) {
        if new.start >= new.end {
            return;
        }
        let covered: Vec<_> = self.within(new.start, new.end).cloned().collect();
        for old in covered {
            self.0.remove(&old.start);
            if old.end > new.end {
                self.0.insert(
                    new.end,
                    Mapping { start: new.end, file_offset: old.offset_of(new.end), ..old.clone() },
                );
            }
            if old.start < new.start {
                self.0.insert(old.start, Mapping { end: new.start, ..old });
            }
        }
        self.0.insert(new.start, new);
    }
}

struct Thread {
    pid: i32,
    name: Rc<str>,
    named: bool,
    exited: bool,
}

struct Process<O> {
    /// Shared with the parent until either maps something.
    space: Rc<AddressSpace<O>>,
    threads: usize,
}

impl<O> Default for Process<O> {
    fn default() -> Self {
        Self { space: Rc::default(), threads: 0 }
    }
}

pub(crate) struct Tasks<O = Rc<Object>> {
    threads: FxHashMap<i32, Thread>,
    processes: FxHashMap<i32, Process<O>>,
    exits: VecDeque<i32>,
}

impl<O> Default for Tasks<O> {
    fn default() -> Self {
        let (threads, processes, exits) = Default::default();
        Self { threads, processes, exits }
    }
}

impl<O: Clone> Tasks<O> {
    fn thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads += 1;
            let name = if tid == 0 { "swapper".into() } else { format!(":{tid}").into() };
            Thread { pid, name, named: tid == 0, exited: false }
        })
    }

    fn forget(&mut self, tid: i32) {
        let Some(Thread { pid, .. }) = self.threads.remove(&tid) else { return };
        let process = self.processes.entry(pid).or_default();
        process.threads = process.threads.saturating_sub(1);
        if process.threads == 0 {
            self.processes.remove(&pid);
        }
    }

    pub(crate) fn name(&mut self, pid: i32, tid: i32) -> Rc<str> {
        self.thread(pid, tid).name.clone()
    }

    pub(crate) fn space(&self, pid: i32) -> Option<&AddressSpace<O>> {
        self.processes.get(&pid).map(|process| &*process.space)
    }

    pub(crate) fn rename(&mut self, pid: i32, tid: i32, name: Rc<str>) {
        *self.thread(pid, tid) = Thread { pid, name, named: true, exited: false };
    }

    pub(crate) fn map(&mut self, pid: i32, mapping: Mapping<O>) {
        Rc::make_mut(&mut self.processes.entry(pid).or_default().space).insert(mapping);
    }

    /// `inherits` is false for the records that a recorder makes up for tasks that already ran.
    pub(crate) fn fork(
        &mut self,
        (pid, tid): (i32, i32),
        (parent_pid, parent_tid): (i32, i32),
        inherits: bool,
    ) {
        let name = self
            .threads
            .get(&parent_tid)
            .filter(|parent| parent.named)
            .map(|parent| parent.name.clone());
        let space = self.processes.get(&parent_pid).map(|parent| parent.space.clone());
        self.forget(tid);
        self.thread(pid, tid);
        if let Some(name) = name {
            self.rename(pid, tid, name);
        }
        if pid == tid && inherits {
            self.processes.entry(pid).or_default().space = space.unwrap_or_default();
        }
    }

    pub(crate) fn exit(&mut self, tid: i32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.exited = true;
        self.exits.push_back(tid);
        if self.exits.len() > EXITS_REMEMBERED
            && let Some(oldest) = self.exits.pop_front()
            && self.threads.get(&oldest).is_some_and(|thread| thread.exited)
        {
            self.forget(oldest);
        }
    }
}
