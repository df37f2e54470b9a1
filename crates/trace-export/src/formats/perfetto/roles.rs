//! What an event that is not native does on a track.

use crate::formats::Row;
use crate::formats::table::Cell;

/// Slices nest within a family, but not across them, so each has a track of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    Calls,
    SystemCalls,
    Probes,
    Markers,
    /// These belong to the CPU, not the thread.
    Vectors,
}

impl Family {
    pub fn title(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::SystemCalls => "system calls",
            Self::Probes => "probes",
            Self::Markers => "markers",
            Self::Vectors => "interrupt vectors",
        }
    }
}

pub enum Action<'a> {
    Instant(&'a str),
    Begin(Family, &'a str),
    /// Ends the innermost slice of this name, or of any for `None`.
    End(Family, Option<&'a str>),
    Counter(String, i64),
}

/// The same for all rows of a table.
pub enum Role {
    Instant,
    /// A start or an end of the named slice.
    Edge {
        family: Family,
        begins: bool,
        name: String,
    },
    /// A function_graph record, with the place of its function's name.
    Call {
        begins: bool,
        symbol: usize,
    },
    /// With the places of the CPU and the value.
    CpuCounter {
        cpu: usize,
        state: usize,
    },
    /// With the place of its text.
    Marker(usize),
}

impl Role {
    pub fn of(row: &Row<'_>) -> Self {
        Self::special(row).unwrap_or(Self::Instant)
    }

    fn special(row: &Row<'_>) -> Option<Self> {
        let table = row.table;
        let (system, event) = (table.system.as_str(), table.event.as_str());
        let edge = |family, begins, name: Option<&str>| {
            Some(Self::Edge { family, begins, name: name?.to_owned() })
        };
        match (system, event) {
            ("ftrace", "funcgraph_entry" | "fgraph_retaddr_entry" | "funcgraph_exit") => {
                Some(Self::Call {
                    begins: event != "funcgraph_exit",
                    symbol: table.find("func_symbol")?,
                })
            }
            ("ftrace", "print") => table.find("buf").map(Self::Marker),
            ("power", "cpu_frequency" | "cpu_idle") => {
                Some(Self::CpuCounter { cpu: table.find("cpu_id")?, state: table.find("state")? })
            }
            ("syscalls", _) => edge(Family::SystemCalls, true, event.strip_prefix("sys_enter_"))
                .or_else(|| edge(Family::SystemCalls, false, event.strip_prefix("sys_exit_"))),
            ("irq_vectors", _) => edge(Family::Vectors, true, event.strip_suffix("_entry"))
                .or_else(|| edge(Family::Vectors, false, event.strip_suffix("_exit"))),
            _ => {
                let has_return = row
                    .event?
                    .metadata()
                    .formats()
                    .find(system, &format!("{event}__return"))
                    .is_some();
                edge(
                    Family::Probes,
                    has_return,
                    has_return.then_some(event).or(event.strip_suffix("__return")),
                )
            }
        }
    }

    pub fn action<'a>(&'a self, row: &Row<'a>) -> Action<'a> {
        let edge = |family, begins, name| {
            if begins { Action::Begin(family, name) } else { Action::End(family, Some(name)) }
        };
        let special = match self {
            Self::Instant => None,
            Self::Edge { family, begins, name } => Some(edge(*family, *begins, name)),
            Self::Call { begins, symbol } => Some(edge(
                Family::Calls,
                *begins,
                row.cells[*symbol].as_text().unwrap_or("unknown function"),
            )),
            Self::CpuCounter { cpu, state } => match (&row.cells[*cpu], &row.cells[*state]) {
                // The state for "awake" is -1 in 32 bits.
                (Cell::Unsigned(cpu), Cell::Unsigned(state)) => Some(Action::Counter(
                    format!("CPU {cpu} {}", row.table.event),
                    (*state as i32).into(),
                )),
                _ => None,
            },
            Self::Marker(text) => row.cells[*text].as_text().and_then(atrace),
        };
        special.unwrap_or(Action::Instant(&row.table.event))
    }
}

/// Android's convention for markers: `B|PID|NAME`, `E|PID` and `C|PID|NAME|VALUE`.
fn atrace(marker: &str) -> Option<Action<'_>> {
    let mut parts = marker.trim_end().splitn(3, '|');
    let kind = parts.next()?;
    if parts.next().is_some_and(|pid| pid.parse::<i32>().is_err()) {
        return None;
    }
    match (kind, parts.next()) {
        ("B", Some(name)) => Some(Action::Begin(Family::Markers, name)),
        ("E", _) => Some(Action::End(Family::Markers, None)),
        ("C", Some(rest)) => {
            let (name, value) = rest.rsplit_once('|')?;
            Some(Action::Counter(name.to_owned(), value.parse().ok()?))
        }
        _ => None,
    }
}
