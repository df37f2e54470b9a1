//! A file's sections, options and buffers.

use std::io;

use trace_format::{CpuData, FileVersion, RawOption, Section};

use super::{Dump, tables};

const DONE: u16 = 0;
const BUFFER: u16 = 3;
const TRACECLOCK: u16 = 4;
const CPUCOUNT: u16 = 8;
const TRACEID: u16 = 11;
const TIMESHIFT: u16 = 12;
const GUEST: u16 = 13;
const TSC2NSEC: u16 = 14;
const BUFFER_TEXT: u16 = 22;

/// By id.
const OPTION_NAMES: [&str; 26] = [
    "DONE",
    "DATE",
    "CPUSTAT",
    "BUFFER",
    "TRACECLOCK",
    "UNAME",
    "HOOK",
    "OFFSET",
    "CPUCOUNT",
    "VERSION",
    "PROCMAPS",
    "TRACEID",
    "TIMESHIFT",
    "GUEST",
    "TSC2NSEC",
    "STRINGS",
    "HEADERS",
    "FTRACE EVENTS",
    "EVENT FORMATS",
    "KALLSYMS",
    "PRINTK",
    "CMDLINES",
    "BUFFER",
    "BTF",
    "LAST_BOOT_INFO",
    "MODULES",
];

/// Takes an option's fields in turn. One that is missing reads as 0, or as empty.
struct Fields<'a> {
    rest: &'a [u8],
    big_endian: bool,
}

impl Fields<'_> {
    fn number(&mut self, width: usize) -> u64 {
        let (bytes, rest) = self.rest.split_at(width.min(self.rest.len()));
        self.rest = rest;
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    fn string(&mut self) -> String {
        let mut halves = self.rest.splitn(2, |&byte| byte == 0);
        let text = String::from_utf8_lossy(halves.next().unwrap_or_default()).into_owned();
        self.rest = halves.next().unwrap_or_default();
        text
    }

    /// A count of entries, of which no more are believed than can be there.
    fn count(&mut self, entry_size: usize) -> u64 {
        self.number(4).min((self.rest.len() / entry_size) as u64)
    }

    /// The option's value in words.
    fn describe(&mut self, id: u16) -> String {
        match id {
            DONE => self.number(8).to_string(),
            CPUCOUNT if self.rest.len() == 4 => self.number(4).to_string(),
            TRACEID => format!("0x{:X}", self.number(8)),
            TIMESHIFT => self.time_shift(),
            GUEST => self.guest(),
            TSC2NSEC => {
                let (multiplier, shift, offset) = (self.number(4), self.number(4), self.number(8));
                format!("{multiplier} {shift} {offset} [multiplier, shift, offset]")
            }
            _ => self.string(),
        }
    }

    fn time_shift(&mut self) -> String {
        let (peer, flags, cpus) = (self.number(8), self.number(4), self.count(4));
        let mut text = format!(
            "0x{peer:X} [peer's trace id]\n0x{flags:X} [peer's protocol flags]\n0x{cpus:X} [peer's CPU count]"
        );
        for cpu in 0..cpus {
            let count = self.count(24);
            let [times, offsets, scalings]: [Vec<i64>; 3] =
                std::array::from_fn(|_| (0..count).map(|_| self.number(8) as i64).collect());
            text += &format!("\n{count} [samples count for CPU {cpu}]");
            for ((time, offset), scaling) in times.iter().zip(offsets).zip(scalings) {
                text += &format!("\n\t{offset} {scaling} {time} [offset * scaling @ time]");
            }
        }
        text
    }

    fn guest(&mut self) -> String {
        let (name, id, cpus) = (self.string(), self.number(8), self.count(8));
        let mut text =
            format!("{name} [Guest's name]\n0x{id:X} [trace id]\n{cpus} [Guest's CPU count]");
        for _ in 0..cpus {
            text += &format!("\n  {} {} [guest cpu, host pid]", self.number(4), self.number(4));
        }
        text
    }
}

