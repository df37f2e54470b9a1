//! Pairs the events that begin and end a slice, as they come.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_format::Event;
use trace_format::format::Field;

use super::{Counter, Slice, SliceKind, function_name};
use crate::Observation;
use crate::type_table::TypeTable;

/// A deeper beginning is passed over: those whose ends were not recorded would pile up for ever.
const DEEPEST: usize = 256;

/// Each CPU has an idle task of its own, and all have the pid 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(i32),
    Cpu(u32),
}

impl Owner {
    pub fn of(pid: i32, cpu: u32) -> Self {
        if pid > 0 { Self::Thread(pid) } else { Self::Cpu(cpu) }
    }
}

/// Slices nest within a lane, but not across lanes.
pub type Lane = (Owner, SliceKind);

pub enum Edge<'a> {
    Begin(Lane, &'a str),
    End(Lane, Slice<'a>),
    /// The lane's innermost slice is over, and the trace lacks its end.
    Cut(Lane),
    Counter(Counter<'a>),
}

/// When and where an event happened.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    ts: u64,
    cpu: u32,
    pid: i32,
}

impl From<&Observation<'_>> for Spot {
    fn from(&Observation { ts, cpu, pid, .. }: &Observation<'_>) -> Self {
        Self { ts, cpu, pid }
    }
}

/// What all events of one type do.
enum Role {
    None,
    Named { kind: SliceKind, begins: bool, name: Rc<str> },
    Call { begins: bool, function: Field },
    CpuCounter { name: &'static str, cpu: Field, state: Field },
    Marker(Field),
}

#[derive(Default)]
struct Open {
    /// Each slice's start and the place of its name, outermost first.
    slices: Vec<(u64, Range<usize>)>,
    names: String,
    /// The CPU of the latest edge.
    cpu: u32,
}

#[derive(Default)]
pub struct Pairing {
    roles: TypeTable<Rc<Role>>,
    lanes: FxHashMap<Lane, Open>,
}

impl Pairing {
    /// Gives `take` the edges that `event` makes. An event that makes no `Begin`, `End` or `Counter`
    /// is an instant.
    pub fn observe(&mut self, event: Event<'_>, mut take: impl FnMut(Edge<'_>)) {
        let role = Rc::clone(self.roles.get(event, || role(event).unwrap_or(Role::None).into()));
        let (data, ts) = (event.data(), event.timestamp());
        let spot = Spot { ts, cpu: event.cpu(), pid: event.pid() };
        let mut edge = |kind, begins, name: &str, take| match begins {
            true => self.begin(kind, name, spot, take),
            false => self.end(kind, Some(name).filter(|_| kind != SliceKind::Marker), spot, take),
        };
        match &*role {
            Role::None => {}
            Role::Named { kind, begins, name } => edge(*kind, *begins, name, take),
            Role::Call { begins, function } => {
                let Some(address) = function.u64(data) else { return };
                edge(
                    SliceKind::Call,
                    *begins,
                    &function_name(event.metadata().symbols(), address),
                    take,
                );
            }
            Role::CpuCounter { name, cpu, state } => {
                let Some((cpu, state)) = cpu.u64(data).zip(state.u64(data)) else { return };
                // The state for "awake" is -1 in 32 bits.
                take(Edge::Counter(Counter {
                    name,
                    cpu: Some(cpu as u32),
                    ts,
                    value: (state as i32).into(),
                }));
            }
            Role::Marker(text) => {
                match atrace(&String::from_utf8_lossy(text.string(data).unwrap_or_default())) {
                    Some(Atrace::Begin(name)) => edge(SliceKind::Marker, true, name, take),
                    Some(Atrace::End) => edge(SliceKind::Marker, false, "", take),
                    Some(Atrace::Counter(name, value)) => {
                        take(Edge::Counter(Counter { name, cpu: None, ts, value }))
                    }
                    None => {}
                }
            }
        }
    }

