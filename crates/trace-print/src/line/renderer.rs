//! One event and its notes become one line.

use std::sync::Arc;

use trace_analysis::type_table::{TypeTable, grown_to};
use trace_analysis::{LearntNames, NameId};
use trace_format::print::number;
use trace_format::print::snippet::{Snippet, append, pad};
use trace_format::{Event, Loss, Lost, Stream};

use super::columns::{self, TimeColumn};
use super::flags::FlagColumns;
use super::heads::Heads;
use super::style::Style;
use super::{Format, Notes, Options, TimeUnit, Timing, json_fields as json};
use crate::{csv, safe};

const NAME_WIDTH: usize = 22;

/// All that one line is made from.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub event: Event<'a>,
    /// The record of the return of the call that `event` opens, when the two share the line.
    pub exit: Option<&'a [u8]>,
    /// Tells the event's stream from the others; a small number.
    pub slot: usize,
    pub notes: Notes,
    pub timing: Option<&'a Timing>,
    /// Overrides the task's name.
    pub comm: Option<&'a [u8]>,
}

impl<'a> Line<'a> {
    /// The line of one event, under its task's own name.
    pub fn alone(event: Event<'a>, notes: Notes) -> Self {
        Self { event, exit: None, slot: event.stream().index, notes, timing: None, comm: None }
    }
}

/// What is the same for all events of a type.
struct Plan {
    /// The event's name as the format writes it, with the punctuation around it.
    name: Snippet<64>,
    style: Style,
    flags: FlagColumns,
    fields: json::Fields,
}

/// What is the same for a stream's events until its task changes.
#[derive(Default)]
struct Task {
    /// The pid, and its name if that was learnt.
    key: Option<(i32, Option<NameId>)>,
    columns: Snippet<64>,
    /// The instance and the file, in JSON and CSV.
    ending: Snippet<32>,
    unit: TimeUnit,
}

pub struct Renderer {
    options: Arc<Options>,
    names: LearntNames,
    plans: TypeTable<Plan>,
    tasks: Vec<Task>,
    time: TimeColumn,
    heads: Heads,
    scratch: Vec<u8>,
}

impl Renderer {
    pub(super) fn new(options: Arc<Options>, names: LearntNames) -> Self {
        let (plans, time, heads) = Default::default();
        Self { options, names, plans, time, heads, tasks: Vec::new(), scratch: Vec::new() }
    }

    /// Appends what precedes the first line.
    pub fn header(&self, out: &mut Vec<u8>) {
        if self.options.format == Format::Csv {
            out.extend_from_slice(csv::HEADER);
        }
    }

    /// Appends an event's line and its newline.
    #[inline(always)]
    pub fn line(&mut self, line: &Line<'_>, out: &mut Vec<u8>) {
        let is_known = line.comm.is_none() && self.heads.append(line, out);
        if !is_known {
            match self.options.format {
                Format::Text => self.write_head(line, out),
                Format::Json | Format::Csv => return self.write_record(line, out),
            }
        }
        let options = &*self.options;
        self.plans
            .get(line.event, || Plan::new(line.event, options))
            .style
            .write(line, options, out);
        if let Some(latency) = line.timing.and_then(|timing| timing.wakeup_latency) {
            write_wakeup_latency(out, latency);
        }
        append(out, b"\n");
    }

    /// Appends the columns of a text line, and the event's name.
    #[inline(never)]
    fn write_head(&mut self, line: &Line<'_>, out: &mut Vec<u8>) {
        let (options, event, start) = (&*self.options, line.event, out.len());
        let task = grown_to(&mut self.tasks, line.slot);
        task.follow(line, options, &self.names, &mut self.scratch);
        let plan = self.plans.get(event, || Plan::new(event, options));
        task.columns.append_to(out);
        if options.latency_flags {
            plan.write_flags(line, options, out);
        }
        self.time.write(out, event.timestamp(), task.unit);
        let time_end = out.len() - start;
        if options.differences {
            let previous = line.timing.and_then(|timing| timing.previous_time);
            columns::difference(out, previous, event.timestamp(), task.unit);
        }
        plan.name.append_to(out);
        let is_plain = !options.latency_flags && !options.differences && line.comm.is_none();
        if let Some(times) = self.time.millisecond().filter(|_| is_plain) {
            self.heads.remember(line, times, &out[start..], time_end);
        }
    }

