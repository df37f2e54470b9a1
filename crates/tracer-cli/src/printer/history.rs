//! The part of printing that must see the events in order.

use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::{FxHashMap, FxHashSet};
use trace_format::Event;
use trace_format::format::Field;

use super::address_cache::AddressCache;
use super::options::Treatment;
use super::style::GRAPH_ENTRIES;
use super::{Format, Options, Renderer, TypeTable, grown_to};

/// What a line owes to the events before it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Notes {
    /// Tells the event's stream from the others; a small number.
    pub slot: usize,
    /// The time of the line before.
    pub previous_time: Option<u64>,
    /// How long the task that a `sched_switch` brings in has waited since its wake-up.
    pub wakeup_latency: Option<u64>,
    /// A function event's depth among its callers.
    pub indent: u16,
    /// The file does not name this task, but an earlier event did.
    pub has_learnt_name: bool,
    /// A function_graph entry, which shares a line with its return if that comes next.
    pub opens_call: bool,
}

/// A task: its file and its pid.
type TaskKey = (usize, i32);

/// Task names that scheduler events gave. A name is never replaced, so a renderer that runs behind
/// the history still reads the right one.
#[derive(Clone, Default)]
pub(super) struct LearntNames(Arc<RwLock<FxHashMap<TaskKey, Box<[u8]>>>>);

impl LearntNames {
    pub(super) fn with<T>(&self, task: TaskKey, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
        let names = self.0.read().unwrap_or_else(PoisonError::into_inner);
        read(names.get(&task).map(|name| &**name))
    }

    fn insert(&self, task: TaskKey, name: &[u8]) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(task, name.into());
    }
}

/// What an event type means to later lines.
enum Role {
    None,
    /// Its pairs of fields give a pid and that task's name.
    NamesTasks(Vec<(Field, Field)>),
    Function {
        ip: Field,
        parent: Field,
    },
    CallEntry {
        function: Field,
        exit_id: u16,
        exit_function: Field,
    },
}

pub struct History {
    options: Arc<Options>,
    roles: TypeTable<Role>,
    names: LearntNames,
    named: FxHashSet<TaskKey>,
    function_ids: Vec<FunctionIds>,
    /// The latest chain of callers on each stream.
    callers: Vec<Vec<u32>>,
    previous_time: Option<u64>,
}

impl History {
    pub fn new(options: Arc<Options>) -> Self {
        Self {
            options,
            roles: TypeTable::default(),
            names: LearntNames::default(),
            named: FxHashSet::default(),
            function_ids: Vec::new(),
            callers: Vec::new(),
            previous_time: None,
        }
    }

    /// A renderer for the events that this history notes.
    pub fn renderer(&self) -> Renderer {
        Renderer::new(Arc::clone(&self.options), self.names.clone())
    }

    /// The same, but for text whatever the chosen format.
    pub fn text_renderer(&self) -> Renderer {
        let options = Options { format: Format::Text, ..Options::clone(&self.options) };
        Renderer::new(Arc::new(options), self.names.clone())
    }

    /// Gives `read` the name that the line of an event with these notes has.
    pub fn with_task_name<T>(
        &self,
        event: Event<'_>,
        notes: Notes,
        read: impl FnOnce(&[u8]) -> T,
    ) -> T {
        let read = |name: Option<&[u8]>| read(name.unwrap_or(b"<...>"));
        if notes.has_learnt_name {
            self.names.with((event.stream().file, event.pid()), read)
        } else {
            read(event.comm().map(str::as_bytes))
        }
    }

    /// Takes in the next event.
    #[inline(always)]
    pub fn note(&mut self, event: Event<'_>, slot: usize) -> Notes {
        let (file, data) = (event.stream().file, event.data());
        let has_learnt_name = !self.named.is_empty() && self.named.contains(&(file, event.pid()));
        let mut notes = Notes { slot, has_learnt_name, ..Notes::default() };
        match self.roles.get(event, || role(event, &self.options).unwrap_or(Role::None)) {
            Role::None => {}
            Role::CallEntry { .. } => notes.opens_call = true,
            Role::Function { ip, parent } => {
                let ids = grown_to(&mut self.function_ids, file);
                if let (Some(ip), Some(parent)) = (ip.u64(data), parent.u64(data))
                    && let Some(parent) = ids.of(parent, event, &self.options)
                {
                    let callee = ids.of(ip, event, &self.options);
                    notes.indent = place_call(grown_to(&mut self.callers, slot), parent, callee);
                }
            }
            Role::NamesTasks(pairs) => {
                for (pid, comm) in pairs {
                    let Some(pid) = pid.i64(data).map(|pid| pid as i32) else { continue };
                    let is_unknown = pid != 0 && event.metadata().task_name(pid).is_none();
                    if is_unknown
                        && let Some(name) = comm.string(data)
                        && self.named.insert((file, pid))
                    {
                        self.names.insert((file, pid), name);
                    }
                }
            }
        }
        notes
    }

