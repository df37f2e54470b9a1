//! A trace's threads, and the one rule by which every command names them.

mod history;

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::num::NonZeroU32;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field};
use trace_format::{Event, Metadata};

use crate::type_table::TypeTable;
use history::History;

/// What a thread is called that the trace never names.
#[doc(hidden)]
pub const UNKNOWN_NAME: &str = "<...>";

/// The threads of a trace, by pid.
///
/// A thread's one name is that which its file saved for it. That table is lossy, so a thread that it
/// lacks has the first name that a scheduler event gave it, as in trace-cmd. A thread can rename
/// itself; [`Threads::name_at`] follows that.
#[derive(Default)]
pub struct Threads {
    files: Vec<Arc<Metadata>>,
    /// For each event type, the pairs of fields that hold a pid and that thread's name.
    naming_fields: TypeTable<Vec<(Field, Field)>>,
    /// By file and pid.
    learnt: FxHashMap<(u32, i32), NameId>,
    names: LearntNames,
    history: History,
}

/// Where a name ends among the [`LearntNames`].
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NameId(NonZeroU32);

/// Names, each followed by a NUL. The table only grows, so a reader on another thread that runs
/// behind still finds the right name.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct LearntNames(Arc<RwLock<Vec<u8>>>);

impl LearntNames {
    /// Gives `read` the name of the event's thread; `learnt` is from [`Threads::learnt_name`].
    pub fn with<T>(
        &self,
        event: Event<'_>,
        learnt: Option<NameId>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> T {
        match learnt {
            Some(id) => self.read(id, read),
            None => read(event.comm().unwrap_or(UNKNOWN_NAME).as_bytes()),
        }
    }

    fn read<T>(&self, NameId(end): NameId, read: impl FnOnce(&[u8]) -> T) -> T {
        let names = self.0.read().unwrap_or_else(PoisonError::into_inner);
        read(names[..end.get() as usize].rsplit(|&byte| byte == 0).next().unwrap_or_default())
    }

    /// `None` once the table is full.
    fn push(&self, name: &[u8]) -> Option<NameId> {
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let end = NonZeroU32::new((names.len() + name.len()).try_into().ok()?)?;
        names.extend(name.iter().chain([&0]));
        Some(NameId(end))
    }
}

impl Threads {
    #[doc(hidden)]
    pub fn new(files: Vec<Arc<Metadata>>) -> Self {
        Self { history: History::new(&files), files, ..Self::default() }
    }

    /// The thread's name; `<idle>` for pid 0, and `<...>` if the trace has none.
    pub fn name(&self, pid: i32) -> Cow<'_, str> {
        let known = (0..self.files.len().max(1)).find_map(|file| self.known_name(file, pid));
        known.unwrap_or(if pid == 0 { "<idle>" } else { UNKNOWN_NAME }.into())
    }

    /// What the thread called itself at the time `ts`, as far as the scheduler's events tell.
    pub fn name_at(&self, pid: i32, ts: u64) -> Cow<'_, str> {
        self.history.name_at(pid, ts).unwrap_or_else(|| self.name(pid))
    }

    /// The process that the thread belongs to, if the trace says.
    pub fn process(&self, pid: i32) -> Option<i32> {
        self.history.process(pid)
    }

    /// The last name of a thread whose [`Self::name`] is only its first, such as before an `exec`.
    #[doc(hidden)]
    pub fn later_name(&self, pid: i32) -> Option<Cow<'_, str>> {
        let is_saved = self.files.iter().any(|metadata| saved_name(metadata, pid).is_some());
        Some(self.name_at(pid, u64::MAX)).filter(|last| !is_saved && *last != self.name(pid))
    }

    /// The threads that have this name, or took it later.
    #[doc(hidden)]
    pub fn named(&self, name: &str) -> Vec<i32> {
        let saved = self.files.iter().flat_map(|metadata| metadata.tasks().map(|(pid, _)| pid));
        let pids = saved.chain(self.learnt.keys().map(|&(_, pid)| pid)).chain([0]);
        pids.filter(|&pid| self.name(pid) == name || self.later_name(pid).as_deref() == Some(name))
            .collect()
    }

    /// [`Self::name`] by one of several files, which may come from different machines.
    #[doc(hidden)]
    pub fn name_in(&self, file: usize, pid: i32) -> Cow<'_, str> {
        self.known_name(file, pid).unwrap_or(UNKNOWN_NAME.into())
    }

    fn known_name(&self, file: usize, pid: i32) -> Option<Cow<'_, str>> {
        let saved = self.files.get(file).and_then(|metadata| saved_name(metadata, pid));
        saved.map(Cow::Borrowed).or_else(|| {
            let id = *self.learnt.get(&(file as u32, pid))?;
            Some(self.names.read(id, |name| String::from_utf8_lossy(name).into_owned().into()))
        })
    }

    /// Whether events of this type name threads.
    #[doc(hidden)]
    pub fn are_named_by(format: &EventFormat) -> bool {
        !naming_fields(format).is_empty()
    }

    /// Takes in the next event.
    #[doc(hidden)]
    #[inline]
    pub fn learn(&mut self, event: Event<'_>) {
        let Self { naming_fields: fields, learnt, names, .. } = self;
        let fields = fields.get(event, || event.format().map(naming_fields).unwrap_or_default());
        for (pid, comm) in fields {
            if let Some(pid) = pid.i64(event.data()).map(|pid| pid as i32)
                && saved_name(event.metadata(), pid).is_none()
                && let Entry::Vacant(unnamed) = learnt.entry((event.stream().file as u32, pid))
                && let Some(name) = comm.string(event.data()).filter(|name| !name.is_empty())
                && let Some(id) = names.push(name)
            {
                unnamed.insert(id);
            }
        }
    }

    /// [`Self::learn`], and also renamings and processes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn follow(&mut self, event: Event<'_>) {
        if self.history.is_told_by(event) {
            self.follow_told(event);
        }
    }

    #[inline(never)]
    fn follow_told(&mut self, event: Event<'_>) {
        if self.history.is_repeat(event) {
            return;
        }
        self.learn(event);
        let Self { learnt, names, history, .. } = self;
        history
            .follow(event, |pid, name| Some(names.read(*learnt.get(&(0, pid))?, |it| it == name)));
    }

    /// The name that earlier events gave the event's thread, if its file has none.
    #[doc(hidden)]
    #[inline]
    pub fn learnt_name(&self, event: Event<'_>) -> Option<NameId> {
        if self.learnt.is_empty() {
            return None;
        }
        self.learnt.get(&(event.stream().file as u32, event.pid())).copied()
    }

    #[doc(hidden)]
    pub fn learnt_names(&self) -> &LearntNames {
        &self.names
    }
}

fn saved_name(metadata: &Metadata, pid: i32) -> Option<&str> {
    metadata.task_name(pid).filter(|name| *name != UNKNOWN_NAME)
}

fn naming_fields(format: &EventFormat) -> Vec<(Field, Field)> {
    let names: &[_] = match (format.system(), format.name()) {
        ("sched", "sched_switch") => &[("prev_pid", "prev_comm"), ("next_pid", "next_comm")],
        ("sched", "sched_waking" | "sched_wakeup" | "sched_wakeup_new") => &[("pid", "comm")],
        _ => &[],
    };
    let field = |name| format.field(name).cloned();
    names.iter().filter_map(|&(pid, comm)| field(pid).zip(field(comm))).collect()
}
