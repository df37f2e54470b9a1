//! Track events: one for each row, with the row's fields as its arguments.

use rustc_hash::FxHashMap;
use trace_analysis::Threads;
use trace_analysis::model::SliceKind;
use trace_analysis::model::pairing::{Edge, Lane, Owner};

use super::message::Message;
use crate::formats::Row;
use crate::formats::table::Cell;

mod packet {
    pub const TIMESTAMP: u32 = 8;
    pub const TRACK_EVENT: u32 = 11;
    pub const TRACK_DESCRIPTOR: u32 = 60;
}
mod descriptor {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const THREAD_PID: u32 = 1;
    pub const THREAD_TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
}
mod event {
    pub const ARGUMENT: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const TRACK: u32 = 11;
    pub const CATEGORY: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
}
mod argument {
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const TEXT: u32 = 6;
    pub const NAME: u32 = 10;
    pub const ITEM: u32 = 12;
}

#[derive(Clone, Copy)]
enum EventType {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Instants(Owner),
    Slices(Lane),
    Counter(String),
}

pub struct Tracks {
    uuids: FxHashMap<Key, u64>,
    /// Says which process a thread belongs to.
    pub threads: Threads,
}

impl Tracks {
    pub fn new(threads: Threads) -> Self {
        Self { uuids: FxHashMap::default(), threads }
    }

    /// Writes an edge that the model found in `row`.
    pub fn add_edge(&mut self, edge: Edge<'_>, row: &Row<'_>, out: &mut Message) {
        match edge {
            Edge::Begin(lane, name) => {
                let uuid = self.uuid(Key::Slices(lane), row, out);
                write_event(out, row, uuid, EventType::Begin, |event| {
                    write_named(event, name, row)
                });
            }
            Edge::End(lane, _) => {
                let uuid = self.uuid(Key::Slices(lane), row, out);
                write_event(out, row, uuid, EventType::End, |event| write_fields(event, row));
            }
            Edge::Cut(lane) => {
                let uuid = self.uuid(Key::Slices(lane), row, out);
                write_event(out, row, uuid, EventType::End, |event| {
                    write_argument(event, "end_missing", &Cell::Bool(true));
                });
            }
            Edge::Counter(counter) => {
                let name = match counter.cpu {
                    Some(cpu) => format!("CPU {cpu} {}", counter.name),
                    None => counter.name.to_owned(),
                };
                let uuid = self.uuid(Key::Counter(name), row, out);
                write_event(out, row, uuid, EventType::Counter, |event| {
                    event.signed(event::COUNTER_VALUE, counter.value);
                });
            }
        }
    }

    pub fn add_instant(&mut self, row: &Row<'_>, out: &mut Message) {
        let uuid = self.uuid(Key::Instants(Owner::of(row.pid, row.place.stream.cpu)), row, out);
        write_event(out, row, uuid, EventType::Instant, |event| {
            write_named(event, &row.table.event, row);
        });
    }

    /// Describes a track at its first use.
    fn uuid(&mut self, key: Key, row: &Row<'_>, out: &mut Message) -> u64 {
        if let Some(&uuid) = self.uuids.get(&key) {
            return uuid;
        }
        let parent = match key {
            Key::Slices((owner, _)) => Some(self.uuid(Key::Instants(owner), row, out)),
            _ => None,
        };
        let uuid = self.uuids.len() as u64 + 1;
        out.packet(|packet| {
            packet.nested(packet::TRACK_DESCRIPTOR, |track| {
                track.number(descriptor::UUID, uuid);
                if let Some(parent) = parent {
                    track.number(descriptor::PARENT, parent);
                }
                self.describe(track, &key, row);
            });
        });
        self.uuids.insert(key, uuid);
        uuid
    }

    fn describe(&self, track: &mut Message, key: &Key, row: &Row<'_>) {
        match key {
            Key::Instants(Owner::Thread(pid)) => track.nested(descriptor::THREAD, |thread| {
                // Perfetto requires a process, and most traces do not say which.
                let process = self.threads.process(*pid).unwrap_or(*pid);
                thread.signed(descriptor::THREAD_PID, process).signed(descriptor::THREAD_TID, *pid);
                thread.text(descriptor::THREAD_NAME, row.comm);
            }),
            Key::Instants(Owner::Cpu(cpu)) => track.text(descriptor::NAME, &format!("CPU {cpu}")),
            Key::Slices((_, kind)) => track.text(descriptor::NAME, title(*kind)),
            Key::Counter(name) => {
                track.text(descriptor::NAME, name).nested(descriptor::COUNTER, |_| {})
            }
        };
    }
}

fn title(kind: SliceKind) -> &'static str {
    match kind {
        SliceKind::Call => "calls",
        SliceKind::SystemCall => "system calls",
        SliceKind::Probe => "probes",
        SliceKind::Marker => "markers",
        SliceKind::Interrupt => "interrupt vectors",
        _ => "slices",
    }
}

fn write_named(event: &mut Message, name: &str, row: &Row<'_>) {
    write_fields(event.text(event::CATEGORY, &row.table.system).text(event::NAME, name), row);
}

fn write_fields(event: &mut Message, row: &Row<'_>) {
    for (cell, column) in row.cells.iter().zip(&row.table.columns) {
        if *cell != Cell::Null {
            write_argument(event, &column.label, cell);
        }
    }
}

fn write_argument(event: &mut Message, name: &str, cell: &Cell<'_>) {
    event.nested(event::ARGUMENT, |named| write_value(named.text(argument::NAME, name), cell));
}

fn write_event(
    out: &mut Message,
    row: &Row<'_>,
    uuid: u64,
    kind: EventType,
    fill: impl FnOnce(&mut Message),
) {
    out.packet(|packet| {
        packet.number(packet::TIMESTAMP, row.place.timestamp);
        packet.nested(packet::TRACK_EVENT, |event| {
            fill(event.number(event::TYPE, kind as u64).number(event::TRACK, uuid))
        });
    });
}

fn write_value(out: &mut Message, cell: &Cell<'_>) {
    match cell {
        Cell::Null => out,
        Cell::Signed(number) => out.signed(argument::SIGNED, *number),
        Cell::Unsigned(number) => out.number(argument::UNSIGNED, *number),
        Cell::Float(float) => out.double(argument::DOUBLE, *float),
        Cell::Bool(truth) => out.number(argument::BOOL, (*truth).into()),
        Cell::Text(text) => out.text(argument::TEXT, text),
        Cell::Bytes(bytes) => {
            out.text(argument::TEXT, &trace_format::format::Value::Bytes(bytes).to_string())
        }
        Cell::List(items) => items
            .iter()
            .fold(out, |out, item| out.nested(argument::ITEM, |out| write_value(out, item))),
    };
}
