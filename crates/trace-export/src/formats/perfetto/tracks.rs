//! Track events: one for each row, with the row's fields as its arguments.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::message::Message;
use super::roles::{Action, Family};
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

/// Deeper slices are instants: starts whose ends were not recorded would pile up for ever.
const DEEPEST: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Thread(i32),
    Cpu(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Instants(Owner),
    Slices(Owner, Family),
    Counter(String),
}

struct Track {
    uuid: u64,
    /// The slices that have begun, outermost first.
    open: Vec<Rc<str>>,
    /// The CPU of its latest slice.
    cpu: u32,
}

#[derive(Default)]
pub struct Tracks {
    tracks: FxHashMap<Key, Track>,
    names: FxHashSet<Rc<str>>,
}

impl Tracks {
    pub fn add(&mut self, action: Action<'_>, row: &Row<'_>, out: &mut Message) {
        let (uuid, kind, name) = match action {
            Action::Counter(name, value) => {
                let uuid = self.track(Key::Counter(name), row, out).uuid;
                return write_event(out, row, uuid, EventType::Counter, |event| {
                    event.signed(event::COUNTER_VALUE, value);
                });
            }
            Action::Begin(family, name) if let Some(uuid) = self.begin(family, name, row, out) => {
                (uuid, EventType::Begin, Some(name))
            }
            Action::End(family, name) if let Some(uuid) = self.end(family, name, row, out) => {
                (uuid, EventType::End, None)
            }
            Action::Instant(name) => (self.instants(row, out), EventType::Instant, Some(name)),
            Action::Begin(..) | Action::End(..) => {
                (self.instants(row, out), EventType::Instant, Some(&*row.table.event))
            }
        };
        write_event(out, row, uuid, kind, |event| {
            if let Some(name) = name {
                event.text(event::CATEGORY, &row.table.system).text(event::NAME, name);
            }
            for (cell, column) in
                row.cells.iter().zip(&row.table.columns).filter(|(cell, _)| **cell != Cell::Null)
            {
                event.nested(event::ARGUMENT, |named| {
                    write_value(named.text(argument::NAME, &column.label), cell)
                });
            }
        });
    }

    /// Marks a loss on its CPU's track, and ends the slices whose own ends it may hide.
    pub fn lose(&mut self, row: &Row<'_>, out: &mut Message) {
        let on_cpu = self.tracks.values_mut().filter(|track| track.cpu == row.place.stream.cpu);
        on_cpu.for_each(|track| track.cut_to(0, row, out));
        self.add(Action::Instant(&row.table.event), row, out);
    }

    fn instants(&mut self, row: &Row<'_>, out: &mut Message) -> u64 {
        self.track(Key::Instants(owner_of(row)), row, out).uuid
    }

    fn slices(&mut self, family: Family, row: &Row<'_>, out: &mut Message) -> &mut Track {
        let cpu = row.place.stream.cpu;
        let owner = if family == Family::Vectors { Owner::Cpu(cpu) } else { owner_of(row) };
        let track = self.track(Key::Slices(owner, family), row, out);
        track.cpu = cpu;
        track
    }

    fn begin(
        &mut self,
        family: Family,
        name: &str,
        row: &Row<'_>,
        out: &mut Message,
    ) -> Option<u64> {
        // A marker's end has no name to match, and markers can be all different.
        let name = if family == Family::Markers { "" } else { name };
        let name = self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.names.insert(Rc::clone(&name));
            name
        });
        let track = self.slices(family, row, out);
        if matches!(family, Family::SystemCalls | Family::Vectors) {
            track.cut_to(0, row, out);
        }
        (track.open.len() < DEEPEST).then(|| {
            track.open.push(name);
            track.uuid
        })
    }

    fn end(
        &mut self,
        family: Family,
        name: Option<&str>,
        row: &Row<'_>,
        out: &mut Message,
    ) -> Option<u64> {
        let track = self.slices(family, row, out);
        let depth = track.open.iter().rposition(|open| name.is_none_or(|name| **open == *name))?;
        track.cut_to(depth + 1, row, out);
        track.open.pop();
        Some(track.uuid)
    }

    fn track(&mut self, key: Key, row: &Row<'_>, out: &mut Message) -> &mut Track {
        let parent = match key {
            Key::Slices(owner, _) if !self.tracks.contains_key(&key) => {
                Some(self.track(Key::Instants(owner), row, out).uuid)
            }
            _ => None,
        };
        let uuid = self.tracks.len() as u64 + 1;
        self.tracks.entry(key).or_insert_with_key(|key| {
            out.packet(|packet| {
                packet.nested(packet::TRACK_DESCRIPTOR, |track| {
                    describe(track.number(descriptor::UUID, uuid), key, parent, row)
                });
            });
            Track { uuid, open: Vec::new(), cpu: 0 }
        })
    }
}

impl Track {
    /// Ends the slices past `depth`, whose ends the trace lacks, and marks them so.
    fn cut_to(&mut self, depth: usize, row: &Row<'_>, out: &mut Message) {
        for _ in self.open.drain(depth..) {
            write_event(out, row, self.uuid, EventType::End, |event| {
                event.nested(event::ARGUMENT, |mark| {
                    write_value(mark.text(argument::NAME, "end_missing"), &Cell::Bool(true))
                });
            });
        }
    }
}

/// Each CPU has an idle task of its own, and all have the pid 0.
fn owner_of(row: &Row<'_>) -> Owner {
    if row.pid > 0 { Owner::Thread(row.pid) } else { Owner::Cpu(row.place.stream.cpu) }
}

fn describe(track: &mut Message, key: &Key, parent: Option<u64>, row: &Row<'_>) {
    if let Some(parent) = parent {
        track.number(descriptor::PARENT, parent);
    }
    match key {
        // A trace.dat does not say which process a thread belongs to.
        Key::Instants(Owner::Thread(pid)) => track.nested(descriptor::THREAD, |thread| {
            thread.signed(descriptor::THREAD_PID, *pid).signed(descriptor::THREAD_TID, *pid);
            thread.text(descriptor::THREAD_NAME, row.comm);
        }),
        Key::Instants(Owner::Cpu(cpu)) => track.text(descriptor::NAME, &format!("CPU {cpu}")),
        Key::Slices(_, family) => track.text(descriptor::NAME, family.title()),
        Key::Counter(name) => {
            track.text(descriptor::NAME, name).nested(descriptor::COUNTER, |_| {})
        }
    };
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
