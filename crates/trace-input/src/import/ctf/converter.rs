//! Follows babeltrace2's streams and packets, and places their losses among the events.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_format::{FileOption, Lost, Trace};

use super::classes::{EventClasses, parse_trace_class};
use super::messages::{Kind, Message, StreamId, parse_integer};
use super::output::{CtfTrace, Output};
use super::tracer::Tracer;
use crate::import::{EventHead, ImportError};

#[derive(Default)]
struct Stream {
    cpu: u32,
    has_begun: bool,
    last_packet_end: Option<u64>,
    /// What the tracer discarded between the last packet's end and this one's.
    discarded: Option<Lost>,
    /// Whether events may be missing just before this packet's first.
    follows_gap: bool,
}

#[derive(Default)]
pub struct Converter {
    output: Output,
    /// Those of the trace whose first stream begins next.
    next_classes: EventClasses,
    traces: FxHashMap<u64, CtfTrace>,
    streams: FxHashMap<StreamId, Stream>,
    /// The traces and classes of stream that have had an event.
    started: FxHashSet<(u64, u64)>,
    unreadable: u64,
    timeless: u64,
}

impl Converter {
    pub fn has_events(&self) -> bool {
        self.output.events > 0
    }

    pub fn add(&mut self, message: &Message<'_>) -> Result<(), ImportError> {
        let (id, time, kind, body) = match *message {
            Message::TraceClass(text) => {
                self.next_classes = parse_trace_class(&String::from_utf8_lossy(text));
                return Ok(());
            }
            Message::OfStream { stream, time, kind, body } => (stream, time, kind, body),
        };
        let trace = self.traces.entry(id.trace).or_insert_with(|| {
            CtfTrace::new(Tracer::new(&String::from_utf8_lossy(body)), take(&mut self.next_classes))
        });
        let (stream, output) = (self.streams.entry(id).or_default(), &mut self.output);
        match (kind, time) {
            (Kind::Event { class }, Some(time)) => {
                if take(&mut stream.follows_gap) {
                    output.lose(stream.cpu, Some(time), Lost::Unknown);
                }
                self.started.insert((id.trace, id.class));
                let head = EventHead { cpu: stream.cpu, time, ..EventHead::default() };
                self.unreadable += u64::from(!output.add(trace, (id.class, class), head, body)?);
            }
            (Kind::Event { .. }, None) => self.timeless += 1,
            (Kind::DiscardedEvents(lost), _) => stream.discarded = Some(lost),
            (Kind::DiscardedPackets, _) => output.lose(stream.cpu, time, Lost::Unknown),
            (Kind::PacketBeginning, _) => {
                stream.cpu = cpu_in(body).unwrap_or(0);
                // LTTng starts all CPUs of a channel before any event, so this one's start was overwritten.
                if !stream.has_begun
                    && trace.tracer.is_lttng()
                    && self.started.contains(&(id.trace, id.class))
                {
                    output.lose(stream.cpu, time, Lost::Unknown);
                }
                stream.has_begun = true;
                // A tracer discards while it has no room for a new packet. LTTng ends the full one
                // only afterwards, so there is no gap unless it had been ended already.
                stream.follows_gap = stream.discarded.is_some()
                    && (time.is_none() || time != stream.last_packet_end);
            }
            (Kind::PacketEnd | Kind::StreamEnd, _) => {
                (stream.last_packet_end, stream.follows_gap) = (time, false);
                if let Some(lost) = stream.discarded.take() {
                    output.lose(stream.cpu, time, lost);
                }
            }
            (Kind::StreamBeginning, _) => {}
            (Kind::Unknown, _) => self.unreadable += 1,
        }
        Ok(())
    }

    /// `failure` says why babeltrace2 did not reach the end.
    pub fn finish(self, failure: Option<String>) -> Result<Trace, ImportError> {
        let Self { mut output, unreadable, timeless, .. } = self;
        if timeless > 0 && output.events == 0 {
            return Err(ImportError::unreadable(
                "its events have no times, or times before their clock's origin",
                "list them with babeltrace2",
            ));
        }
        for stream in self.streams.values() {
            stream.discarded.into_iter().for_each(|lost| output.lose(stream.cpu, None, lost));
        }
        let mut writer = output.into_writer();
        failure.into_iter().for_each(|failure| writer.note_damage(failure));
        for (count, what) in [(unreadable, "that cannot be read"), (timeless, "without a time")] {
            if count > 0 {
                writer.note_damage(format!("events {what} are left out ({count} in all)"));
            }
        }
        let uname = self.traces.into_values().filter_map(|trace| trace.tracer.uname).min();
        writer.description().options.extend(uname.map(FileOption::Uname));
        writer.finish()
    }
}

fn cpu_in(packet_context: &[u8]) -> Option<u32> {
    let mut lines = packet_context.split(|&byte| byte == b'\n');
    parse_integer(lines.find_map(|line| line.strip_prefix(b"    cpu_id: "))?)?.try_into().ok()
}
