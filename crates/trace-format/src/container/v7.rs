//! Version 7: sections, found through a chain of options, or else by walking from one to the next.

use std::collections::BTreeSet;

use super::{
    Buffer, COMPRESSED, Contents, CpuData, LatencyData, MAX_BUFFERS, MAX_CPUS, RawOption,
    SECTION_HEADER_SIZE, Section, rebuild,
};
use crate::clock::chosen_clock;
use crate::damage::{DamageLog, buffer_label};
use crate::extras::MAX_EXTRAS_SIZE;
use crate::option::id;
use crate::page::is_page_size;
use crate::source::FileBytes;
use crate::table::{Stored, Table};
use crate::wire::{Parser, number_from, text_of};
use crate::{Compression, Extras, FileOption};

const MAX_SECTIONS: usize = 4 * MAX_BUFFERS;
/// The most bytes of options, and of section names, that a file may have.
const MAX_INDEX_SIZE: u64 = 32 << 20;

pub(super) struct Reader<'a> {
    pub contents: &'a mut Contents,
    pub source: &'a FileBytes,
    pub damage: &'a DamageLog,
    /// The sections that have been read, by offset.
    claimed: BTreeSet<u64>,
    index_room: u64,
}

pub(super) fn read(
    contents: &mut Contents,
    source: &FileBytes,
    header_size: u64,
    first_options: u64,
    damage: &DamageLog,
) {
    let claimed = BTreeSet::new();
    let mut file = Reader { contents, source, damage, claimed, index_room: MAX_INDEX_SIZE };
    let mut sections = file.walk_sections(header_size);
    file.describe(&mut sections);
    let end = sections.last().map_or(header_size, Section::end);
    // Sections need not touch, so the walk may have strayed. Then its last one is of no known kind.
    if end > source.len() && sections.last().is_some_and(Section::is_known) {
        damage.note(format!(
            "the file is cut short: it has {} of at least {end} bytes",
            source.len()
        ));
    }
    let index_is_whole = file.follow_options(first_options);
    if !index_is_whole {
        damage.note("the file's index is cut or broken; what follows was found without it");
    }
    if !index_is_whole || end == source.len() {
        file.adopt_strays(&sections);
    }
    if !index_is_whole {
        rebuild::note_missing(&file);
    }
    if let Some(section) = sections.iter().find(|section| section.id == id::EXTRAS) {
        file.read_extras(section);
    }
    contents.outline.sections = sections;
}

impl Section {
    pub(super) fn body(&self) -> u64 {
        self.offset + SECTION_HEADER_SIZE
    }

    pub(super) fn end(&self) -> u64 {
        self.body().saturating_add(self.size)
    }

    fn is_known(&self) -> bool {
        let kinds = [id::OPTIONS, id::BUFFER, id::STRINGS, id::BUFFER_TEXT, id::EXTRAS];
        self.flags <= COMPRESSED && (kinds.contains(&self.id) || Table::with_id(self.id).is_some())
    }
}

