//! The table of events, in blocks. The index keeps only where each block begins in the trace.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use trace_analysis::subject::Subject;
use trace_format::format::{Field, Value};
use trace_format::latency::LatencyError;
use trace_format::{Event, Lost, Record};
use trace_print::line::Printer;
use trace_print::words::counted;

use super::Timeline;
use super::draw::section;

pub const BLOCK_ROWS: usize = 4096;
/// The kind of a row that marks lost events.
pub const LOST: u32 = 0;

/// A block's first row comes after `skip` rows with this timestamp.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Anchor {
    pub timestamp: u64,
    pub skip: u64,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub timestamp: u64,
    pub cpu: u32,
    pub pid: i32,
    pub kind: u32,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Event(Event<'a>),
    Lost(Lost),
    /// Of a latency section's entry.
    Text(&'a str),
}

impl<'a> Row<'a> {
    /// The record's row, unless the subject leaves it out.
    #[inline(always)]
    pub fn of(record: Record<'a>, subject: &Subject) -> Option<Self> {
        let (pid, kind, body) = match record {
            Record::Lost(loss) => (-1, LOST, Body::Lost(loss.count)),
            Record::Event(event) => {
                let kind = (event.stream().file as u32 + 1) << 16 | u32::from(event.id());
                (event.pid(), kind, Body::Event(event))
            }
        };
        let (timestamp, cpu) = (record.timestamp(), record.stream().cpu);
        let is_listed = subject.has_cpu(cpu) && (kind == LOST || subject.has(pid));
        is_listed.then_some(Self { timestamp, cpu, pid, kind, body })
    }

    /// Replaces `text` with what `report` prints after the event's name.
    pub fn write_text(&self, printer: &mut Printer, text: &mut Vec<u8>) {
        text.clear();
        match self.body {
            Body::Event(event) => {
                if !event.stream().instance.is_empty() {
                    text.extend(format!("[{}] ", event.stream().instance).bytes());
                }
                printer.body(event, text);
                text.truncate(text.trim_ascii_end().len());
            }
            Body::Lost(count) => text.extend(loss_text(count).bytes()),
            Body::Text(own) => text.extend(own.bytes()),
        }
    }
}

pub fn loss_text(count: Lost) -> String {
    match count {
        Lost::Counted(count) => format!("{} lost", counted(count, "event")),
        Lost::Unknown => "an unknown number of events lost".to_owned(),
    }
}

/// A field's value, with all that a filter can ask of it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Unavailable,
    Integer(i64),
    Float(f64),
    Text(String),
    /// The digits of an integer that stands for a text or is too long for a script, and that text.
    Named(String, String),
}

impl Cell {
    pub fn of(field: &Field, event: Event<'_>) -> Self {
        const LONGEST: u64 = 1 << 53;
        let lossy = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
        let name_at = |address| {
            let metadata = event.metadata();
            let symbol = || Some(metadata.symbols().lookup(address)?.name.to_owned());
            let is_pointer = field.size() == metadata.abi().word_bytes();
            is_pointer.then(|| metadata.printk().get(address).map(lossy).or_else(symbol))?
        };
        match field.value(event.data()) {
            Value::Unavailable => Self::Unavailable,
            Value::Unsigned(number) => match name_at(number) {
                Some(name) => Self::Named(number.to_string(), name),
                None if number < LONGEST => Self::Integer(number as i64),
                None => Self::Named(number.to_string(), format!("{number:#x}")),
            },
            Value::Signed(number) if number.unsigned_abs() < LONGEST => Self::Integer(number),
            Value::Float(number) => Self::Float(number),
            Value::String(text) => Self::Text(lossy(text.strip_suffix(b"\n").unwrap_or(text))),
            Value::Array(_) if field.element_size() == 1 => {
                Self::Text(lossy(field.string(event.data()).unwrap_or_default()))
            }
            value => match value.as_i64() {
                Some(number) => Self::Named(number.to_string(), value.to_string()),
                None => Self::Text(value.to_string()),
            },
        }
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Unavailable => String::new(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Text(text) | Self::Named(_, text) => text,
        }
    }
}

#[derive(Default, Serialize)]
struct Heads {
    /// From the row before, which compresses far better than the times themselves.
    steps: Vec<u64>,
    cpus: Vec<u32>,
    pids: Vec<i32>,
    kinds: Vec<u32>,
}

/// [`BLOCK_ROWS`] rows, or the last ones.
#[derive(Default)]
pub struct Block {
    heads: Heads,
    texts: Vec<String>,
    fields: Vec<Vec<Cell>>,
}

impl Block {
    /// The parts are apart since most filters need only the first.
    pub const PARTS: [&str; 3] = ["heads", "texts", "fields"];

    pub fn json(&self, part: &str) -> serde_json::Result<Vec<u8>> {
        match part {
            "heads" => serde_json::to_vec(&self.heads),
            "texts" => serde_json::to_vec(&self.texts),
            _ => serde_json::to_vec(&self.fields),
        }
    }

    fn push(&mut self, row: Row<'_>, step: u64, text: &[u8]) {
        self.heads.steps.push(step);
        self.heads.cpus.push(row.cpu);
        self.heads.pids.push(row.pid);
        self.heads.kinds.push(row.kind);
        self.texts.push(String::from_utf8_lossy(text).into_owned());
        self.fields.push(match row.body {
            Body::Event(event) if let Some(format) = event.format() => {
                format.fields().iter().map(|field| Cell::of(field, event)).collect()
            }
            _ => Vec::new(),
        });
    }
}

impl Timeline<'_> {
    /// Visits the rows from the start of the block `first` on.
    pub(super) fn read_rows(
        &self,
        first: usize,
        mut visit: impl FnMut(Row<'_>) -> ControlFlow<()>,
    ) -> Result<(), LatencyError> {
        let (input, contents) = (self.scope.input, &self.index.contents);
        if contents.lists_section {
            return section::read_entries(input, |row, _| visit(row));
        }
        let Some(&Anchor { timestamp, mut skip }) = contents.anchors.get(first) else {
            return Ok(());
        };
        let mut records = input.revisit(timestamp, u64::MAX);
        while let Some(record) = records.next_record() {
            match Row::of(record, self.scope.subject) {
                Some(_) if skip > 0 => skip -= 1,
                Some(row) if visit(row).is_break() => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Visits the blocks from `first` on.
    pub(super) fn read_blocks(
        &self,
        first: usize,
        mut visit: impl FnMut(Block) -> ControlFlow<()>,
    ) -> Result<(), LatencyError> {
        let (mut printer, mut text, mut block) = (Printer::default(), Vec::new(), Block::default());
        let mut time = 0;
        self.read_rows(first, |row| {
            row.write_text(&mut printer, &mut text);
            let before = if block.texts.is_empty() { row.timestamp } else { time };
            // The page bisects the times, and a damaged trace's clock can step back.
            time = before.max(row.timestamp);
            block.push(row, time - before, &text);
            if block.texts.len() < BLOCK_ROWS {
                return ControlFlow::Continue(());
            }
            visit(std::mem::take(&mut block))
        })?;
        if !block.texts.is_empty() {
            let _ = visit(block);
        }
        Ok(())
    }
}