    /// Records that `event` gets a line, and completes its notes.
    #[inline]
    pub fn mark_shown(&mut self, event: Event<'_>, notes: &mut Notes) {
        notes.previous_time = self.previous_time.replace(event.timestamp());
    }

    /// Whether `next` is the return of the call that `entry` opens.
    #[inline]
    pub fn is_return(&mut self, entry: Event<'_>, next: Event<'_>) -> bool {
        let role = self.roles.get(entry, || role(entry, &self.options).unwrap_or(Role::None));
        let Role::CallEntry { function, exit_id, exit_function } = role else { return false };
        // Every CPU's idle task has pid 0.
        let same_task = next.pid() == entry.pid() && (next.pid() != 0 || next.cpu() == entry.cpu());
        next.id() == *exit_id
            && same_task
            && function.u64(entry.data()) == exit_function.u64(next.data())
    }

    /// The name that an event gave a task which its file does not name.
    pub fn learnt_name(&self, file: usize, pid: i32) -> Option<String> {
        self.names.with((file, pid), |name| Some(String::from_utf8_lossy(name?).into_owned()))
    }
}

fn role(event: Event<'_>, options: &Options) -> Option<Role> {
    let format = event.format()?;
    let field = |name: &str| format.field(name).cloned();
    let task = |pid, comm| Some((field(pid)?, field(comm)?));
    if options.treatment(format) != Treatment::Styled {
        return None;
    }
    Some(match (format.system(), format.name()) {
        ("sched", "sched_switch") => {
            Role::NamesTasks(vec![task("prev_pid", "prev_comm")?, task("next_pid", "next_comm")?])
        }
        ("sched", "sched_wakeup" | "sched_wakeup_new") => {
            Role::NamesTasks(vec![task("pid", "comm")?])
        }
        _ if options.format != Format::Text => return None,
        ("ftrace", "function" | "func_repeats") if options.styles.indent => {
            Role::Function { ip: field("ip")?, parent: field("parent_ip")? }
        }
        ("ftrace", name) if GRAPH_ENTRIES.contains(&name) => {
            let exit = event.metadata().formats().find("ftrace", "funcgraph_exit")?;
            exit.field("calltime").and(exit.field("rettime"))?;
            let exit_function = exit.field("func")?.clone();
            Role::CallEntry { function: field("func")?, exit_id: exit.id(), exit_function }
        }
        _ => return None,
    })
}

/// The depth of a call from `parent`, which is where `parent` stands among the callers. The
/// function tracer records no returns, so this is a guess, and the same one as trace-cmd's.
#[inline]
fn place_call(callers: &mut Vec<u32>, parent: u32, callee: Option<u32>) -> u16 {
    const DEEPEST: usize = 512;
    let depth = callers.iter().position(|&caller| caller == parent).unwrap_or_else(|| {
        *grown_to(callers, 0) = parent;
        0
    });
    if let Some(callee) = callee.filter(|_| depth < DEEPEST) {
        *grown_to(callers, depth + 1) = callee;
    }
    depth as u16
}

/// Numbers the functions by name, so that callers compare as integers.
#[derive(Default)]
struct FunctionIds {
    by_address: AddressCache<Option<u32>>,
    by_name: FxHashMap<Box<str>, u32>,
}

impl FunctionIds {
    #[inline(always)]
    fn of(&mut self, address: u64, event: Event<'_>, options: &Options) -> Option<u32> {
        *self.by_address.get(address, || {
            let name = options.symbols(event.metadata()).lookup(address)?.name;
            let (known, unused) = (self.by_name.get(name).copied(), self.by_name.len() as u32);
            Some(known.unwrap_or_else(|| *self.by_name.entry(name.into()).or_insert(unused)))
        })
    }
}
