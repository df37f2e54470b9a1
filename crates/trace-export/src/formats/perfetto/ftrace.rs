//! The events that Perfetto builds its CPU, thread state and interrupt tracks from.

use std::collections::BTreeMap;

use super::kernel::States;
use super::message::Message;
use crate::formats::Row;
use crate::formats::table::{Cell, Table};

/// The fields of `FtraceEvent` that thread states come from.
const SWITCH: u32 = 4;
const WAKEUP: u32 = 17;
const WAKING: u32 = 20;

const WAKEUP_FIELDS: &[&str] = &["comm", "pid", "prio", "success", "target_cpu"];

/// Each event's system and name, its field in `FtraceEvent`, and its own fields from number 1 on.
const NATIVE: &[(&str, &str, u32, &[&str])] = &[
    (
        "sched",
        "sched_switch",
        SWITCH,
        &["prev_comm", "prev_pid", "prev_prio", "prev_state", "next_comm", "next_pid", "next_prio"],
    ),
    ("sched", "sched_wakeup", WAKEUP, WAKEUP_FIELDS),
    ("sched", "sched_waking", WAKING, WAKEUP_FIELDS),
    ("sched", "sched_wakeup_new", 114, WAKEUP_FIELDS),
    ("sched", "sched_process_exec", 237, &["filename", "pid", "old_pid"]),
    ("sched", "sched_process_exit", 238, &["comm", "pid", "tgid", "prio"]),
    ("sched", "sched_process_fork", 239, &["parent_comm", "parent_pid", "child_comm", "child_pid"]),
    ("sched", "sched_process_free", 240, &["comm", "pid", "prio"]),
    ("sched", "sched_process_wait", 242, &["comm", "pid", "prio"]),
    ("sched", "sched_migrate_task", 491, &["comm", "pid", "prio", "orig_cpu", "dest_cpu"]),
    ("irq", "softirq_entry", 24, &["vec"]),
    ("irq", "softirq_exit", 25, &["vec"]),
    ("irq", "softirq_raise", 26, &["vec"]),
    ("irq", "irq_handler_entry", 36, &["irq", "name"]),
    ("irq", "irq_handler_exit", 37, &["irq", "ret"]),
];

/// `TracePacket.ftrace_events`.
const BUNDLE: u32 = 1;
const BUNDLE_CPU: u32 = 1;
const BUNDLE_EVENT: u32 = 2;
const BUNDLE_LOST_EVENTS: u32 = 3;
const BUNDLE_COMPACT_SCHED: u32 = 4;
const BUNDLE_PREVIOUS_END: u32 = 10;
const EVENT_TIMESTAMP: u32 = 1;
const EVENT_PID: u32 = 2;

/// The fields of `CompactSched`.
mod compact {
    pub const NAMES: u32 = 5;
    pub const WAKING_TIMESTAMP: u32 = 7;
    pub const WAKING_PID: u32 = 8;
    pub const WAKING_TARGET_CPU: u32 = 9;
    pub const WAKING_PRIO: u32 = 10;
    pub const WAKING_NAME_INDEX: u32 = 11;
    pub const WAKING_COMMON_FLAGS: u32 = 12;
}

/// The bits of `common_flags` for a hardirq and a softirq.
const IN_INTERRUPT: u8 = 0x08 | 0x10;

const BUNDLE_SIZE: usize = 32 * 1024;

/// How a table's rows become native events.
pub struct Native {
    field: u32,
    /// Each cell's field.
    numbers: Vec<u32>,
    /// The place of `prev_state`.
    state: Option<usize>,
}

impl Native {
    /// A field that Perfetto lacks has the number 0, and is left out.
    pub fn of(table: &Table) -> Option<Self> {
        let is_it = |(system, event, ..): &&(&str, &str, u32, &[&str])| {
            table.system == *system && table.event == *event
        };
        let (.., field, names) = NATIVE.iter().find(is_it)?;
        let number = |label: &str| {
            names.iter().position(|name| *name == label).map_or(0, |place| place as u32 + 1)
        };
        Some(Self {
            field: *field,
            state: table.find("prev_state"),
            numbers: table.columns.iter().map(|column| number(&column.label)).collect(),
        })
    }
}

#[derive(Default)]
struct Cpu {
    /// The events that are not yet in a packet.
    bundle: Message,
    has_events: bool,
    /// The task that its latest `sched_switch` brought.
    running: Option<i64>,
}

pub struct Bundles {
    cpus: BTreeMap<u32, Cpu>,
    /// The layout of task states in each file, and the one that Perfetto expects.
    recorded_states: Vec<States>,
    expected_states: States,
    has_waking: bool,
}