    /// Appends a line of JSON or CSV.
    #[inline(never)]
    fn write_record(&mut self, line: &Line<'_>, out: &mut Vec<u8>) {
        let (options, scratch) = (&*self.options, &mut self.scratch);
        let task = grown_to(&mut self.tasks, line.slot);
        task.follow(line, options, &self.names, scratch);
        let plan = self.plans.get(line.event, || Plan::new(line.event, options));
        match options.format {
            Format::Csv => plan.write_csv(line, task, options, scratch, out),
            _ => plan.write_json(line, task, options, scratch, out),
        }
    }

    /// Appends only the text that follows the event's name.
    pub fn body(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        let plan = self.plans.get(event, || Plan::new(event, &self.options));
        plan.style.write(&Line::alone(event, Notes::default()), &self.options, out);
    }

    /// Appends the line that marks lost events.
    pub fn loss(&self, loss: &Loss<'_>, out: &mut Vec<u8>) {
        let (options, stream, time) = (&*self.options, loss.stream, loss.timestamp);
        let cpu = stream.cpu;
        let (counted, count) = match loss.count {
            Lost::Counted(count) => (format!("{count} "), count.to_string()),
            Lost::Unknown => (String::new(), "null".to_owned()),
        };
        let text = match options.format {
            Format::Text => {
                write_label(out, stream, options);
                format!("CPU:{cpu} [{counted}EVENTS DROPPED]\n")
            }
            Format::Json => format!(
                r#"{{"ts":{time},"cpu":{cpu},"pid":-1,"comm":"","system":"tcmd","event":"lost","fields":{{"count":{count}}}"#
            ),
            Format::Csv => format!(
                r#"{time},{cpu},-1,,tcmd,lost,"{{""count"":{count}}}",{counted}EVENTS DROPPED"#
            ),
        };
        out.extend_from_slice(text.as_bytes());
        write_ending(out, stream, options);
    }
}

impl Plan {
    #[inline(never)]
    fn new(event: Event<'_>, options: &Options) -> Self {
        let (system, event_name) = event
            .format()
            .map_or(("unknown", "unknown"), |format| (format.system(), format.name()));
        let mut name = Vec::new();
        match options.format {
            Format::Text => {
                name.push(b' ');
                safe::name(&mut name, event_name.as_bytes());
                name.push(b':');
                pad(&mut name, 0, NAME_WIDTH);
                name.push(b' ');
            }
            Format::Json => {
                json::member(&mut name, "system", system.as_bytes());
                json::member(&mut name, "event", event_name.as_bytes());
                name.extend_from_slice(b",\"fields\":");
            }
            Format::Csv => {
                csv::name_cell(&mut name, system.as_bytes());
                csv::name_cell(&mut name, event_name.as_bytes());
            }
        }
        let (flags, fields) = (FlagColumns::new(event), json::Fields::new(event.format()));
        Self { name: Snippet::new(&name), style: Style::new(event, options), flags, fields }
    }

    #[inline(always)]
    fn write_json(
        &mut self,
        line: &Line<'_>,
        task: &Task,
        options: &Options,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        let event = line.event;
        append(out, b"{\"ts\":");
        number::decimal(out, event.timestamp());
        task.columns.append_to(out);
        self.name.append_to(out);
        self.fields.write(event, out);
        self.fields.write_symbols(event, options, out);
        if self.fields.need_text() {
            scratch.clear();
            self.style.write_unchecked(line, options, scratch);
            out.extend_from_slice(b",\"text\":");
            json::string(out, scratch);
        }
        task.ending.append_to(out);
    }