    /// Gives up the slices whose ends a loss may hide: those last seen on `cpu`, or else all.
    pub fn cut(&mut self, cpu: Option<u32>, mut take: impl FnMut(Edge<'_>)) {
        self.lanes.retain(|&lane, open| {
            let is_cut = cpu.is_none_or(|cpu| cpu == open.cpu);
            if is_cut {
                open.cut_to(0, lane, &mut take);
            }
            !is_cut
        });
    }

    pub(super) fn begin(
        &mut self,
        kind: SliceKind,
        name: &str,
        spot: Spot,
        mut take: impl FnMut(Edge<'_>),
    ) {
        let (lane, open) = self.lane(kind, spot);
        if matches!(kind, SliceKind::SystemCall | SliceKind::Interrupt) {
            open.cut_to(0, lane, &mut take);
        }
        if open.slices.len() < DEEPEST {
            let names_end = open.slices.last().map_or(0, |(_, place)| place.end);
            open.names.truncate(names_end);
            open.names.push_str(name);
            open.slices.push((spot.ts, names_end..open.names.len()));
            take(Edge::Begin(lane, name));
        }
    }

    /// Ends the innermost slice of this name, or of any for `None`.
    pub(super) fn end(
        &mut self,
        kind: SliceKind,
        name: Option<&str>,
        spot: Spot,
        mut take: impl FnMut(Edge<'_>),
    ) {
        let (lane, open) = self.lane(kind, spot);
        let is_named = |(_, place): &(u64, Range<usize>)| {
            name.is_none_or(|name| open.names[place.clone()] == *name)
        };
        let Some(depth) = open.slices.iter().rposition(is_named) else { return };
        open.cut_to(depth + 1, lane, &mut take);
        if let Some((start, place)) = open.slices.pop() {
            let (name, Spot { ts: end, cpu, pid }) = (&open.names[place], spot);
            take(Edge::End(lane, Slice { kind, name, start, end, cpu, pid, depth }));
        }
    }

    #[inline(always)]
    fn lane(&mut self, kind: SliceKind, Spot { cpu, pid, .. }: Spot) -> (Lane, &mut Open) {
        let owner =
            if kind == SliceKind::Interrupt { Owner::Cpu(cpu) } else { Owner::of(pid, cpu) };
        let open = self.lanes.entry((owner, kind)).or_default();
        open.cpu = cpu;
        ((owner, kind), open)
    }
}

impl Open {
    fn cut_to(&mut self, depth: usize, lane: Lane, take: &mut impl FnMut(Edge<'_>)) {
        self.slices.drain(depth..).for_each(|_| take(Edge::Cut(lane)));
    }
}

fn role(event: Event<'_>) -> Option<Role> {
    let format = event.format()?;
    let (system, name) = (format.system(), format.name());
    let field = |name| format.field(name).cloned();
    let named = |kind, entry: Option<&str>, exit: Option<&str>| {
        Some(Role::Named { kind, begins: entry.is_some(), name: entry.or(exit)?.into() })
    };
    let counter =
        |name| Some(Role::CpuCounter { name, cpu: field("cpu_id")?, state: field("state")? });
    match (system, name) {
        ("ftrace", "funcgraph_entry" | "fgraph_retaddr_entry" | "funcgraph_exit") => {
            Some(Role::Call { begins: name.ends_with("_entry"), function: field("func")? })
        }
        ("ftrace", "print") => field("buf").map(Role::Marker),
        ("power", "cpu_frequency") => counter("cpu_frequency"),
        ("power", "cpu_idle") => counter("cpu_idle"),
        ("syscalls", _) => named(
            SliceKind::SystemCall,
            name.strip_prefix("sys_enter_"),
            name.strip_prefix("sys_exit_"),
        ),
        ("irq_vectors", _) => {
            named(SliceKind::Interrupt, name.strip_suffix("_entry"), name.strip_suffix("_exit"))
        }
        _ => {
            let has_return =
                event.metadata().formats().find(system, &format!("{name}__return")).is_some();
            named(SliceKind::Probe, has_return.then_some(name), name.strip_suffix("__return"))
        }
    }
}

enum Atrace<'a> {
    Begin(&'a str),
    End,
    Counter(&'a str, i64),
}

/// Android's convention for markers: `B|PID|NAME`, `E|PID` and `C|PID|NAME|VALUE`.
fn atrace(marker: &str) -> Option<Atrace<'_>> {
    let mut parts = marker.trim_end().splitn(3, '|');
    let kind = parts.next()?;
    if parts.next().is_some_and(|pid| pid.parse::<i32>().is_err()) {
        return None;
    }
    match (kind, parts.next()) {
        ("B", Some(name)) => Some(Atrace::Begin(name)),
        ("E", _) => Some(Atrace::End),
        ("C", Some(rest)) => {
            let (name, value) = rest.rsplit_once('|')?;
            Some(Atrace::Counter(name, value.parse().ok()?))
        }
        _ => None,
    }
}
