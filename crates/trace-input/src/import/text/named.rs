//! The events of one name: their patterns, or else the sets of fields that their lines name.

use super::known::{ESSENTIAL, KMEM_EVENTS};
use super::pairs::Pairs;
use super::scan::{Scanner, first_line, split_once};
use super::template::{Found, Template};
use crate::import::{EventHead, EventType, FieldType, FieldValue, ImportError, Writer};

/// The lines of one event may name different fields. Past this many sets, only the text is kept.
const MOST_FIELD_SETS: usize = 4;
/// The fields in which scheduler events give a task's whole name.
const TASK_FIELDS: [(&str, &str); 3] =
    [("comm", "pid"), ("prev_comm", "prev_pid"), ("next_comm", "next_pid")];

struct Pattern {
    template: Template,
    event_type: Option<EventType>,
    /// The places among the values of each task's name and pid.
    tasks: Vec<(usize, usize)>,
}

struct FieldSet {
    keys: Vec<(Box<[u8]>, FieldType)>,
    event_type: EventType,
}

/// All that is known of the events of one name.
pub(super) struct Named {
    name: String,
    system: &'static str,
    pub is_essential: bool,
    patterns: Vec<Pattern>,
    field_sets: Vec<FieldSet>,
}

impl Named {
    pub fn new(name: &str, system: &'static str, patterns: &[&'static str]) -> Self {
        let pattern = |template: Template| {
            let place = |name| template.place_of(name).map(|place| place + 1);
            let tasks = TASK_FIELDS.iter().filter_map(|(comm, pid)| place(comm).zip(place(pid)));
            Pattern { tasks: tasks.collect(), template, event_type: None }
        };
        Self {
            name: name.into(),
            system,
            is_essential: ESSENTIAL.contains(&name),
            patterns: patterns
                .iter()
                .flat_map(|text| Template::compile(text))
                .map(pattern)
                .collect(),
            field_sets: Vec::new(),
        }
    }

    /// Returns whether a pattern fitted.
    pub fn write_by_pattern(
        &mut self,
        head: &EventHead,
        line: &[u8],
        names_tasks: bool,
        writer: &mut Writer,
    ) -> Result<bool, ImportError> {
        if self.patterns.is_empty() {
            return Ok(false);
        }
        let mut found = Found::default();
        // The pattern that fitted last comes first, since a text has one form throughout.
        let fits =
            |pattern: &Pattern| pattern.template.matches(line, self.is_essential, &mut found);
        let Some(index) = self.patterns.iter().position(fits) else { return Ok(false) };
        self.patterns[..=index].rotate_right(1);
        let Pattern { template, event_type, tasks } = &mut self.patterns[0];
        let event_type = *event_type.get_or_insert_with(|| {
            let fields = [&[("common_text", FieldType::Printed)], &template.fields[..]].concat();
            writer.declare(self.system, &self.name, &fields, None)
        });
        let values = template.values(line, &found, writer);
        for &(name, pid) in tasks.iter().filter(|_| names_tasks && self.is_essential) {
            if let (FieldValue::Text(name), FieldValue::Number(pid)) = (values[name], values[pid]) {
                writer.name_task(pid as i32, name);
            }
        }
        writer.event(head, event_type, &values[..=template.fields.len()]).map(|()| true)
    }

    pub fn write_by_names(
        &mut self,
        head: &EventHead,
        text: &[u8],
        writer: &mut Writer,
    ) -> Result<(), ImportError> {
        let (mut pairs, mut system, mut line) = (Pairs::new(text), self.system, first_line(text));
        if system != "syscalls" || self.read_system_call(line, &mut pairs).is_none() {
            pairs = Pairs::new(text);
            if line.starts_with(b"(") && KMEM_EVENTS.contains(&self.name.as_str()) {
                // trace-cmd's plugin puts the call site first.
                line = split_once(line, b") ").map_or(line, |(_, rest)| rest);
            } else if let Some(probe) = pairs.read_probe(line, writer) {
                (system, line) = probe;
            }
            if pairs.read_assignments(line).is_none() {
                pairs.keep_only_text();
            }
        }
        self.write_pairs(head, system, &mut pairs, writer)
    }

    /// The kernel's `sys_read(fd: 3)` and `sys_read -> 0x1`, or a report's `fd: 0x3` and `0x1`.
    #[inline]
    fn read_system_call<'a>(&self, line: &'a [u8], pairs: &mut Pairs<'a>) -> Option<()> {
        let mut rest = Scanner(line);
        if self.name.starts_with("sys_enter_") {
            let enclosed = line.strip_suffix(b")").and_then(|call| split_once(call, b"("));
            return pairs.read_arguments(enclosed.map_or(line, |(_, arguments)| arguments));
        }
        rest.attempt(|rest| rest.expect(b"sys_").map(|()| rest.word()).and(rest.expect(b" -> ")));
        let result = match rest.integer().filter(|_| rest.0.is_empty())? {
            // An error number, as a 32-bit kernel prints it.
            error @ 0xffff_f001..=0xffff_ffff => error | u64::MAX << 32,
            result => result,
        };
        pairs.push(b"ret", FieldType::I64, result.into())
    }

    pub fn write_pairs(
        &mut self,
        head: &EventHead,
        system: &str,
        pairs: &mut Pairs<'_>,
        writer: &mut Writer,
    ) -> Result<(), ImportError> {
        let find = |pairs: &Pairs<'_>| {
            let is_same = |set: &&FieldSet| {
                set.keys
                    .iter()
                    .map(|(key, kind)| (&key[..], *kind))
                    .eq(pairs.keys().iter().copied())
            };
            self.field_sets.iter().find(is_same).map(|set| set.event_type)
        };
        let mut known = find(pairs);
        if known.is_none() && self.field_sets.len() >= MOST_FIELD_SETS {
            pairs.keep_only_text();
            known = find(pairs);
        }
        let event_type = known.unwrap_or_else(|| {
            let name = |key| str::from_utf8(key).unwrap_or_default();
            let fields: Vec<_> =
                pairs.keys().iter().map(|(key, kind)| (name(key), *kind)).collect();
            let event_type = writer.declare(system, &self.name, &fields, None);
            let keys = pairs.keys().iter().map(|&(key, kind)| (key.into(), kind)).collect();
            self.field_sets.push(FieldSet { keys, event_type });
            event_type
        });
        writer.event(head, event_type, pairs.values())
    }
}