    #[inline(never)]
    fn write_csv(
        &mut self,
        line: &Line<'_>,
        task: &Task,
        options: &Options,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        number::decimal(out, line.event.timestamp());
        task.columns.append_to(out);
        self.name.append_to(out);
        scratch.clear();
        self.fields.write(line.event, scratch);
        csv::cell(out, scratch);
        scratch.clear();
        self.style.write(line, options, scratch);
        csv::cell(out, scratch.trim_ascii());
        task.ending.append_to(out);
    }

    #[inline(never)]
    fn write_flags(&self, line: &Line<'_>, options: &Options, out: &mut Vec<u8>) {
        if options.raw {
            out.extend_from_slice(b"-0x");
            number::hex(out, line.event.flags().into());
        } else {
            self.flags.write(out, line.event);
        }
    }
}

impl Task {
    #[inline(always)]
    fn follow(
        &mut self,
        line: &Line<'_>,
        options: &Options,
        names: &LearntNames,
        text: &mut Vec<u8>,
    ) {
        if self.key != Some((line.event.pid(), line.notes.learnt_name)) || line.comm.is_some() {
            self.change(line, options, names, text);
        }
    }

    #[inline(never)]
    fn change(
        &mut self,
        line: &Line<'_>,
        options: &Options,
        names: &LearntNames,
        text: &mut Vec<u8>,
    ) {
        let (event, learnt) = (line.event, line.notes.learnt_name);
        let stream = event.stream();
        self.key = line.comm.is_none().then_some((event.pid(), learnt));
        self.unit = options.time_unit(options.buffer(stream));
        text.clear();
        write_ending(text, stream, options);
        self.ending = Snippet::new(text);
        text.clear();
        let mut write = |comm: &[u8]| write_task(text, event, comm, options);
        match line.comm {
            Some(comm) => write(comm),
            None => names.with(event, learnt, write),
        }
        self.columns = Snippet::new(text);
    }
}

fn write_task(out: &mut Vec<u8>, event: Event<'_>, comm: &[u8], options: &Options) {
    match options.format {
        Format::Text => {
            write_label(out, event.stream(), options);
            columns::task(out, comm, event.pid(), event.cpu(), options.latency_flags);
        }
        Format::Json => {
            out.extend_from_slice(b",\"cpu\":");
            number::decimal(out, event.cpu().into());
            out.extend_from_slice(b",\"pid\":");
            number::signed(out, event.pid().into());
            json::member(out, "comm", comm);
        }
        Format::Csv => {
            for value in [event.cpu().into(), event.pid().into()] {
                out.push(b',');
                number::signed(out, value);
            }
            csv::name_cell(out, comm);
        }
    }
}

fn write_label(out: &mut Vec<u8>, stream: &Stream, options: &Options) {
    match options.buffer(stream) {
        Some(buffer) => safe::name(out, buffer.label.as_bytes()),
        None if stream.instance.is_empty() => {}
        None => {
            safe::name(out, stream.instance.as_bytes());
            out.extend_from_slice(b": ");
        }
    }
}

fn write_ending(out: &mut Vec<u8>, stream: &Stream, options: &Options) {
    match options.format {
        Format::Text => {}
        Format::Json => {
            if !stream.instance.is_empty() {
                json::member(out, "instance", stream.instance.as_bytes());
            }
            if let Some(file) = options.file_name(stream) {
                json::member(out, "file", file.as_bytes());
            }
            out.extend_from_slice(b"}\n");
        }
        Format::Csv => {
            csv::name_cell(out, stream.instance.as_bytes());
            csv::name_cell(out, options.file_name(stream).unwrap_or_default().as_bytes());
            out.push(b'\n');
        }
    }
}

fn write_wakeup_latency(out: &mut Vec<u8>, nanoseconds: u64) {
    out.extend_from_slice(b" Latency: ");
    number::decimal(out, nanoseconds / 1000);
    out.push(b'.');
    number::decimal_padded(out, nanoseconds % 1000, 3, b'0');
    out.extend_from_slice(b" usecs");
}