impl Reader<'_> {
    fn section_at(&self, offset: u64) -> Option<Section> {
        let header = self.source.bytes(offset, SECTION_HEADER_SIZE)?;
        let mut header = Parser::new(&header, self.contents.order());
        let (id, flags, string_id) = (header.u16()?, header.u16()?, header.u32()?);
        Some(Section {
            id,
            flags,
            offset,
            size: header.u64()?,
            description: String::new(),
            string_id,
        })
    }

    fn walk_sections(&self, mut offset: u64) -> Vec<Section> {
        let mut sections = Vec::new();
        while let Some(section) = self.section_at(offset) {
            let is_padding = section.id == id::OPTIONS && section.size == 0;
            if is_padding || sections.len() == MAX_SECTIONS {
                break;
            }
            offset = section.end();
            sections.push(section);
        }
        sections
    }

    pub fn compression_of(&self, section: &Section) -> Compression {
        if section.flags & COMPRESSED == 0 { Compression::None } else { self.contents.compression }
    }

    fn body_of(&self, section: &Section) -> Option<Stored> {
        let mut body = Stored::plain(self.source, section.body(), section.size);
        if section.flags & COMPRESSED != 0 {
            let sizes = self.source.bytes(section.body(), 8)?;
            let mut sizes = Parser::new(&sizes, self.contents.order());
            (body.stored_size, body.plain_size) = (sizes.number(4)?, sizes.number(4)?);
            body.offset += 8;
            body.compression = self.contents.compression;
        }
        self.source.holds(body.offset, body.stored_size).then_some(body)
    }

    /// Loads a section of options or strings, within the limit on them all.
    fn load_index(&mut self, section: &Section) -> Option<Vec<u8>> {
        let body = self.body_of(section)?;
        self.index_room = self.index_room.checked_sub(body.plain_size.max(body.stored_size))?;
        body.load()
    }

    fn describe(&mut self, sections: &mut [Section]) {
        let lists = sections.iter().filter(|section| section.id == id::STRINGS);
        let strings: Vec<u8> = lists.filter_map(|list| self.load_index(list)).flatten().collect();
        for section in sections {
            let text = strings.get(section.string_id as usize..).unwrap_or_default();
            section.description = text_of(&text[..text.len().min(512)]);
        }
    }

    /// Whether the chain reached its end.
    fn follow_options(&mut self, mut offset: u64) -> bool {
        loop {
            let section = self.section_at(offset).filter(|section| section.id == id::OPTIONS);
            match section.and_then(|section| self.read_options(&section)) {
                None => return false,
                Some(0) => return true,
                Some(next) => offset = next,
            }
        }
    }

    /// Gives the offset of the next options.
    fn read_options(&mut self, section: &Section) -> Option<u64> {
        if self.claimed.len() >= MAX_SECTIONS || !self.claimed.insert(section.offset) {
            return None;
        }
        let body = self.load_index(section).or_else(|| self.cut_options(section))?;
        let mut options = Parser::new(&body, self.contents.order());
        loop {
            let (id, data) = (options.u16()?, options.sized(4)?);
            let option = RawOption { id, data: data.to_vec(), section: section.offset };
            self.contents.outline.options.push(option);
            if id == id::DONE {
                return Parser::new(data, self.contents.order()).u64();
            }
            self.read_option(id, data);
        }
    }

    /// What is left of options that the end of the file interrupts.
    fn cut_options(&mut self, section: &Section) -> Option<Vec<u8>> {
        let left = self.source.len() - section.body();
        self.index_room = self.index_room.checked_sub(left)?;
        (section.flags == 0).then(|| self.source.bytes(section.body(), left))?
    }

    fn read_option(&mut self, id: u16, data: &[u8]) {
        let order = self.contents.order();
        let mut fields = Parser::new(data, order);
        if let Some(table) = Table::with_id(id) {
            let section = fields.u64().and_then(|offset| self.section_at(offset));
            match section.filter(|section| section.id == id) {
                Some(section) => self.read_table(table, &section),
                None => self.contents.facts.tables.note_broken(table),
            }
        } else if id == id::BUFFER || id == id::BUFFER_TEXT {
            if self.read_buffer(id, fields).is_none() {
                self.damage.note("the index of a buffer is broken");
            }
        } else if id == id::CPU_COUNT && data.len() == 4 {
            match number_from(data, order) as u32 {
                count @ ..=MAX_CPUS => self.contents.facts.cpu_count = count,
                _ => self.damage.note("the count of CPUs is broken"),
            }
        } else if let Some(body) = self.attachment(id, data) {
            self.contents.facts.attachments.retain(|(earlier, _)| *earlier != id);
            self.contents.facts.attachments.push((id, body));
        } else {
            let option = FileOption::decode(id, data, order);
            if let FileOption::TraceClock(text) = &option {
                self.contents.outline.clock_text.get_or_insert_with(|| text.clone());
            }
            self.contents.facts.options.push(option);
        }
    }

    /// The section that an option of a newer writer points to.
    fn attachment(&self, id: u16, data: &[u8]) -> Option<Stored> {
        let is_pointer = id >= id::BTF && data.len() == 8;
        let section =
            self.section_at(is_pointer.then(|| number_from(data, self.contents.order()))?)?;
        self.body_of(&section).filter(|_| section.id == id)
    }

    fn read_table(&mut self, table: Table, section: &Section) {
        match self.body_of(section) {
            Some(body) => self.contents.facts.tables.set(table, body),
            None => self.contents.facts.tables.note_broken(table),
        }
    }

    fn read_buffer(&mut self, id: u16, mut fields: Parser<'_>) -> Option<()> {
        let (offset, name, clock) = (fields.u64()?, fields.string()?, fields.string()?);
        let section = self.section_at(offset).filter(|section| section.id == id);
        if section.is_none() {
            self.damage
                .note(format!("the section of {} is missing or broken", buffer_label(&name)));
        }
        if id == id::BUFFER_TEXT {
            self.read_latency(&section?, clock);
            return Some(());
        }
        let page_size = fields.u32().filter(|&size| is_page_size(size))?;
        let compression = match &section {
            Some(section) => self.compression_of(section),
            None => self.contents.compression,
        };
        let mut buffer = Buffer::new(name, clock, page_size, compression);
        for _ in 0..fields.u32()? {
            buffer.cpus.push(CpuData::new(fields.u32()?, fields.u64()?, fields.u64()?));
        }
        if fields.rest.len() >= 20 {
            self.damage.note(format!("the index of {} is broken", buffer_label(&buffer.name)));
        }
        self.claimed.insert(offset);
        self.contents.add_buffer(buffer)
    }

    fn read_latency(&mut self, section: &Section, clock: String) {
        self.claimed.insert(section.offset);
        let data = CpuData::new(0, section.body(), section.size);
        let compression = self.compression_of(section);
        match self.contents.latency {
            Some(_) => {
                self.damage.note("the file has several latency texts; only the first is read")
            }
            None => self.contents.latency = Some(LatencyData { clock, data, compression }),
        }
    }

    /// The top buffer's clock, by the option that trace-cmd writes ahead of the data.
    pub fn top_clock(&self) -> String {
        let text = self.contents.outline.clock_text.as_deref();
        text.and_then(chosen_clock).unwrap_or_default().to_owned()
    }

    /// Takes in the sections that no option points to.
    fn adopt_strays(&mut self, sections: &[Section]) {
        for section in sections {
            match Table::with_id(section.id) {
                Some(table) if !self.contents.facts.tables.has(table) => {
                    self.read_table(table, section);
                }
                None if section.id == id::OPTIONS => drop(self.read_options(section)),
                _ => {}
            }
        }
        let holds_events = |section: &&Section| [id::BUFFER, id::BUFFER_TEXT].contains(&section.id);
        for (place, section) in sections.iter().filter(holds_events).enumerate() {
            if self.claimed.contains(&section.offset) {
                continue;
            }
            if section.id == id::BUFFER_TEXT {
                self.read_latency(section, self.top_clock());
            } else {
                let is_last = sections.last().is_some_and(|last| last.offset == section.offset);
                rebuild::buffer(self, section, place, is_last);
            }
        }
    }

    fn read_extras(&mut self, section: &Section) {
        let body = self.body_of(section).filter(|body| body.plain_size <= MAX_EXTRAS_SIZE as u64);
        match Extras::decode(&body.and_then(|body| body.load()).unwrap_or_default()) {
            Ok((extras, trimming_is_marked)) => {
                extras.missing.iter().for_each(|sentence| self.damage.note(sentence));
                let facts = &mut self.contents.facts;
                (facts.extras, facts.trimming_is_marked) = (extras, trimming_is_marked);
            }
            Err(sentence) => self.damage.note(sentence),
        }
    }
}