impl Bundles {
    pub fn new(recorded_states: Vec<States>, expected_states: States) -> Self {
        Self { cpus: BTreeMap::new(), recorded_states, expected_states, has_waking: false }
    }

    pub fn add(&mut self, native: &Native, row: &Row<'_>, out: &mut Message) {
        let stream = row.place.stream;
        let cpu = self.cpus.entry(stream.cpu).or_default();
        if !std::mem::replace(&mut cpu.has_events, true) && !cpu.bundle.0.is_empty() {
            // This CPU's start was lost. Perfetto builds no states from before all CPUs have data.
            cpu.bundle.number(BUNDLE_PREVIOUS_END, row.place.timestamp);
        }
        self.has_waking |= native.field == WAKING;
        match native.field {
            WAKING => cpu.add_waking(native, row, out),
            SWITCH => {
                let recorded =
                    self.recorded_states.get(stream.file).unwrap_or(&self.expected_states);
                let state = native.state.and_then(|place| row.cells[place].as_integer());
                let state =
                    state.map(|state| recorded.translate(state as u64, self.expected_states));
                cpu.add(SWITCH, native, row, state);
                cpu.running = integer(row, "next_pid");
            }
            field => cpu.add(field, native, row, None),
        }
        // Perfetto ends a sleep only at a `sched_waking`, and would show the wait for a CPU as sleep.
        if native.field == WAKEUP && !self.has_waking {
            cpu.add_waking(native, row, out);
        }
        if cpu.bundle.0.len() >= BUNDLE_SIZE {
            cpu.flush(stream.cpu, out);
        }
    }

    /// The flag says that events were lost before its bundle.
    pub fn lose(&mut self, number: u32, out: &mut Message) {
        let cpu = self.cpus.entry(number).or_default();
        cpu.flush(number, out);
        cpu.bundle.number(BUNDLE_LOST_EVENTS, 1);
    }

    pub fn finish(&mut self, out: &mut Message) {
        self.cpus.iter_mut().for_each(|(number, cpu)| cpu.flush(*number, out));
    }
}

impl Cpu {
    /// `state` replaces the row's `prev_state`.
    fn add(&mut self, field: u32, native: &Native, row: &Row<'_>, state: Option<u64>) {
        self.bundle.nested(BUNDLE_EVENT, |event| {
            event
                .number(EVENT_TIMESTAMP, row.place.timestamp)
                .number(EVENT_PID, row.pid.cast_unsigned().into());
            event.nested(field, |fields| {
                for (place, (cell, &number)) in row.cells.iter().zip(&native.numbers).enumerate() {
                    match (cell, state.filter(|_| native.state == Some(place))) {
                        _ if number == 0 => continue,
                        (_, Some(state)) => fields.number(number, state),
                        (Cell::Signed(value), _) => fields.signed(number, *value),
                        (Cell::Unsigned(value), _) => fields.number(number, *value),
                        (Cell::Text(text), _) => fields.text(number, text),
                        _ => continue,
                    };
                }
            });
        });
    }

    /// Perfetto reads `common_flags` only from the compact form, and without them takes an
    /// interrupted task for the waker. That form has no pid: it means the task last switched to.
    fn add_waking(&mut self, native: &Native, row: &Row<'_>, out: &mut Message) {
        let flags = row.event.map_or(0, |event| event.flags());
        if flags & IN_INTERRUPT == 0 || self.running != Some(row.pid.into()) {
            return self.add(WAKING, native, row, None);
        }
        // A bundle's compact events are read before its others.
        self.flush(row.place.stream.cpu, out);
        let name = row.table.find("comm").and_then(|place| row.cells[place].as_text());
        let number = |label| integer(row, label).unwrap_or(0).cast_unsigned();
        self.bundle.nested(BUNDLE_COMPACT_SCHED, |sched| {
            sched
                .text(compact::NAMES, name.unwrap_or(""))
                .packed(compact::WAKING_TIMESTAMP, row.place.timestamp)
                .packed(compact::WAKING_PID, number("pid"))
                .packed(compact::WAKING_TARGET_CPU, number("target_cpu"))
                .packed(compact::WAKING_PRIO, number("prio"))
                .packed(compact::WAKING_NAME_INDEX, 0)
                .packed(compact::WAKING_COMMON_FLAGS, flags.into());
        });
    }

    fn flush(&mut self, number: u32, out: &mut Message) {
        if !self.bundle.0.is_empty() {
            out.packet(|packet| {
                packet.nested(BUNDLE, |whole| {
                    whole.number(BUNDLE_CPU, number.into()).0.append(&mut self.bundle.0)
                });
            });
        }
    }
}

fn integer(row: &Row<'_>, label: &str) -> Option<i64> {
    row.cells[row.table.find(label)?].as_integer()
}
