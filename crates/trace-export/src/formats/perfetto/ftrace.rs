//! The events that Perfetto builds its CPU, thread state and interrupt tracks from.

use std::collections::BTreeMap;

use super::message::Message;
use crate::formats::Row;
use crate::formats::table::{Cell, Table};

const WAKEUP: &[&str] = &["comm", "pid", "prio", "success", "target_cpu"];

/// Each event's system and name, its field in `FtraceEvent`, and its own fields from number 1 on.
const NATIVE: &[(&str, &str, u32, &[&str])] = &[
    (
        "sched",
        "sched_switch",
        4,
        &["prev_comm", "prev_pid", "prev_prio", "prev_state", "next_comm", "next_pid", "next_prio"],
    ),
    ("sched", "sched_wakeup", 17, WAKEUP),
    ("sched", "sched_waking", 20, WAKEUP),
    ("sched", "sched_wakeup_new", 114, WAKEUP),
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
const EVENT_TIMESTAMP: u32 = 1;
const EVENT_PID: u32 = 2;

const BUNDLE_SIZE: usize = 32 * 1024;

/// How a table's rows become native events.
pub struct Native {
    field: u32,
    /// Each cell's field.
    numbers: Vec<u32>,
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
            numbers: table.columns.iter().map(|column| number(&column.label)).collect(),
        })
    }
}

/// Each CPU's events that are not yet in a packet.
#[derive(Default)]
pub struct Bundles(BTreeMap<u32, Message>);

impl Bundles {
    pub fn add(&mut self, native: &Native, row: &Row<'_>, out: &mut Message) {
        let cpu = row.place.stream.cpu;
        let bundle = self.0.entry(cpu).or_default();
        bundle.nested(BUNDLE_EVENT, |event| {
            event
                .number(EVENT_TIMESTAMP, row.place.timestamp)
                .number(EVENT_PID, row.pid.cast_unsigned().into());
            event.nested(native.field, |fields| {
                for (cell, &number) in
                    row.cells.iter().zip(&native.numbers).filter(|(_, number)| **number > 0)
                {
                    match cell {
                        Cell::Signed(value) => fields.signed(number, *value),
                        Cell::Unsigned(value) => fields.number(number, *value),
                        Cell::Text(text) => fields.text(number, text),
                        _ => continue,
                    };
                }
            });
        });
        if bundle.0.len() >= BUNDLE_SIZE {
            flush(cpu, bundle, out);
        }
    }

    /// The flag says that events were lost before its bundle.
    pub fn lose(&mut self, cpu: u32, out: &mut Message) {
        let bundle = self.0.entry(cpu).or_default();
        flush(cpu, bundle, out);
        bundle.number(BUNDLE_LOST_EVENTS, 1);
    }

    pub fn finish(&mut self, out: &mut Message) {
        self.0.iter_mut().for_each(|(cpu, bundle)| flush(*cpu, bundle, out));
    }
}

fn flush(cpu: u32, bundle: &mut Message, out: &mut Message) {
    if !bundle.0.is_empty() {
        out.packet(|packet| {
            packet.nested(BUNDLE, |whole| {
                whole.number(BUNDLE_CPU, cpu.into()).0.append(&mut bundle.0)
            });
        });
    }
}
