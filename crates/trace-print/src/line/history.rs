//! The part of printing that must see the events in order.

use std::hint::black_box;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_analysis::type_table::{TypeTable, grown_to};
use trace_analysis::{NameId, Threads};
use trace_format::format::Field;
use trace_format::{Event, Stream};
use trace_input::filter::GRAPH_ENTRIES;

use super::address_cache::AddressCache;
use super::options::Treatment;
use super::{Format, Options, Renderer};

/// What a line owes to the events before it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Notes {
    /// A function event's depth among its callers.
    pub indent: u16,
    /// The file does not name this task, but an earlier event did.
    pub learnt_name: Option<NameId>,
}

/// The times that only some options show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    /// The time of the line before, if differences are shown.
    pub previous_time: Option<u64>,
    /// How long the task that a `sched_switch` brings in has waited since its wake-up.
    pub wakeup_latency: Option<u64>,
}

/// What an event type means to later lines.
// A tag of its own is quicker to match than one in a niche.
#[repr(u8)]
enum Role {
    None,
    NamesThreads,
    Function { ip: Field, parent: Field },
    CallEntry { function: Field, exit_id: u16, exit_function: Field },
}

pub struct History {
    options: Arc<Options>,
    roles: TypeTable<Role>,
    threads: Threads,
    function_ids: Vec<FunctionIds>,
    /// The latest chain of callers on each stream.
    callers: Vec<Callers>,
    previous_time: Option<u64>,
}

impl History {
    pub fn new(options: Arc<Options>) -> Self {
        Self {
            options,
            roles: TypeTable::default(),
            threads: Threads::default(),
            function_ids: Vec::new(),
            callers: Vec::new(),
            previous_time: None,
        }
    }

    /// A renderer for the events that this history notes.
    pub fn renderer(&self) -> Renderer {
        Renderer::new(Arc::clone(&self.options), self.threads.learnt_names().clone())
    }

    /// The same, but for text whatever the chosen format.
    pub fn text_renderer(&self) -> Renderer {
        let options = Options { format: Format::Text, ..Options::clone(&self.options) };
        Renderer::new(Arc::new(options), self.threads.learnt_names().clone())
    }

    /// Takes in the next event. If it opens a call, and the `following` event returns from that, the
    /// two share a line, and this gives the return's record too.
    #[inline(always)]
    pub fn note<'a>(
        &mut self,
        event: Event<'_>,
        slot: usize,
        following: impl FnOnce() -> Option<Event<'a>>,
    ) -> (Notes, Option<&'a [u8]>) {
        let (file, data) = (event.stream().file, event.data());
        let mut notes = Notes { indent: 0, learnt_name: self.threads.learnt_name(event) };
        let options = &self.options;
        // The rare calls get copies of their own, or every event would be written to memory for them.
        match self.roles.get(event, move || Role::of(black_box(event), options)) {
            Role::None => {}
            Role::CallEntry { function, exit_id, exit_function } => {
                let exit = following().filter(|next| {
                    // Every CPU's idle task has pid 0.
                    next.id() == *exit_id
                        && next.pid() == event.pid()
                        && (next.pid() != 0 || next.cpu() == event.cpu())
                        && function.u64(data) == exit_function.u64(next.data())
                });
                return (notes, exit.map(|exit| exit.data()));
            }
            Role::Function { ip, parent } => {
                let ids = grown_to(&mut self.function_ids, file);
                if let (Some(ip), Some(parent)) = (ip.u64(data), parent.u64(data))
                    && let Some(parent) = ids.of(parent, event.stream(), options)
                {
                    let callee = ids.of(ip, event.stream(), options);
                    notes.indent = grown_to(&mut self.callers, slot).place(parent, callee);
                }
            }
            Role::NamesThreads => self.learn(black_box(event)),
        }
        (notes, None)
    }

    /// Whether [`Self::note`] would ask for the event that follows.
    #[inline]
    pub fn opens_call(&mut self, event: Event<'_>) -> bool {
        matches!(self.roles.get(event, || Role::of(event, &self.options)), Role::CallEntry { .. })
    }

    /// Takes in an event that gets no line. It may still name a task.
    #[inline]
    pub fn note_hidden(&mut self, event: Event<'_>) {
        if let Role::NamesThreads = self.roles.get(event, || Role::of(event, &self.options)) {
            self.learn(event);
        }
    }

    #[inline(never)]
    fn learn(&mut self, event: Event<'_>) {
        self.threads.learn(event);
    }

    /// Whether each line needs the time of the one before.
    pub fn shows_differences(&self) -> bool {
        self.options.differences
    }

    /// Records that `event` gets a line.
    #[inline]
    pub fn mark_shown(&mut self, event: Event<'_>, wakeup_latency: Option<u64>) -> Timing {
        Timing { previous_time: self.previous_time.replace(event.timestamp()), wakeup_latency }
    }
}

impl Role {
    #[inline(never)]
    fn of(event: Event<'_>, options: &Options) -> Self {
        role(&event, options).unwrap_or(Self::None)
    }
}

fn role(event: &Event<'_>, options: &Options) -> Option<Role> {
    let format = event.format()?;
    let field = |name: &str| format.field(name).cloned();
    if options.treatment(format) != Treatment::Styled {
        return None;
    }
    Some(match (format.system(), format.name()) {
        _ if Threads::are_named_by(format) => Role::NamesThreads,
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

/// The functions of a chain of calls, by their ids.
#[derive(Default)]
struct Callers {
    chain: Vec<u32>,
    /// For each function, a depth above which the chain does not have it.
    search_from: Vec<u16>,
}

impl Callers {
    const DEEPEST: usize = 512;

    /// The depth of a call from `parent`, which is where `parent` first stands in the chain. The
    /// function tracer records no returns, so this is a guess, and the same one as trace-cmd's.
    #[inline(always)]
    fn place(&mut self, parent: u32, callee: Option<u32>) -> u16 {
        let from = grown_to(&mut self.search_from, parent as usize);
        let found = (usize::from(*from)..self.chain.len()).find(|&at| self.chain[at] == parent);
        let depth = found.unwrap_or_else(|| {
            *grown_to(&mut self.chain, 0) = parent;
            0
        });
        *from = depth as u16;
        if let Some(callee) = callee.filter(|_| depth < Self::DEEPEST) {
            *grown_to(&mut self.chain, depth + 1) = callee;
            let from = grown_to(&mut self.search_from, callee as usize);
            *from = (*from).min(depth as u16 + 1);
        }
        depth as u16
    }
}

/// Numbers the functions by name, so that callers compare as integers.
#[derive(Default)]
struct FunctionIds {
    by_address: AddressCache<Option<u32>>,
    by_name: FxHashMap<Box<str>, u32>,
}

impl FunctionIds {
    #[inline(always)]
    fn of(&mut self, address: u64, stream: &Stream, options: &Options) -> Option<u32> {
        let by_name = &mut self.by_name;
        *self.by_address.get(address, move || {
            let name = options.symbols(&stream.metadata).lookup(address)?.name;
            let (known, unused) = (by_name.get(name).copied(), by_name.len() as u32);
            Some(known.unwrap_or_else(|| *by_name.entry(name.into()).or_insert(unused)))
        })
    }
}
