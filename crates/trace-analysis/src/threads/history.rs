//! What each thread was called when, and which process it belongs to.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field};
use trace_format::{Event, Metadata};

use super::{Threads, naming_fields};
use crate::observation::padded_comm;
use crate::type_table::{TypeTable, grown_to};

/// A thread that renames itself for every job keeps only this many names: the first ones and its latest.
const MOST_NAMES: usize = 64;
const RECENT_THREADS: usize = 1024;
const CLONE_THREAD: u64 = 0x10000;

impl Threads {
    /// The note in which a trace lists `PID TGID` lines.
    #[doc(hidden)]
    pub const TGIDS_NOTE: &str = "tgids";
}

/// Most threads have one name for life, and there may be very many.
#[derive(Default)]
struct Names {
    /// Places in `text`. A name that [`Threads::name`] has learnt from the first file is left out.
    first: FxHashMap<i32, Range<u32>>,
    text: Vec<u8>,
    later: FxHashMap<i32, Vec<Renaming>>,
}

/// A name, and the time at which it was first seen.
type Renaming = (u64, Box<[u8]>);

enum Role {
    None,
    Names(Vec<(Field, Field)>),
    /// Some kernels leave out the pid, which is then the running thread's.
    Rename {
        pid: Option<Field>,
        name: Field,
    },
    NewTask {
        pid: Field,
        flags: Field,
    },
}

#[derive(Default)]
pub(super) struct History {
    roles: TypeTable<Role>,
    names: Names,
    processes: FxHashMap<i32, i32>,
    recent: Recent,
}

/// The file, the pid and the bytes of the name that scheduler events have lately given, by the
/// pid's lowest bits.
#[derive(Default)]
struct Recent(Vec<Option<(u32, i32, [u8; 16])>>);

impl Recent {
    #[inline]
    fn of(&mut self, pid: i32) -> &mut Option<(u32, i32, [u8; 16])> {
        grown_to(&mut self.0, pid as usize % RECENT_THREADS)
    }
}

impl History {
    pub(super) fn new(files: &[Arc<Metadata>]) -> Self {
        let mut history = Self::default();
        let lists =
            files.iter().filter_map(|metadata| metadata.extras().notes.get(Threads::TGIDS_NOTE));
        for (pid, tgid) in
            lists.flat_map(|list| list.lines()).filter_map(|line| line.split_once(' '))
        {
            history.processes.extend(pid.parse::<i32>().ok().zip(tgid.parse::<i32>().ok()));
        }
        history
    }

    /// Whether events of this one's type tell of names or processes.
    #[inline(always)]
    pub(super) fn is_told_by(&mut self, event: Event<'_>) -> bool {
        !matches!(self.roles.get(event, move || Role::of(event)), Role::None)
    }

    /// Whether the event only gives threads the names that they were last given, as nearly all
    /// do. Any other has to be followed.
    #[inline]
    pub(super) fn is_repeat(&mut self, event: Event<'_>) -> bool {
        let Role::Names(fields) = self.roles.get(event, move || Role::of(event)) else {
            return false;
        };
        let (file, data, mut is_repeat) = (event.stream().file as u32, event.data(), true);
        for (pid, name) in fields {
            // Each CPU's idle task has a name of its own, and none of them is kept.
            let Some(pid) = pid.u64(data).map(|pid| pid as i32).filter(|&pid| pid != 0) else {
                continue;
            };
            let name = name.bytes(data).filter(|name| name.len() <= 16);
            let now = name.map(|name| (file, pid, padded_comm(name)));
            let recent = self.recent.of(pid);
            if now.is_none() || *recent != now {
                (*recent, is_repeat) = (now, false);
            }
        }
        is_repeat
    }

    /// `is_learnt` tells whether a name is the one that was learnt for a thread, if there is one.
    pub(super) fn follow(
        &mut self,
        event: Event<'_>,
        is_learnt: impl Fn(i32, &[u8]) -> Option<bool>,
    ) {
        let Self { roles, names, processes, recent } = self;
        let (data, ts) = (event.data(), event.timestamp());
        let pid_in = |field: &Field| field.i64(data).map(|pid| pid as i32);
        let mut rename = |pid: Option<i32>, name: &Field| {
            if let Some((pid, name)) = pid.filter(|&pid| pid > 0).zip(name.string(data)) {
                names.rename(pid, ts, name, || is_learnt(pid, name));
            }
        };
        match roles.get(event, move || Role::of(event)) {
            Role::None => {}
            Role::Names(fields) => fields.iter().for_each(|(pid, name)| rename(pid_in(pid), name)),
            Role::Rename { pid, name } => {
                let Some(pid) = pid.as_ref().map_or(Some(event.pid()), pid_in) else { return };
                rename(Some(pid), name);
                *recent.of(pid) = None;
            }
            Role::NewTask { pid, flags } => {
                let Some((pid, flags)) = pid_in(pid).zip(flags.u64(data)) else { return };
                let parents = processes.get(&event.pid()).copied();
                match if flags & CLONE_THREAD == 0 { Some(pid) } else { parents } {
                    Some(process) => processes.insert(pid, process),
                    None => processes.remove(&pid),
                };
            }
        }
    }

    pub(super) fn name_at(&self, pid: i32, ts: u64) -> Option<Cow<'_, str>> {
        self.names.at(pid, ts).map(String::from_utf8_lossy)
    }

    pub(super) fn process(&self, pid: i32) -> Option<i32> {
        self.processes.get(&pid).copied()
    }
}

impl Names {
    #[inline]
    fn at(&self, pid: i32, ts: u64) -> Option<&[u8]> {
        let later = self.later.get(&pid).map_or(&[][..], Vec::as_slice);
        match later[..later.partition_point(|(since, _)| *since <= ts)].last() {
            Some((_, name)) => Some(name),
            None => self.first.get(&pid).map(|it| &self.text[it.start as usize..it.end as usize]),
        }
    }

    #[inline]
    fn rename(&mut self, pid: i32, ts: u64, name: &[u8], is_learnt: impl FnOnce() -> Option<bool>) {
        match self.at(pid, u64::MAX).map(|latest| latest == name).or_else(is_learnt) {
            _ if name.is_empty() => {}
            Some(true) => {}
            Some(false) => {
                let later = self.later.entry(pid).or_default();
                later.truncate(MOST_NAMES - 2);
                later.reserve_exact(1);
                later.push((ts, name.into()));
            }
            None => {
                let Ok(end) = u32::try_from(self.text.len() + name.len()) else { return };
                self.first.insert(pid, self.text.len() as u32..end);
                self.text.extend_from_slice(name);
            }
        }
    }
}

impl Role {
    fn of(event: Event<'_>) -> Self {
        event.format().and_then(role).unwrap_or(Self::None)
    }
}

fn role(format: &EventFormat) -> Option<Role> {
    let field = |name| format.field(name).cloned();
    match (format.system(), format.name()) {
        ("task", "task_rename") => {
            Some(Role::Rename { pid: field("pid"), name: field("newcomm")? })
        }
        ("task", "task_newtask") => {
            Some(Role::NewTask { pid: field("pid")?, flags: field("clone_flags")? })
        }
        _ => Some(naming_fields(format)).filter(|fields| !fields.is_empty()).map(Role::Names),
    }
}