impl<'a> Dump<'a> {
    fn fields<'b>(&self, option: &'b RawOption) -> Fields<'b> {
        Fields { rest: &option.data, big_endian: self.description.big_endian }
    }

    fn section_where(&mut self, is_it: impl Fn(&Section) -> bool) -> io::Result<()> {
        match self.trace.outline().sections.iter().rfind(|section| is_it(section)) {
            Some(Section { id, offset, description, flags, size, .. }) => self.text(format!(
                "\t[Section {id} @ {offset}: \"{description}\", flags {flags:#X}, {size} bytes]"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn section_with_id(&mut self, id: u16) -> io::Result<()> {
        self.section_where(|section| section.id == id)
    }

    pub(super) fn sections(&mut self) -> io::Result<()> {
        let sections = &self.trace.outline().sections;
        if self.topics.strings {
            writeln!(self.out, "\t[String @ offset]")?;
            for Section { description, string_id, .. } in sections {
                self.text(format!("\t\t\"{description}\" @ {string_id}"))?;
            }
        }
        if self.topics.sections {
            for listed in sections {
                self.section_where(|section| section.offset == listed.offset)?;
            }
        }
        Ok(())
    }

    pub(super) fn options(&mut self) -> io::Result<()> {
        let options = &self.trace.outline().options;
        for group in options.chunk_by(|one, next| one.section == next.section) {
            if self.topics.options {
                if group[0].section != options[0].section {
                    writeln!(self.out, "\n")?;
                }
                self.section_where(|section| section.offset == group[0].section)?;
            }
            group.iter().try_for_each(|option| self.option(option))?;
        }
        if self.topics.summary || self.topics.options {
            writeln!(self.out, "\t[{} options]", options.len())?;
        }
        Ok(())
    }

    fn option(&mut self, option: &RawOption) -> io::Result<()> {
        let (id, size, mut fields) = (option.id, option.data.len(), self.fields(option));
        if [BUFFER, BUFFER_TEXT].contains(&id) {
            return self.buffer_option(option);
        }
        if !self.topics.options {
            let is_wanted = id == TRACECLOCK && self.topics.clock;
            return if is_wanted { self.text(fields.string()) } else { Ok(()) };
        }
        let Some(name) = OPTION_NAMES.get(usize::from(id)) else {
            return writeln!(self.out, " Unknown option {id}, {size} bytes");
        };
        if tables::IDS.contains(&id) || (id > BUFFER_TEXT && size == 8) {
            return writeln!(self.out, "\t\t[Option {name}, {size} bytes] @ {}", fields.number(8));
        }
        self.text(format!("\t\t[Option {name}, {size} bytes]\n{}", fields.describe(id)))
    }

    fn buffer_option(&mut self, option: &RawOption) -> io::Result<()> {
        let mut fields = self.fields(option);
        let (offset, name, size) = (fields.number(8), fields.string(), option.data.len());
        let is_wanted = self.topics.options || self.topics.flyrecord;
        let mut detail =
            format!("\t\t[Option BUFFER, {size} bytes]\n{offset} [offset]\n\"{name}\" [name]");
        if self.trace.version() == Some(FileVersion::V6) {
            return if is_wanted { self.text(detail) } else { Ok(()) };
        }
        let clock = fields.string();
        detail += &format!("\n\"{clock}\" [clock]");
        let mut summary = "latency data".to_owned();
        if option.id == BUFFER {
            let (page_size, cpus, mut total) = (fields.number(4), fields.count(20), 0u64);
            detail += &format!("\n{page_size} [Page size, bytes]\n{cpus} [CPUs]:");
            for _ in 0..cpus {
                let (cpu, offset, size) = (fields.number(4), fields.number(8), fields.number(8));
                detail += &format!("\n   {cpu} {offset}\t{size}\t[id, data offset and size]");
                total = total.saturating_add(size);
            }
            summary = format!("{page_size} page size, {cpus} cpus, {total} bytes flyrecord data");
        }
        if self.topics.flyrecord {
            self.section_where(|section| section.offset == offset)?;
        }
        if is_wanted {
            self.text(detail)?;
        }
        if self.topics.summary {
            self.text(format!("\t[buffer \"{name}\", \"{clock}\" clock, {summary}]"))?;
        }
        Ok(())
    }

    pub(super) fn v6_index(&mut self) -> io::Result<()> {
        let (trace, summary) = (self.trace, self.topics.summary);
        if summary {
            writeln!(self.out, "\t{} [CPUs with tracing data]", self.description.cpu_count)?;
        }
        self.options()?;
        if trace.has_latency_text() {
            return if summary { writeln!(self.out, "\t[Latency tracing data]") } else { Ok(()) };
        }
        if summary || self.topics.flyrecord {
            writeln!(self.out, "\t[Flyrecord tracing data]")?;
        }
        let top = trace.buffers().first().filter(|_| self.topics.flyrecord);
        for data in top.iter().flat_map(|top| &top.cpus) {
            let CpuData { cpu, offset, size, .. } = data;
            let size = if *size == 0 { String::new() } else { size.to_string() };
            writeln!(self.out, "\t {offset:10} {size:>10}\t[offset, size of cpu {cpu}]")?;
        }
        match &trace.outline().clock_text {
            _ if !summary && !self.topics.clock => Ok(()),
            Some(clock) => self.text(format!("\t[Tracing clock]\n\t\t{clock}")),
            None => {
                writeln!(self.out, "\t[Tracing clock]\n\t\t No tracing clock saved in the file")
            }
        }
    }
}
